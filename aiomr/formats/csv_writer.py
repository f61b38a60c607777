"""CSV output: exact for programs, or safe for spreadsheets."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial, reduce
from math import inf
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow.compute as pc

from aiomr.formats.arrow_types import check_width
from aiomr.formats.cells import Unfit, encoded, flat, joined, literal, naming_the_record, plain_cells
from aiomr.formats.csv_shape import DELIMITERS
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.plain import no_form_for, plain
from aiomr.formats.rows import check_known, columns_of, default_names
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Numbers, Objects, Repeated, Strings

_SCALARS = {type(None), str, bool, int, float, Decimal, date, datetime, time, UUID, np.datetime64}
_SNIFFED_ROWS = 20_000
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")


class Seen(NamedTuple):
    """What one task's rows hold."""

    names: tuple[str, ...] = ()
    rows: int = 0
    quoted_by: int | None = None  # this many rows hold a cell that needs quotes


class Agreed(NamedTuple):
    names: tuple[str, ...]
    # DuckDB expects no quotes unless the start of the first file has some, so then the header gets them.
    quotes_come_late: bool


@dataclass(kw_only=True)
class CsvWriter(FileWriter):
    columns: tuple[str, ...] | None = None
    delimiter: str = ","
    header: bool = True
    spreadsheet: bool = False

    def survey(self, setup: bytes, block: Block, seen: Seen | None) -> Seen | None:
        self.set_up(setup)
        return naming_the_record(partial(self._add, seen or Seen()), block, "CSV") if len(block) else seen

    def _add(self, seen: Seen, block: Block) -> Seen:
        columns = columns_of(block, self.layout)
        names = tuple(dict.fromkeys([*seen.names, *columns]))
        check_width(len(names))
        quoted_by = seen.quoted_by
        if quoted_by is None and any(map(self._needs_quotes, columns.values())):
            quoted_by = seen.rows + len(block)
        return Seen(names, seen.rows + len(block), quoted_by)

    def _needs_quotes(self, column: Column) -> bool:
        if isinstance(column := column.typed(), Numbers):
            return False
        if isinstance(column, Strings):
            data = bytes(flat(column.array))
        else:
            data = "".join(item for item in column.to_list() if isinstance(item, str)).encode(
                errors="replace"
            )
        return any(mark.encode() in data for mark in self.delimiter + '"\r\n')

    def agree(self, setup: bytes, surveys: list[Seen | None]) -> Agreed:
        found = [seen for seen in surveys if seen]
        names = tuple(dict.fromkeys(name for seen in found for name in seen.names))
        is_quoted = any(seen.quoted_by for seen in found)
        return Agreed(names, is_quoted and (found[0].quoted_by or inf) > _SNIFFED_ROWS)

    def _names(self, agreed: Agreed | None) -> Sequence[str]:
        return self.columns or (agreed and agreed.names) or default_names(self.layout)

    def head(self, agreed: Agreed | None) -> bytes:
        line = b""
        if self.header and (names := self._names(agreed)):
            always = bool(agreed and agreed.quotes_come_late)
            line = bytes(self._lines([Objects([name]) for name in names], True, always))
        return (codecs.BOM_UTF8 if self.spreadsheet else b"") + line

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            out.write(naming_the_record(partial(self._rows, self._names(agreed)), block, "CSV"))

    def _rows(self, names: Sequence[str], block: Block) -> memoryview:
        columns = columns_of(block, self.layout)
        check_known(columns, names, "columns")
        if not names:
            raise Unfit("it has no columns")
        missing = Repeated(None, len(block))
        return self._lines([columns.get(name, missing) for name in names], len(names) == 1 or not self.header)

    def _lines(
        self, columns: Sequence[Column], quote_any_delimiter: bool, quote_all: bool = False
    ) -> memoryview:
        """Quoting any delimiter leaves a reader in no doubt about which is used."""
        special = {self.delimiter, *'"\r\n\ufeff', *(DELIMITERS if quote_any_delimiter else ())}
        cells = [_quoted(self._cells(column), special | {""} if quote_all else special) for column in columns]
        if all(column.null_count for column in cells):  # bare delimiters would read as a blank row
            blank = reduce(pc.and_, map(pc.is_null, cells))
            cells[0] = pc.if_else(blank, literal(b'""'), cells[0])
        cells = [pc.coalesce(column, literal(b"")) if column.null_count else column for column in cells]
        parts = [part for column in cells for part in (self.delimiter.encode(), column)]
        return flat(joined([*parts[1:], b"\r\n" if self.spreadsheet else b"\n"]))

    def _cells(self, column: Column) -> Any:
        column = column.typed()
        if isinstance(column, Strings) and not column.is_text:
            raise no_form_for(bytes, "decode it")
        if not self.spreadsheet and (cells := plain_cells(column)) is not None:
            return cells
        items = column.to_list()
        if not _SCALARS.issuperset(map(type, items)):
            items = [plain(item) for item in items]
            for kind in set(map(type, items)) - _SCALARS:
                raise no_form_for(kind, 'spread a tuple with key=("a", "b") or value=, use write_jsonl')
        if self.spreadsheet:
            items = ["'" + item if type(item) is str and _FORMULA.match(item) else item for item in items]
        return encoded([item if item is None else str(item) for item in items])


def _quoted(cells: Any, special: set[str]) -> Any:
    """Those that hold a `special` string. An empty one is quoted too, which tells it from None."""
    data, offsets = bytes(flat(cells)), arrow.offsets(cells)
    present = [mark for mark in special if mark.encode() in data]
    if not present and (offsets[1:] != offsets[:-1]).all():
        return cells
    tests = [pc.equal(cells, literal(b"")), *(pc.match_substring(cells, mark) for mark in present)]
    escaped = pc.replace_substring(cells, '"', '""') if '"' in present else cells
    return pc.if_else(reduce(pc.or_, tests), joined([b'"', escaped, b'"']), cells)
