"""CSV input: a record is a row. It reads as Python's `csv` does, without the blank rows."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import countOf
from typing import Any

import numpy as np
import pyarrow as pa

from aiomr.formats.cells import shown
from aiomr.formats.content import is_plain
from aiomr.formats.contracts import Batch, Place, Unreadable
from aiomr.formats.csv_framing import MAX_ROW_BYTES, CsvRows
from aiomr.formats.csv_shape import Shape, Top, is_blank, shape_of
from aiomr.formats.csv_types import Converter, convert, convert_column, converter_of
from aiomr.formats.decoding import undecodable
from aiomr.formats.framing import Framing
from aiomr.formats.line_reader import LineNumbers, LineReader
from aiomr.formats.paths import extension_of
from aiomr.formats.splits import END, Span
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Objects, Repeated, Strings

_TOP_LINES = 200
_ARROW_BYTES = 16 << 10  # below this, starting Arrow's parser costs more than it saves


class _BadRow(Exception):
    pass


@dataclass(kw_only=True)
class CsvReader(LineReader):
    delimiter: str | None = None
    header: bool = True
    skip_rows: int = 0
    columns: tuple[str, ...] | None = None
    types: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def _converters(self) -> dict[Any, Converter]:
        lists = not self.header and not self.columns
        if lists and not all(str(column).isdecimal() for column in self.types):
            raise UsageError("with header=False and no columns=, types= takes positions, as in {0: int}")
        return {int(name) if lists else name: converter_of(kind) for name, kind in self.types.items()}

    def describe(self, option: str) -> object:
        if option == "types":
            return {
                name: getattr(kind, "__name__", type(kind).__name__)
                for name, kind in self._converters.items()
            }
        return super().describe(option)

    def check(self, files: Sequence[File]) -> None:
        for file in files[:1]:
            self._shape(file, None)

    def too_long(self, file: File, offset: int, framing: Framing) -> str:
        if not isinstance(framing, CsvRows):
            return super().too_long(file, offset, framing)
        return (
            f"{file.path}, line {LineNumbers(self, file, None).place(offset).line}: the row is longer than "
            f"the limit of {MAX_ROW_BYTES >> 20} MiB; look there for a quote that is never closed"
        )

    def _shape(self, file: File, stored: bytes | None) -> tuple[Shape, int] | None:
        """The file's shape and the offset of its first row, unless it has none."""
        first, lines = self._top_lines(file, stored)
        texts = [line.decode(self.codec[0], self._lenient) for line in lines]
        delimiter = self.delimiter or ("\t" if extension_of(file.path) == ".tsv" else None)
        top = Top(file.path, texts, first[1])
        if (shape := shape_of(top, delimiter, self.header, self.columns)) is None:
            return None
        head = b"".join(lines[: shape.lines - top.skipped])
        try:
            head.decode(*self.codec)
        except UnicodeError as error:
            raise top.refusal(undecodable(error, self.encoding)) from None
        if self._rows_of(shape).ends_in_quotes(head):
            raise top.refusal(
                "a quote in the header is never closed; pass skip_rows= if it is not the header"
            )
        if shape.width and (unknown := [name for name in self._converters if name not in dict(shape.picked)]):
            names = ", ".join(repr(name) for name, _ in shape.picked)
            raise top.refusal(f"types= names the column {unknown[0]!r}, but the columns are {names}")
        return shape, first[0] + len(head)

    def _shape_again(self, file: File, stored: bytes | None) -> tuple[Shape, int] | None:
        """Many small files tend to have one header, and working it out costs more than their rows do."""
        if stored is None or not is_plain(file, self.transcoding):
            return self._shape(file, stored)
        head = stored[: stored.find(b"\n") + 1]
        key = head, extension_of(file.path)
        if found := self._known_heads.get(key):
            return found
        found = self._shape(file, stored)
        if found and found[0].is_certain and found[1] == len(head) > 0:
            self._known_heads[key] = found
        return found

    @cached_property
    def _known_heads(self) -> dict[tuple[bytes, str], tuple[Shape, int]]:
        return {}

    def _top_lines(self, file: File, stored: bytes | None) -> tuple[tuple[int, int], list[bytes]]:
        """Some lines from the first that is neither skipped nor empty, with its offset and index."""
        first, index = (0, 0), 0
        lines: list[bytes] = []
        with closing(self.pieces(Span(file, 0, END, 0), stored)) as pieces:
            for offset, data in pieces:
                for line in data.splitlines(keepends=True):
                    if lines or (index >= self.skip_rows and line.strip(b"\r\n")):
                        first = first if lines else (offset, index)
                        lines.append(line)
                        if len(lines) >= _TOP_LINES and line.strip(b",;\t \r\n"):
                            return first, lines
                    offset, index = offset + len(line), index + 1
        return first, lines

    @cached_property
    def _lenient(self) -> str:
        return "surrogatepass" if self.transcoding else "surrogateescape"

    def _rows_of(self, shape: Shape) -> CsvRows:
        return CsvRows(shape.delimiter.encode(*self.codec))

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        if (found := self._shape_again(span.file, stored)) is None:
            return
        shape, first = found
        numbers = LineNumbers(self, span.file, stored)
        for offset, data in self.pieces(span, stored, self._rows_of(shape), first):
            yield self._batch(span.file.path, data, shape, partial(numbers.place, offset))

    def _batch(self, path: str, data: bytes, shape: Shape, place: Callable[[int], Place]) -> Batch:
        lines: list[int] = []  # before each row
        unreadable: list[Unreadable] = []
        if (values := self._all_at_once(data, shape)) is None:
            rows, lines, unreadable = self._row_by_row(data, shape, place)
            values = Objects(rows)

        def place_of(row: int) -> Place:
            if not lines:
                lines.extend(before for before, _, _ in self._parsed(data, shape))
            return place(lines[row])

        return Batch(Block(Repeated(path, len(values)), values), len(data), 0.0, place_of, unreadable)

    def _all_at_once(self, data: bytes, shape: Shape) -> Column | None:
        """None if any row is blank or bad, or may be."""
        try:
            if not shape.width:
                rows = _strict_rows(data.decode(*self.codec), shape)
                return Objects(rows, list) if not self._converters and all(map(any, rows)) else None
            cells = self._arrow_cells(data, shape) or _cells(data.decode(*self.codec), shape)
        except (UnicodeError, csv.Error):
            return None
        if cells is None or any(any(column.to_list()) for column in cells[shape.named_width :]):
            return None
        with suppress(Exception):  # a converter may raise anything; going row by row will name it
            fields = [
                convert_column(cells[index], self._converters.get(name)) for name, index in shape.picked
            ]
            return Fields(fields, tuple(name for name, _ in shape.picked))
        return None

    def _arrow_cells(self, data: bytes, shape: Shape) -> list[Column] | None:
        # Without quotes, one `split` gives Python objects sooner than Arrow does.
        suits = (
            (self.wants_columns or b'"' in data)
            and len(data) >= _ARROW_BYTES
            and self.codec == ("utf-8", "strict")
        )
        if not suits or not shape.delimiter.isascii() or data.startswith("\ufeff".encode()) or b"\0" in data:
            return None
        return None if self._rows_of(shape).ends_in_quotes(data) else _parsed_by_arrow(data, shape)

    def _parsed(self, data: bytes, shape: Shape) -> Iterator[tuple[int, str, list[str]]]:
        """Each row that is not blank: how many lines come before it, its text and its cells."""
        lines = io.StringIO(data.decode(self.codec[0], self._lenient), newline="").readlines()
        reader, before = csv.reader(lines, delimiter=shape.delimiter), 0
        for cells in reader:
            text = "".join(lines[before : reader.line_num])
            if not is_blank(text, shape.delimiter) and not (len(cells) < shape.width and text.isspace()):
                yield before, text, cells
            before = reader.line_num

    def _row_by_row(
        self, data: bytes, shape: Shape, place: Callable[[int], Place]
    ) -> tuple[list[Any], list[int], list[Unreadable]]:
        rows, lines, unreadable = [], [], []
        parsed = list(self._parsed(data, shape))
        unclosed = parsed[-1][0] if self._rows_of(shape).ends_in_quotes(data) else None
        for before, text, cells in parsed:
            try:
                if before == unclosed:
                    raise _BadRow("a quote opens a field in this row and is never closed")
                self._check_encoding(text)
                rows.append(self._row(cells, shape))
                lines.append(before)
            except _BadRow as error:
                record = text.rstrip("\r\n").encode("utf-8", "replace").decode()
                unreadable.append(Unreadable(len(rows), record, str(error), partial(place, before)))
        return rows, lines, unreadable

    def _check_encoding(self, text: str) -> None:
        try:
            if not text.isascii():
                text.encode(self.codec[0], self._lenient).decode(*self.codec)
        except UnicodeError as error:
            raise _BadRow(undecodable(error, self.encoding)) from None

    def _row(self, cells: list[str], shape: Shape) -> Any:
        if not shape.width:
            return [self._converted(index, cell) for index, cell in enumerate(cells)]
        if len(cells) < shape.named_width or any(cells[shape.named_width :]) or len(cells) > shape.width:
            raise _BadRow(
                f"the row has {len(cells)} fields, but {'the header' if self.header else 'columns='} names "
                f"{shape.named_width}; check delimiter= and skip_rows=, "
                "or read lists of any length with header=False"
            )
        return {name: self._converted(name, cells[index]) for name, index in shape.picked}

    def _converted(self, column: Any, cell: str) -> Any:
        converter = self._converters.get(column)
        try:
            return cell if converter is None else convert(cell, converter)
        except Exception as error:
            raise _BadRow(
                f"types= cannot convert {shown(cell)} in column {column!r} "
                f"({type(error).__name__}: {error}); give that column a function, or leave it as text"
            ) from None


def _strict_rows(text: str, shape: Shape) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=shape.delimiter, strict=True))


def _cells(text: str, shape: Shape) -> list[Column] | None:
    columns = _quoted_cells(text, shape) if '"' in text else _bare_cells(text, shape)
    if columns is None or (not all(columns[0]) and not all(map(any, zip(*columns, strict=True)))):
        return None
    return [Objects(column, str) for column in columns]


def _quoted_cells(text: str, shape: Shape) -> list[list[str]] | None:
    rows = _strict_rows(text, shape)
    if countOf(map(len, rows), shape.width) != len(rows):
        return None
    return [list(column) for column in zip(*rows, strict=True)]


def _bare_cells(text: str, shape: Shape) -> list[list[str]] | None:
    """One `split` for all the rows, with each line's end as a cell that shows whether they are even."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.removesuffix("\n")
    mark, step, breaks = shape.delimiter, shape.width + 1, text.count("\n")
    cells = text.replace("\n", f"{mark}\n{mark}").split(mark)
    if len(cells) != (breaks + 1) * step - 1 or cells[shape.width :: step].count("\n") != breaks:
        return None
    return [cells[index::step] for index in range(shape.width)]


def _parsed_by_arrow(data: bytes, shape: Shape) -> list[Column] | None:
    from pyarrow import csv as arrow_csv

    names = [str(index) for index in range(shape.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=shape.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.TEXT), null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    arrays = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    if not table.num_rows or not sum(np.diff(arrow.offsets(array)) for array in arrays).all():  # type: ignore[union-attr]
        return None
    return [Strings(array) for array in arrays]
