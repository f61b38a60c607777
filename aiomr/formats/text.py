"""Plain text: a record is a line."""

import codecs
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from aiomr.formats.cells import line_cells
from aiomr.formats.content import PIECE_BYTES, is_plain, open_content
from aiomr.formats.contracts import Batch, Place, Unreadable
from aiomr.formats.decoding import undecodable
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.framing import Delimited, Framing, Lines
from aiomr.formats.line_reader import LineNumbers, LineReader
from aiomr.formats.lines import text_lines
from aiomr.formats.splits import Span
from aiomr.formats.storage import File
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Numbers, Objects, Repeated, Strings


@dataclass(kw_only=True)
class TextReader(LineReader):
    delimiter: str | None = None
    offsets: bool = False

    @cached_property
    def framing(self) -> Framing:
        return Lines() if self.delimiter is None else Delimited(self.delimiter.encode(*self.codec))

    def cuts_in(self, file: File, size_bytes: int, wanted: range, slots: int) -> Sequence[int]:
        if self.offsets and self.transcoding:  # its offsets are counted from the start
            return ()
        return super().cuts_in(file, size_bytes, wanted, slots)

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        numbers = LineNumbers(self, span.file, stored)
        original = _OriginalOffsets(span.file, self.encoding) if self.offsets and self.transcoding else None
        for offset, data in self.pieces(span, stored):
            place = partial(numbers.place, offset)
            try:
                values = self._column(data)
                batch = Batch(Block(Repeated(span.file.path, len(values)), values), len(data), 0.0, place)
                rows: Any = slice(None)
            except UnicodeDecodeError:
                batch, rows = self._line_by_line(span.file.path, data, place)
            if self.offsets:
                lines = self._raw_lines(data, True)
                starts = original.of(lines) if original else np.cumsum([offset, *map(len, lines)])[:-1]
                batch.block.keys = Fields([batch.block.keys, Numbers(starts[rows])])
            yield batch

    def read_small(self, spans: Iterator[tuple[Span, bytes]]) -> Iterator[Batch]:
        """As the general way, at a fraction of its cost for each file."""
        if self.offsets or self.transcoding:
            yield from super().read_small(spans)
            return
        paths: list[str] = []
        lines: list[str] = []
        starts: list[int] = []
        size_bytes = 0
        for span, stored in spans:
            found = self._small_lines(span.file, stored)
            if found:
                starts.append(len(lines))
                lines += found
                paths += [span.file.path] * len(found)
                size_bytes += len(stored)
            if lines and (found is None or size_bytes >= PIECE_BYTES):
                yield _packed(paths, lines, starts, size_bytes)
                paths, lines, starts, size_bytes = [], [], [], 0
            if found is None:
                yield from self.read_span(span, stored)
        if lines:
            yield _packed(paths, lines, starts, size_bytes)

    def _small_lines(self, file: File, stored: bytes) -> list[str] | None:
        try:
            return self._lines(stored[self.mark_bytes(stored, file) :]) if is_plain(file) else None
        except UnicodeDecodeError:
            return None

    def _column(self, data: bytes) -> Column:
        if self.wants_columns and self.delimiter is None and self.codec == ("utf-8", "strict"):
            return Strings(_arrow_lines(data))
        return Objects(self._lines(data), str)

    def _lines(self, data: bytes) -> list[str]:
        if self.delimiter is not None and self.errors != "strict":  # a replaced byte may look like it
            return [line.decode(*self.codec) for line in self._raw_lines(data, False)]
        if self.delimiter is None:
            data = _with_newlines(data)
        lines = data.decode(*self.codec).split(self.delimiter or "\n")
        if not data or data.endswith(b"\n") if self.delimiter is None else not lines[-1]:
            lines.pop()
        return lines

    def _raw_lines(self, data: bytes, keep_ends: bool) -> list[bytes]:
        if self.delimiter is None:
            return data.splitlines(keep_ends)
        ending = self.delimiter.encode(*self.codec)
        *lines, last = data.split(ending)
        return ([line + ending for line in lines] if keep_ends else lines) + ([last] if last else [])

    def _line_by_line(self, path: str, data: bytes, place: Any) -> tuple[Batch, list[int]]:
        lines: list[str] = []
        rows: list[int] = []
        unreadable = []
        for row, line in enumerate(self._raw_lines(data, False)):
            try:
                lines.append(line.decode(*self.codec))
                rows.append(row)
            except UnicodeDecodeError as error:
                cause = undecodable(error, self.encoding, lenient=True)
                unreadable.append(Unreadable(len(lines), line, cause, partial(place, row)))
        block = Block(Repeated(path, len(lines)), Objects(lines, str))
        return Batch(block, len(data), 0.0, lambda row: place(rows[row]), unreadable), rows


def _with_newlines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _arrow_lines(data: bytes) -> Any:
    if not data.isascii():
        data.decode()  # Arrow trusts its text to be valid
    data = _with_newlines(data)
    return line_cells(data if data.endswith(b"\n") else data + b"\n", arrow.TEXT)


def _packed(paths: list[str], lines: list[str], starts: list[int], size_bytes: int) -> Batch:
    def place(row: int) -> Place:
        return Place(paths[row], row - starts[bisect_right(starts, row) - 1] + 1)

    return Batch(Block(Objects(paths, str), Objects(lines, str)), size_bytes, 0.0, place)


class _OriginalOffsets:
    """Where lines start in a file that is read transcoded, found by encoding them again."""

    def __init__(self, file: File, encoding: str) -> None:
        self._encode = codecs.getincrementalencoder(encoding)("replace").encode
        self._encode("")  # spends the byte order mark
        mark = self._encode("\ufeff")
        with open_content(file) as stream:
            self._next = len(mark) if len(mark) > 1 and stream.read(len(mark)) in (mark, mark[::-1]) else 0

    def of(self, lines: list[bytes]) -> Any:
        sizes = (len(self._encode(line.decode("utf-8", "surrogatepass"))) for line in lines)
        *starts, self._next = accumulate(sizes, initial=self._next)
        return np.array(starts, np.int64)


@dataclass(kw_only=True)
class TextWriter(FileWriter):
    delimiter: str | None = None
    errors: str = "strict"

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            out.write(text_lines(block, self.layout, self.delimiter, self.errors))
