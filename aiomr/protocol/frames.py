"""Checksummed frames: the unit of every shuffle file, fetch, spill and record file.

A frame is a 20-byte prefix (header length u32, body length u64, XXH3-64 of header and body; little
endian), a msgpack header, and a body of raw bytes.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgpack
import xxhash

from aiomr.protocol.errors import DamagedData

Bytes = bytes | bytearray | memoryview
Frame = tuple[Any, memoryview]

PREFIX = struct.Struct("<IQQ")
MAX_FRAME_BYTES = 16 << 30


def pack_frame(header: Any, buffers: Sequence[Bytes] = ()) -> list[Bytes]:
    """The frame as a list of buffers to write in turn, so that large bodies are not copied."""
    packed = msgpack.packb(header)
    checksum = xxhash.xxh3_64(packed)
    for buffer in buffers:
        checksum.update(buffer)
    return [PREFIX.pack(len(packed), sum(map(len, buffers)), checksum.intdigest()) + packed, *buffers]


# Ends a stream of frames, so that one cut short between two frames is noticed.
END_FRAME = bytes(pack_frame(None)[0])


def read_frame(read: Callable[[int], bytes], left_bytes: int = MAX_FRAME_BYTES) -> tuple[Frame, int]:
    """The next frame and its size. `read(n)` returns fewer than n bytes only at the end of the data."""
    prefix = read(PREFIX.size)
    if len(prefix) < PREFIX.size:
        raise DamagedData("the data ends before its last frame")
    header_bytes, body_bytes, expected = PREFIX.unpack(prefix)
    size = PREFIX.size + header_bytes + body_bytes
    if size > left_bytes:
        raise DamagedData("a frame is longer than the data that holds it")
    header, body = read(header_bytes), read(body_bytes)
    checksum = xxhash.xxh3_64(header)
    checksum.update(body)
    if checksum.intdigest() != expected:
        raise DamagedData("a frame is cut short or does not match its checksum")
    return (msgpack.unpackb(header), memoryview(body)), size


def read_frames(read: Callable[[int], bytes], size_bytes: int) -> Iterator[Frame]:
    """The frames that fill exactly the next `size_bytes`."""
    while size_bytes:
        frame, size = read_frame(read, size_bytes)
        size_bytes -= size
        yield frame


def read_stream(read: Callable[[int], bytes]) -> Iterator[Frame]:
    """The frames up to `END_FRAME`."""
    while (frame := read_frame(read)[0])[0] is not None:
        yield frame
