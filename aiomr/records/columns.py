"""Columns: many keys or many values, held so that they can be moved without touching each one.

A typed column holds one exact type, checked and never inferred, so `to_list` gives back what went in.
Anything else stays a list of Python objects.
"""

import functools
import marshal
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain, pairwise
from operator import attrgetter, countOf, itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aiomr.records import arrow
from aiomr.records.pickling import held_bytes

Indices = NDArray[np.integer[Any]]

# Below this many rows, a list is cheaper to make and to send than any typed column.
MIN_TYPED_ROWS = 48
MAX_FIELDS = 64
MAX_DEPTH = 4

# Steps of the golden ratio: an even stride could miss every large value where large and small ones alternate.
_SAMPLED = sorted(step * 0.6180339887 % 1 for step in range(64))


class Column(ABC):
    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def to_list(self) -> list[Any]:
        """The Python objects. The caller must not change the list."""

    @abstractmethod
    def take(self, indices: Indices) -> "Column": ...

    @abstractmethod
    def slice(self, start: int, stop: int) -> "Column":
        """Rows `start` to `stop`, where 0 <= start <= stop <= len."""

    @abstractmethod
    def size_bytes(self) -> int:
        """About how much memory it holds."""

    @abstractmethod
    def layout(self) -> object:
        """Equal for columns that `join` can put end to end."""

    @abstractmethod
    def join(self, columns: Sequence[Self]) -> "Column":
        """`columns`, all of this one's layout, end to end."""

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> "Column":
        """The same rows in a typed column, if one can hold them exactly."""
        return self


@dataclass(slots=True, eq=False)
class Objects(Column):
    """Python objects. `kind` is the exact type of all of them, where the maker knows it."""

    items: list[Any]
    kind: type | None = None

    def __len__(self) -> int:
        return len(self.items)

    def to_list(self) -> list[Any]:
        return self.items

    def take(self, indices: Indices) -> Column:
        items = self.items
        return Objects([items[i] for i in indices.tolist()], self.kind)

    def slice(self, start: int, stop: int) -> Column:
        return Objects(self.items[start:stop], self.kind)

    def size_bytes(self) -> int:
        items, rows = self.items, len(self.items)
        sample = items if rows <= len(_SAMPLED) else [items[int(place * rows)] for place in _SAMPLED]
        return sum(map(held_bytes, sample)) * rows // max(len(sample), 1)

    def layout(self) -> object:
        return Objects

    def join(self, columns: Sequence[Self]) -> Column:
        kind = self.kind if all(column.kind is self.kind for column in columns) else None
        return Objects(list(chain.from_iterable(column.to_list() for column in columns)), kind)

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> Column:
        return _typed(self.items, self.kind, 0) if len(self.items) >= max(min_rows, 1) else self


@dataclass(slots=True, eq=False)
class Repeated(Column):
    """One immutable value in every row: a file's path, None, the 1 of a count."""

    value: bool | int | str | None
    rows: int

    def __len__(self) -> int:
        return self.rows

    def to_list(self) -> list[Any]:
        return [self.value] * self.rows

    def take(self, indices: Indices) -> Column:
        return Repeated(self.value, len(indices))

    def slice(self, start: int, stop: int) -> Column:
        return Repeated(self.value, stop - start)

    def size_bytes(self) -> int:
        # As if spread, which writers do: a long constant must not make for a block of gigabytes.
        return self.rows * (len(self.value) + 1 if isinstance(self.value, str) else 1)

    def layout(self) -> object:
        return Repeated, type(self.value), self.value

    def join(self, columns: Sequence[Self]) -> Column:
        return Repeated(self.value, sum(column.rows for column in columns))

    def spread(self) -> Column:
        """The same rows, each stored."""
        single = _scalars([self.value], type(self.value)) or Objects([self.value])
        return single.take(np.zeros(self.rows, np.intp))


@dataclass(slots=True, eq=False)
class Numbers(Column):
    """int (int64), float (float64), bool, date (datetime64[D]) or naive datetime (datetime64[us])."""

    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    def to_list(self) -> list[Any]:
        return self.array.tolist()  # type: ignore[no-any-return]

    def take(self, indices: Indices) -> Column:
        return Numbers(self.array.take(indices))

    def slice(self, start: int, stop: int) -> Column:
        return Numbers(self.array[start:stop])

    def size_bytes(self) -> int:
        return self.array.nbytes

    def layout(self) -> object:
        return self.array.dtype.str

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> Column:
        array = self.array
        if array.dtype.kind == "i" and len(array) >= MIN_TYPED_ROWS and array[0] == array[-1]:
            return Repeated(int(array[0]), len(array)) if array.min() == array.max() else self
        return self

    def join(self, columns: Sequence[Self]) -> Column:
        return Numbers(np.concatenate([column.array for column in columns]))


@dataclass(slots=True, eq=False)
class Strings(Column):
    """str or bytes, as an Arrow `large_string` or `large_binary` array with no nulls."""

    array: Any

    def __len__(self) -> int:
        return len(self.array)

    @property
    def is_text(self) -> bool:
        return bool(self.array.type == arrow.TEXT)

    def to_list(self) -> list[Any]:
        return self.array.to_pylist()  # type: ignore[no-any-return]

    def take(self, indices: Indices) -> Column:
        return Strings(pc.take(self.array, arrow.from_numpy(indices), boundscheck=False))

    def slice(self, start: int, stop: int) -> Column:
        return Strings(self.array.slice(start, stop - start))

    def size_bytes(self) -> int:
        offsets = arrow.offsets(self.array)
        return int(offsets[-1] - offsets[0]) + offsets.nbytes

    def layout(self) -> object:
        return Strings, self.is_text

    def join(self, columns: Sequence[Self]) -> Column:
        return Strings(pa.concat_arrays([column.array for column in columns]))


@dataclass(slots=True, eq=False)
class Fields(Column):
    """Tuples of one length or, with `names`, dicts with the same keys in the same order. Never empty ones."""

    fields: list[Column]
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.fields[0])

    def to_list(self) -> list[Any]:
        lists = [field.to_list() for field in self.fields]
        if self.names is None:
            return list(zip(*lists, strict=True))
        return _dict_maker(len(lists))(self.names, lists)

    def take(self, indices: Indices) -> Column:
        return Fields([field.take(indices) for field in self.fields], self.names)

    def slice(self, start: int, stop: int) -> Column:
        return Fields([field.slice(start, stop) for field in self.fields], self.names)

    def size_bytes(self) -> int:
        return sum(field.size_bytes() for field in self.fields)

    def layout(self) -> object:
        return Fields, len(self.fields), self.names

    def join(self, columns: Sequence[Self]) -> Column:
        by_field = zip(*(column.fields for column in columns), strict=True)
        return Fields([concat(parts) for parts in by_field], self.names)

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> Column:
        return Fields([field.typed(min_rows) for field in self.fields], self.names)


@dataclass(slots=True, eq=False)
class Lists(Column):
    """Lists of numbers or of strings. Row i holds `items` from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Indices  # from 0
    items: Column

    @staticmethod
    def of(lengths: Indices, items: Column) -> "Lists":
        return Lists(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), items)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def to_list(self) -> list[Any]:
        items = self.items.to_list()
        return [items[start:stop] for start, stop in pairwise(self.bounds.tolist())]

    def take(self, indices: Indices) -> Column:
        starts, lengths = self.bounds[indices], np.diff(self.bounds)[indices]
        rows = np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        return Lists.of(lengths, self.items.take(rows))

    def slice(self, start: int, stop: int) -> Column:
        bounds = self.bounds[start : stop + 1]
        return Lists(bounds - bounds[0], self.items.slice(int(bounds[0]), int(bounds[-1])))

    def size_bytes(self) -> int:
        return self.bounds.nbytes + self.items.size_bytes()

    def layout(self) -> object:
        return Lists

    def join(self, columns: Sequence[Self]) -> Column:
        lengths = np.concatenate([np.diff(column.bounds) for column in columns])
        return Lists.of(lengths, concat([column.items for column in columns]))


@functools.cache
def _dict_maker(width: int) -> Callable[[Sequence[str], list[list[Any]]], list[Any]]:
    """A dict display of that width, which is three times as fast as dict(zip(names, row))."""
    names, values = (", ".join(f"{letter}{i}" for i in range(width)) for letter in "nv")
    display = ", ".join(f"n{i}: v{i}" for i in range(width))
    source = f"lambda names, lists: [{{{display}}} for {names}, in [names] for {values}, in zip(*lists)]"
    return eval(source)  # type: ignore[no-any-return]


def concat(columns: Sequence[Column]) -> Column:
    """The rows of all, in a typed column if they agree on one."""
    columns = [column for column in columns if len(column)]
    if len(columns) < 2:
        return columns[0] if columns else Objects([])
    if len({column.layout() for column in columns}) > 1:
        columns = [column.typed(1) for column in columns]
    if len({column.layout() for column in columns}) > 1:
        columns = [column.spread() if isinstance(column, Repeated) else column for column in columns]
    if len({column.layout() for column in columns}) > 1:
        columns = [Objects(column.to_list()) for column in columns]
    return columns[0].join(columns)


def _typed(items: list[Any], kind: type | None, depth: int) -> Column:
    if kind is None:
        kind = type(items[0])
        if countOf(map(type, items), kind) != len(items):
            return Objects(items)
    first = items[0]
    if kind in (int, bool, str, type(None)) and first == items[-1] and items.count(first) == len(items):
        return Repeated(first, len(items))
    if kind in (tuple, dict) and 0 < len(first) <= MAX_FIELDS and depth < MAX_DEPTH:
        return _fields(items, depth) or Objects(items, kind)
    return (_lists(items) if kind is list else _scalars(items, kind)) or Objects(items, kind)


def _lists(lists: list[list[Any]]) -> Column | None:
    items = list(chain.from_iterable(lists))
    if not items or isinstance(column := _typed(items, None, MAX_DEPTH), Objects):
        return None
    return Lists.of(np.fromiter(map(len, lists), np.int64, len(lists)), column)


def _fields(items: list[Any], depth: int) -> Column | None:
    width = len(items[0])
    if countOf(map(len, items), width) != len(items):
        return None
    names = None
    if type(items[0]) is dict:
        names = tuple(items[0])
        all_names = list(chain.from_iterable(items))
        if countOf(map(type, all_names), str) != len(all_names) or all_names != [*names] * len(items):
            return None
    by_field = (list(map(itemgetter(field), items)) for field in names or range(width))
    return Fields([_typed(values, None, depth + 1) for values in by_field], names)


def _scalars(items: list[Any], kind: type) -> Column | None:
    try:
        if kind is str:
            return Strings(arrow.from_texts(items))
        if kind is bytes:
            return Strings(pa.array(items, arrow.BINARY))
        if kind is int:
            return Numbers(_integers(items))
        if kind is float or kind is bool:
            return Numbers(np.fromiter(items, kind, len(items)))
        if kind is date:
            return Numbers(arrow.to_numpy(pa.array(items, pa.date32()), np.int32).astype("M8[D]"))
        if kind is datetime and countOf(map(attrgetter("tzinfo", "fold"), items), (None, 0)) == len(items):
            return Numbers(arrow.to_numpy(pa.array(items, pa.timestamp("us")), "M8[us]"))
    except (OverflowError, UnicodeEncodeError):  # beyond 64 bits; a lone surrogate
        pass
    return None


def _integers(items: list[int]) -> NDArray[np.int64]:
    # marshal's version 2 writes a small int as a tag and four bytes, several times faster than NumPy
    # converts it, and any other int as more.
    packed = marshal.dumps(items, 2)
    if len(packed) == 5 + 5 * len(items):
        return np.ndarray(len(items), "<i4", packed, 6, 5).astype(np.int64)
    return np.fromiter(items, np.int64, len(items))
