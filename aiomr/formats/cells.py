"""Columns as Arrow arrays of text, and such arrays as lines."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aiomr.protocol.errors import UsageError
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Numbers, Repeated, Strings

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120
_SHORT.maxdict = _SHORT.maxlist = _SHORT.maxtuple = 12


class Unfit(Exception):
    """A format cannot hold a value. The message says why."""


def shown(value: Any) -> str:
    return _SHORT.repr(value)


def naming_the_record(convert: Callable[[Block], Any], block: Block, what: str, verb: str = "write") -> Any:
    """`convert(block)`. If that finds something `Unfit`, halve the block until it shows which record."""
    try:
        return convert(block)
    except Unfit as error:
        cause = error
    fits, fails = 0, len(block)  # lengths of prefixes, since a record may only clash with an earlier one
    while fails - fits > 1:
        middle = (fits + fails) // 2
        try:
            convert(block.slice(0, middle))
            fits = middle
        except Unfit as error:
            fails, cause = middle, error
    raise UsageError(
        f"cannot {verb} the record {shown(block.slice(fits, fails).pairs()[0])} as {what}: {cause}"
    )


def literal(data: bytes) -> Any:
    return pa.scalar(data, arrow.BINARY)


def encoded(texts: Sequence[str | bytes | None], errors: str = "strict") -> Any:
    try:
        return pa.array(texts, arrow.BINARY)
    except (UnicodeEncodeError, pa.ArrowInvalid):
        pass
    try:
        return pa.array([t.encode("utf-8", errors) if isinstance(t, str) else t for t in texts], arrow.BINARY)
    except UnicodeEncodeError:
        raise Unfit("it has a lone surrogate, which UTF-8 cannot hold") from None


def plain_cells(column: Column) -> Any | None:
    """`str` of each row of a typed column of scalars. Bytes stay as they are."""
    match column:
        case Strings(array):
            return array.view(arrow.BINARY)
        case Numbers(array) if array.dtype.kind == "i":
            return pc.cast(arrow.from_numpy(array), arrow.TEXT).view(arrow.BINARY)
        case Numbers():  # Arrow spells floats, truth and times in other ways
            return encoded(list(map(str, column.to_list())))
        case Repeated(value, rows) if value is not None and str(value).isascii():
            return pa.repeat(literal(str(value).encode()), rows)
    return None


def joined(parts: Sequence[Any]) -> Any:
    """Row by row, the parts end to end. Each is an array, or bytes for every row."""
    parts = [literal(part) if isinstance(part, bytes) else part for part in parts]
    return pc.binary_join_element_wise(*parts, literal(b""))


def flat(cells: Any) -> memoryview:
    """All the rows end to end."""
    offsets = arrow.offsets(cells)
    return arrow.content(cells)[offsets[0] : offsets[-1]].data


def line_cells(lines: bytes, kind: Any = arrow.BINARY) -> Any:
    """The inverse of joining rows that each end in a newline."""
    ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
    starts = np.zeros(len(ends) + 1, np.int64)
    np.subtract(ends, np.arange(len(ends)), out=starts[1:])
    return arrow.strings(kind, starts, lines.replace(b"\n", b""))


def count_of(data: memoryview, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))
