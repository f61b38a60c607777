"""Gathering the values of equal keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from aiomr.records import arrow, key_columns
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Indices, Numbers, Repeated, Strings
from aiomr.records.order import code_order, key_order


@dataclass(slots=True, eq=False)
class Groups:
    """Distinct keys. The values of key i are rows `bounds[i]` to `bounds[i + 1]`, in input order."""

    keys: Column
    bounds: Indices
    values: Column

    def __len__(self) -> int:
        return len(self.keys)

    def sizes(self) -> Indices:
        return np.diff(self.bounds)

    def slice(self, start: int, stop: int) -> "Groups":
        bounds = self.bounds[start : stop + 1]
        values = self.values.slice(int(bounds[0]), int(bounds[-1]))
        return Groups(self.keys.slice(start, stop), bounds - bounds[0], values)

    def chunks(self, rows: int) -> Iterator["Groups"]:
        """Slices of at most `rows` values, or of one key."""
        start = 0
        while start < len(self):
            stop = max(start + 1, int(np.searchsorted(self.bounds, self.bounds[start] + rows, "right")) - 1)
            yield self.slice(start, stop)
            start = stop


def distinct(keys: Column) -> tuple[Column, Indices]:
    """The first of each set of equal keys, in order of appearance; and each row's place among those."""
    if isinstance(keys, Repeated):
        return keys.slice(0, min(len(keys), 1)), np.zeros(len(keys), np.int32)
    encoded = pc.dictionary_encode(_comparable(keys))
    codes = arrow.to_numpy(encoded.indices, np.int32)
    if isinstance(keys, Strings):
        return Strings(encoded.dictionary), codes
    first_rows = np.searchsorted(
        np.maximum.accumulate(codes), np.arange(len(encoded.dictionary), dtype=np.int32)
    )
    return keys.take(first_rows), codes


def gather(keys: Column, codes: Indices, values: Column) -> Groups:
    """Group `values` by what `distinct` returned."""
    bounds = np.zeros(len(keys) + 1, np.int64)
    np.cumsum(np.bincount(codes, minlength=len(keys)), out=bounds[1:])
    return Groups(keys, bounds, values if isinstance(values, Repeated) else values.take(code_order(codes)))


def sorted_groups(block: Block) -> Groups:
    keys, codes = distinct(block.keys)
    order = key_order(keys)
    ranks = np.empty(len(keys), np.int32)
    ranks[order] = np.arange(len(keys), dtype=np.int32)
    return gather(keys.take(order), ranks.take(codes), block.values)


def adjacent_groups(block: Block) -> Groups:
    """The groups of a block that is already sorted."""
    comparable = _comparable(block.keys)
    differs = pc.indices_nonzero(pc.not_equal(comparable[1:], comparable[:-1]))
    bounds = np.concatenate([[0], arrow.to_numpy(differs, np.int64) + 1, [len(block)]])
    return Groups(block.keys.take(bounds[:-1]), bounds, block.values)


def _comparable(keys: Column) -> Any:
    """An Arrow array that is equal exactly where this column's keys are."""
    if isinstance(keys, Strings):
        return keys.array
    if isinstance(keys, Numbers) and keys.array.dtype.kind != "f":
        return arrow.from_numpy(keys.array.astype(np.int64, copy=False))
    return key_columns.encode(keys)
