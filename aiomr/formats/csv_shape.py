"""What the first lines of a CSV file say: its delimiter, its columns, and where its rows start."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from aiomr.formats.csv_framing import MAX_ROW_BYTES
from aiomr.protocol.errors import UsageError

DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 20
_QUOTED = re.compile(r'"[^"]*"?')
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*')

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


@dataclass(frozen=True, slots=True)
class Shape:
    delimiter: str
    lines: int  # before the first row
    width: int = 0  # of every row; 0 if they are lists, of any length
    picked: tuple[tuple[str, int], ...] = ()  # the name and position of each column to give
    named_width: int = 0  # the columns after these have no name, and must be empty
    is_certain: bool = False  # the header alone tells all this, whatever rows follow


@dataclass(frozen=True, slots=True)
class Top:
    """The lines of a file from the first that is not skipped."""

    path: str
    lines: Sequence[str]
    skipped: int

    def refusal(self, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.skipped + 1}: {cause}")

    def after(self, count: int) -> "Top":
        return Top(self.path, self.lines[count:], self.skipped + count)

    def rows(self, delimiter: str) -> list[tuple[int, list[str]]]:
        """The first few that are not blank, each with the number of lines before it."""
        reader, rows, before = csv.reader(self.lines, delimiter=delimiter), [], self.skipped
        for row in islice(reader, _SAMPLE_ROWS):
            if any(row):
                rows.append((before, row))
            before = self.skipped + reader.line_num
        return rows


def is_blank(line: str, delimiters: str) -> bool:
    """A spreadsheet saves a blank row as bare delimiters."""
    return not line.strip(delimiters + "\r\n")


def shape_of(top: Top, delimiter: str | None, header: bool, columns: Sequence[str] | None) -> Shape | None:
    """None if the lines hold no row."""
    if top.lines and (hint := _EXCEL_HINT.fullmatch(top.lines[0])):
        top, delimiter = top.after(1), delimiter or hint[1]
    blanks = (delimiter or ",;\t") + (" " if header else "")
    top = top.after(
        next((n for n, line in enumerate(top.lines) if not is_blank(line, blanks)), len(top.lines))
    )
    if not top.lines:
        return None
    if top.lines[0].count("\0") * 3 > len(top.lines[0]) > 2:
        raise top.refusal('it has NUL bytes; if the file is UTF-16, pass encoding="utf-16-le" or "utf-16-be"')
    chosen = delimiter or _delimiter_of(top)
    if not header:
        names = columns or ()
        return Shape(
            chosen, top.skipped, len(names), tuple(zip(names, range(len(names)), strict=True)), len(names)
        )
    reader = csv.reader(top.lines, delimiter=chosen)
    names = next(reader)
    if may_be_title := len(names) == 1 or not all(names):
        _check_no_title(top, names, chosen if delimiter or len(names) > 1 else ",;\t")
    picked, named_width = _pick(top, names, columns)
    one_delimiter = bool(delimiter) or [mark for mark in DELIMITERS[:3] if mark in top.lines[0]] == [chosen]
    is_certain = one_delimiter and not may_be_title
    return Shape(chosen, top.skipped + reader.line_num, len(names), picked, named_width, is_certain)


def _delimiter_of(top: Top) -> str:
    bare = _QUOTED.sub("", "".join(top.lines[:_SAMPLE_ROWS]) if '"' in top.lines[0] else top.lines[0])
    first = re.split("[\r\n]", bare, maxsplit=1)[0]
    found = [mark for mark in ",;\t" if mark in first]
    if len(found) == 1:
        return found[0]
    even = [mark for mark in found or "|" if _has_even_rows(top, mark)]
    if len(even) > 1:
        raise top.refusal(f"the delimiter could be {even[0]!r} or {even[1]!r}; say which with delimiter=")
    return even[0] if even else max(found or ",", key=first.count)


def _has_even_rows(top: Top, delimiter: str) -> bool:
    widths = {len(row) for _, row in top.rows(delimiter)}
    return len(widths) == 1 and widths != {1}


def _check_no_title(top: Top, names: list[str], delimiters: Iterable[str]) -> None:
    """A title has fewer cells than the rows below it."""
    for delimiter in delimiters:
        rows = [(before, _used_width(row)) for before, row in top.rows(delimiter)[1:]]
        width, count = Counter(width for _, width in rows).most_common(1)[0] if rows else (0, 0)
        if width > _used_width(names) and count * 2 >= len(rows):
            header_at = next(before for before, found in rows if found >= width)
            raise top.refusal(
                f"the rows below have {width} fields, but this header names only {_used_width(names)}. "
                f"If it is a title, pass skip_rows={header_at}; else name the delimiter with delimiter=, "
                f"or the columns with header=False, skip_rows={top.skipped + 1} and columns="
            )


def _used_width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=1)


def _pick(
    top: Top, names: list[str], columns: Sequence[str] | None
) -> tuple[tuple[tuple[str, int], ...], int]:
    named = names[: _used_width(names)]
    counts = Counter(named)
    if columns and len(counts) < len(named) == len(columns):
        named, counts = list(columns), Counter(columns)
    for name in columns or named:
        if name not in counts:
            raise top.refusal(
                f"the header has no column {name!r}, only {', '.join(map(repr, named))}; "
                "mend columns=, or pass skip_rows= if this line is not the header"
            )
        if counts[name] > 1:
            raise top.refusal(
                f"the header has the column name {name!r} more than once; name all {len(named)} columns "
                "with columns=, or pass skip_rows= if this line is not the header"
            )
    positions = {name: index for index, name in enumerate(named)}
    return tuple((name, positions[name]) for name in columns or named), len(named)
