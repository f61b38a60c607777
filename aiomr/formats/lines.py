"""Blocks as lines of text."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aiomr.formats.cells import (
    Unfit,
    count_of,
    encoded,
    flat,
    joined,
    literal,
    naming_the_record,
    plain_cells,
)
from aiomr.formats.layout import DEFAULT_LAYOUT, Layout, Naming
from aiomr.formats.rows import spread
from aiomr.protocol.frames import Bytes
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Repeated


def text_lines(
    block: Block, layout: Layout = DEFAULT_LAYOUT, delimiter: str | None = None, errors: str = "strict"
) -> Bytes:
    """`key<TAB>value` for each record, without a side that is None."""
    if not len(block):
        return b""
    lines: Bytes = naming_the_record(
        lambda part: _text(part, layout, delimiter, errors), block.typed(), "text"
    )
    return lines


def _text(block: Block, layout: Layout, delimiter: str | None, errors: str) -> Bytes:
    sides = _cells(block.keys, layout.key, errors) + _cells(block.values, layout.value, errors)
    ending = (delimiter or "\n").encode()
    if not sides:
        return ending * len(block)
    if any(side.null_count for side in sides):
        sides = [_without_gaps(sides)]
    parts = [part for side in sides for part in (b"\t", side)]
    data = flat(lines := joined([*parts[1:], ending]))
    if delimiter is None:
        if count_of(data, b"\n") != len(block) or count_of(data, b"\r"):
            raise Unfit("it has a line break; use write_jsonl or write_csv, or end records with delimiter=")
    elif (_sizes(pc.find_substring(lines, ending)) != _sizes(pc.binary_length(lines)) - len(ending)).any():
        raise Unfit(f"the delimiter {delimiter!r} would end it early")
    return data


def _sizes(array: Any) -> Any:
    return arrow.to_numpy(array, "i8")


def _without_gaps(sides: list[Any]) -> Any:
    line = sides[0]
    for side in sides[1:]:
        line = pc.coalesce(joined([line, b"\t", side]), line, side)
    return pc.coalesce(line, literal(b""))


def _cells(column: Column, naming: Naming, errors: str) -> list[Any]:
    if naming is None:
        return []
    if isinstance(naming, tuple):  # a None keeps its place among the fields
        return [pc.coalesce(_texts(field, errors), literal(b"")) for field in spread(column, naming)]
    return [] if isinstance(column, Repeated) and column.value is None else [_texts(column, errors)]


def _texts(column: Column, errors: str) -> pa.Array:
    if (cells := plain_cells(column)) is not None:
        return cells
    return encoded([x if x is None or isinstance(x, bytes) else str(x) for x in column.to_list()], errors)


def record_lines(block: Block) -> Bytes:
    """JSON Lines of `{"key": ..., "value": ...}`."""
    from aiomr.formats.jsonl import json_lines

    return json_lines(block, Layout("key", "value"))
