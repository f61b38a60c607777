"""Any Arrow array as a column, so that it goes from one batch or file to the next untouched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aiomr.protocol.errors import UsageError
from aiomr.records import arrow
from aiomr.records.columns import MIN_TYPED_ROWS, Column, Fields, Indices, Numbers, Objects, Repeated, Strings

_FIRST_TIME, _LAST_TIME = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


@dataclass(slots=True, eq=False)
class ArrowColumn(Column):
    array: Any
    tuples: bool = False  # whether structs with the fields of `tuple_names` stand for tuples

    def __len__(self) -> int:
        return len(self.array)

    def to_list(self) -> list[Any]:
        return self.typed(1).to_list()

    def take(self, indices: Indices) -> Column:
        return ArrowColumn(pc.take(self.array, arrow.from_numpy(indices)), self.tuples)

    def slice(self, start: int, stop: int) -> Column:
        return ArrowColumn(self.array.slice(start, stop - start), self.tuples)

    def size_bytes(self) -> int:
        return int(self.array.nbytes)

    def layout(self) -> object:
        return ArrowColumn, self.array.type, self.tuples

    def join(self, columns: Sequence[Self]) -> Column:
        return ArrowColumn(pa.concat_arrays([column.array for column in columns]), self.tuples)

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> Column:
        array = self.array
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if array.null_count == len(array):
            return Repeated(None, len(array))
        if not array.null_count and (column := self._without_nulls(array)) is not None:
            return column
        items = _objects(array)
        return Objects(
            [_with_tuples(item) for item in items] if self.tuples and "_1" in str(array.type) else items
        )

    def _without_nulls(self, array: Any) -> Column | None:
        kind = array.type
        if is_text(kind) or is_bytes(kind):
            return Strings(array.cast(arrow.TEXT if is_text(kind) else arrow.BINARY))
        if pa.types.is_floating(kind):
            return Numbers(arrow.to_numpy(array.cast(pa.float64()), np.float64))
        if pa.types.is_boolean(kind):
            return Numbers(arrow.to_numpy(array.cast(pa.uint8()), np.bool_))
        if pa.types.is_struct(kind) and 0 < len(set(kind.names)) == kind.num_fields:
            names = tuple(kind.names)
            fields = [ArrowColumn(field, self.tuples).typed() for field in array.flatten()]
            return Fields(fields, None if self.tuples and names == tuple_names(len(names)) else names)
        try:
            if pa.types.is_integer(kind):
                return Numbers(arrow.to_numpy(array.cast(pa.int64()), np.int64))
            if pa.types.is_date32(kind):
                return _times(arrow.to_numpy(array, np.int32).astype("M8[D]"))
            if pa.types.is_timestamp(kind) and kind.tz is None:
                return _times(arrow.to_numpy(array.cast(pa.timestamp("us")), "M8[us]"))
        except pa.ArrowInvalid:  # beyond 63 bits, or finer than a microsecond
            pass
        return None


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), arrow.TEXT, pa.string_view())


def is_bytes(kind: Any) -> bool:
    return kind in (pa.binary(), arrow.BINARY, pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def tuple_names(width: int) -> tuple[str, ...]:
    return tuple(f"_{number}" for number in range(1, width + 1))


def _times(array: Any) -> Column | None:
    """NumPy would turn a year that Python lacks into an int."""
    return Numbers(array) if array.min() >= _FIRST_TIME and array.max() <= _LAST_TIME else None


def _objects(array: Any) -> list[Any]:
    try:
        if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
            return _nanosecond_times(array)
        return array.to_pylist()  # type: ignore[no-any-return]
    except (ValueError, OverflowError) as error:
        raise UsageError(
            f"Python cannot hold a value of the Arrow type {array.type} ({error}); "
            "cast that column in map_batches, or leave it out"
        ) from None


def _nanosecond_times(array: Any) -> list[Any]:
    """The same whether or not pandas is loaded, which `to_pylist` is not."""
    times = array.cast(pa.timestamp("us", array.type.tz), safe=False).to_pylist()
    counts = array.view(pa.int64()).to_pylist()
    return [
        np.datetime64(ns, "ns") if ns and ns % 1000 else time for time, ns in zip(times, counts, strict=True)
    ]


def _with_tuples(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_tuples(item) for item in value]
    if not isinstance(value, dict) or not value:
        return value
    value = {name: _with_tuples(item) for name, item in value.items()}
    return tuple(value.values()) if tuple(value) == tuple_names(len(value)) else value
