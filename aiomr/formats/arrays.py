"""Columns as Arrow arrays, with no value altered."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from aiomr.formats.arrow_column import ArrowColumn, is_bytes, is_text, tuple_names
from aiomr.formats.arrow_types import NotPlain, type_of
from aiomr.formats.cells import Unfit, shown
from aiomr.formats.plain import no_form_for, plain
from aiomr.records import arrow
from aiomr.records.columns import Column, Fields, Numbers, Repeated, Strings

_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, ValueError, OverflowError, KeyError)


@contextmanager
def in_column(name: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Unfit as error:
        raise Unfit(f"column {name!r}: {error}{advice}") from None


def natural_type(column: Column, tuples: bool) -> Any:
    array = _ready_array(column, tuples)
    return _typed_items(column, tuples)[1] if array is None else array.type


def natural_array(column: Column, tuples: bool) -> Any:
    array = _ready_array(column, tuples)
    return _built(*_typed_items(column, tuples)) if array is None else array


def array_as(column: Column, kind: Any) -> Any:
    """The column in a type that somebody has chosen, if every value comes back from it equal."""
    with suppress(Unfit, pa.ArrowInvalid):  # the type may hold what no natural one does
        array = natural_array(column, False)
        if array.type == kind:
            return array
        if any(test(array.type) and test(kind) for test in (pa.types.is_integer, is_text, is_bytes)):
            return array.cast(kind)
    items = [plain(item) for item in column.to_list()]
    array = _built(items, kind)
    for item, stored in zip(items, ArrowColumn(array).to_list(), strict=True):
        if not _same(item, stored):
            raise Unfit(f"{kind} would turn {shown(item)} into {shown(stored)}")
    return array


def _ready_array(column: Column, tuples: bool) -> Any | None:
    """The array, where making it needs no look at the rows."""
    match column:
        case ArrowColumn(array):
            return array
        case Strings(array):
            fits = arrow.offsets(array)[-1] < 2**31
            return array.cast(pa.string() if column.is_text else pa.binary()) if fits else array
        case Numbers(array):
            return _number_array(array)
        case Repeated(value, rows):
            return pa.repeat(_built([value], type_of([value], tuples))[0], rows)
        case Fields(fields, names) if names or tuples:
            arrays = [natural_array(field, tuples) for field in fields]
            return pa.StructArray.from_arrays(arrays, names or tuple_names(len(fields)))
    return None


def _number_array(array: Any) -> Any:
    if array.dtype.kind == "b":
        return arrow.from_numpy(array.view(np.uint8)).cast(pa.bool_())
    if array.dtype == "M8[D]":
        return arrow.from_numpy(array.astype(np.int32)).view(pa.date32())
    if array.dtype.kind == "M":
        return arrow.from_numpy(array.view(np.int64)).view(pa.timestamp("us"))
    return arrow.from_numpy(array)


def _typed_items(column: Column, tuples: bool) -> tuple[list[Any], Any]:
    items = column.to_list()
    with suppress(NotPlain):
        return items, type_of(items, tuples)
    items = [plain(item) for item in items]
    try:
        return items, type_of(items, tuples)
    except NotPlain as error:
        raise no_form_for(error.args[0]) from None


def _built(items: list[Any], kind: Any) -> Any:
    if kind == pa.uuid():
        items = [item.bytes if isinstance(item, UUID) else item for item in items]
    try:
        array = pa.array(items, kind)
    except _REFUSALS as error:
        raise Unfit(f"it does not fit {kind} ({error})") from None
    if isinstance(array, pa.ChunkedArray):
        raise Unfit("it takes more than 2 GiB")
    return array


def _same(item: Any, stored: Any) -> bool:
    if isinstance(item, dict) and isinstance(stored, dict):  # a struct, which may have more fields
        return item.keys() <= stored.keys() and all(_same(item.get(name), stored[name]) for name in stored)
    if isinstance(item, dict):  # a map
        item = list(item.items())
    if isinstance(item, list | tuple):
        stored = list(stored.values()) if isinstance(stored, dict) else stored
        return isinstance(stored, list | tuple) and len(item) == len(stored) and all(map(_same, item, stored))
    if isinstance(item, bool) != isinstance(stored, bool):
        return False
    return bool(item == stored or (item != item and stored != stored))
