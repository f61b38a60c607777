"""aiomr's own format, which keeps every Python type.

A file is `aiomr-records VERSION` on a line, then checksummed frames of one block each, then an end frame.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import msgpack

from aiomr.formats.cells import Unfit, naming_the_record
from aiomr.formats.content import PIECE_BYTES
from aiomr.formats.contracts import Batch
from aiomr.formats.file_reader import FileReader, row_place
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.splits import Span
from aiomr.protocol.errors import DamagedData, UsageError
from aiomr.protocol.frames import END_FRAME, MAX_FRAME_BYTES, PREFIX, Bytes, read_frame
from aiomr.records.blocks import Block
from aiomr.records.codec import pack_block, unpack_block

RECORDS_VERSION = 1
_MAGIC = b"aiomr-records "
_HEAD = b"%s%d\n" % (_MAGIC, RECORDS_VERSION)


@dataclass(kw_only=True)
class RecordsReader(FileReader):
    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        with self.open(span.file, stored) as stream:
            _check_head(stream.read(len(_HEAD)), span.file.path)
            try:
                yield from _batches(stream, span, _skip_to(stream, span) if stream.seekable() else 0)
            except DamagedData as error:
                raise UsageError(f"{span.file.path} is damaged: {error}") from None


def _check_head(head: bytes, path: str) -> None:
    if not head.startswith(_MAGIC):
        raise UsageError(f"{path} was not written by write_records")
    if head != _HEAD:
        version = head[len(_MAGIC) :].strip().decode(errors="replace")
        raise UsageError(f"{path} has records of format version {version}; upgrade aiomr to read it")


def _skip_to(stream: BinaryIO, span: Span) -> int:
    """Step over the frames that end before the span, and return how many rows they hold."""
    offset, rows = stream.tell(), 0
    while len(prefix := stream.read(PREFIX.size)) == PREFIX.size:
        header_bytes, body_bytes, _ = PREFIX.unpack(prefix)
        end = offset + PREFIX.size + header_bytes + body_bytes
        if end > span.start or not body_bytes:
            break
        try:
            rows += msgpack.unpackb(stream.read(header_bytes))[0]
        except (ValueError, TypeError, LookupError):
            raise DamagedData("a frame's header cannot be read") from None
        offset = stream.seek(end)
    stream.seek(offset)
    return rows


def _batches(stream: BinaryIO, span: Span, row: int) -> Iterator[Batch]:
    while (offset := stream.tell()) < span.stop:
        left_bytes = span.file.size_bytes - offset if stream.seekable() else MAX_FRAME_BYTES
        frame, size = read_frame(stream.read, left_bytes)
        if frame[0] is None:
            if stream.read(1):
                raise DamagedData("more data follows its last frame")
            return
        # A frame's rows count as spread evenly over its bytes, so that spans can share a small file.
        rows = frame[0][0]
        low, high = (min(max(edge - offset, 0), size) * rows // size for edge in (span.start, span.stop))
        if low < high:
            block = unpack_block(frame)
            step = max(rows * PIECE_BYTES // size, 1)
            for start in range(low, high, step):
                part = block.slice(start, min(start + step, high))
                yield Batch(
                    part, size * len(part) // rows, 0.0, partial(row_place, span.file.path, row + start)
                )
        row += rows


@dataclass(kw_only=True)
class RecordsWriter(FileWriter):
    def head(self, agreed: Any) -> bytes:
        return _HEAD

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            for buffer in naming_the_record(_frame, block.typed(), "a pickle"):
                out.write(buffer)

    def tail(self) -> bytes:
        return END_FRAME


def _frame(block: Block) -> list[Bytes]:
    try:
        return pack_block(block)
    except (pickle.PicklingError, TypeError) as error:
        raise Unfit(str(error)) from None
