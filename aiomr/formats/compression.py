"""gzip, bzip2, xz and zstd. Compressed files may be put end to end, and are then read as one."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from aiomr.protocol.errors import UsageError

_STEP_BYTES = 256 << 10
_MEMBER_BYTES = 4 << 20
_LEVELS = {"gzip": 4, "bz2": 9, "zstd": 3, "xz": 3}


def decompressed(stream: BinaryIO, compression: str, path: str) -> Iterator[bytes]:
    # Python's own bz2 and lzma files take a damaged second member for the end of the data.
    try:
        if compression == "xz":
            yield from _unxz(stream)
        else:
            source = pa.CompressedInputStream(_Borrowed(stream), compression)
            while data := source.read(_STEP_BYTES):
                yield data
    except (OSError, EOFError, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise UsageError(f"{path} is cut short, damaged or not {compression} at all: {error}") from None


class _Borrowed(io.RawIOBase):
    """Keeps pyarrow from closing a stream that is not its own."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(size)


def _unxz(stream: BinaryIO) -> Iterator[bytes]:
    data = b""
    while data or (data := stream.read(_STEP_BYTES)):
        if not (data := data.lstrip(b"\0")):  # padding between members
            continue
        member = lzma.LZMADecompressor()
        while not member.eof:
            if member.needs_input and not data and not (data := stream.read(_STEP_BYTES)):
                raise EOFError("it ends inside a member")
            yield member.decompress(data, _STEP_BYTES)
            data = b""
        data = member.unused_data


class _Compressor:
    """Writes a member for every few megabytes."""

    def __init__(self, out: Any, compression: str) -> None:
        self._out = out
        self._compression = compression
        self._waiting = bytearray()
        self._started = False

    def write(self, data: Any) -> None:
        self._waiting += memoryview(data)
        if len(self._waiting) >= _MEMBER_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._waiting or not self._started:
            self._out.write(_compress(self._waiting, self._compression))
        self._waiting, self._started = bytearray(), True


def _compress(data: bytearray, compression: str) -> Any:
    level = _LEVELS[compression]
    if compression == "xz":
        return lzma.compress(data, preset=level)
    if compression == "bz2":
        import bz2

        return bz2.compress(data, level)
    return pa.Codec(compression, level).compress(data, asbytes=True)


@contextmanager
def compressing(out: Any, compression: str | None) -> Iterator[Any]:
    if compression is None:
        yield out
    else:
        compressor = _Compressor(out, compression)
        yield compressor
        compressor.flush()
