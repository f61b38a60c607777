"""Finding where records end in bytes, so that a span reads exactly the records that start in it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import BinaryIO

from aiomr.formats.content import PIECE_BYTES
from aiomr.formats.options import MAX_RECORD_BYTES

LINE_END = re.compile(rb"\r\n?|\n")


class TooLong(Exception):
    """The record at this offset is beyond the limit."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class Framing(ABC):
    """In every method, `data` starts where a record does."""

    limit_bytes = MAX_RECORD_BYTES

    @abstractmethod
    def last_end(self, data: bytes) -> int:
        """Where the last record ends that is whole whatever follows; 0 if there is none."""

    @abstractmethod
    def next_start(self, data: bytes, position: int) -> int:
        """Where the first record starts at or after `position` (> 0); else the end of the data."""

    @abstractmethod
    def foothold(self, stream: BinaryIO, first: int, start: int) -> int:
        """An offset from which reading finds the true records from `start` on. One starts at `first`."""

    def count_lines(self, data: bytes) -> int:
        count = data.count(b"\n")
        return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


class Lines(Framing):
    """Records end at LF, CRLF or CR."""

    def last_end(self, data: bytes) -> int:
        end = data.rfind(b"\n") + 1
        return data.rfind(b"\r", end, -1) + 1 or end

    def next_start(self, data: bytes, position: int) -> int:
        found = LINE_END.search(data, position - 1)
        return found.end() if found else len(data)

    def foothold(self, stream: BinaryIO, first: int, start: int) -> int:
        return start - 1


class Delimited(Framing):
    """Records end at a delimiter. One that can overlap itself, as two newlines can, counts from the left."""

    def __init__(self, delimiter: bytes) -> None:
        self._delimiter = delimiter
        self._overlaps = any(delimiter.startswith(delimiter[shift:]) for shift in range(1, len(delimiter)))

    def last_end(self, data: bytes) -> int:
        if self._overlaps:
            return len(data) - len(data.split(self._delimiter)[-1])
        found = data.rfind(self._delimiter)
        return found + len(self._delimiter) if found >= 0 else 0

    def next_start(self, data: bytes, position: int) -> int:
        found = data.find(self._delimiter, self.last_end(data[: position - 1]))
        return found + len(self._delimiter) if found >= 0 else len(data)

    def foothold(self, stream: BinaryIO, first: int, start: int) -> int:
        width = len(self._delimiter)
        position = start - width
        while self._overlaps and position > first:  # go back until no delimiter lies across it
            behind = stream.seek(max(position - width + 1, first))
            found = stream.read(position + width - 1 - behind).find(self._delimiter)
            if found < 0:
                break
            position = behind + found
        return position

    def count_lines(self, data: bytes) -> int:
        return data.count(self._delimiter)


def pieces(
    stream: BinaryIO, framing: Framing, offset: int, data: bytes, start: int, stop: int
) -> Iterator[tuple[int, bytes]]:
    """Runs of whole records that start from `start` to before `stop`, each with its offset.

    `data` is what has been read of the stream, from `offset` on.
    """
    while offset < stop:
        # Doubling keeps the work on one long record linear.
        wanted = min(max(PIECE_BYTES, len(data)), framing.limit_bytes + 2 - len(data))
        if wanted <= 0:
            raise TooLong(offset)
        more = stream.read(wanted)
        data += more
        at_end = len(more) < wanted
        end = len(data) if at_end else framing.last_end(data)
        if end and offset + end > start:
            whole = data[:end]
            low = framing.next_start(whole, start - offset) if start > offset else 0
            high = framing.next_start(whole, stop - offset) if stop < offset + end else end
            if low < high:
                yield offset + low, whole[low:high]
        if at_end:
            return
        offset, data = offset + end, data[end:]
