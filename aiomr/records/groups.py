"""Gathering the values of equal keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from aiomr.records import arrow, key_columns
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Indices, Numbers, Repeated, Strings
from aiomr.records.order import code_order, key_order

SAMPLE_ROWS = 1 << 15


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
    # Codes are given in order of appearance, so a key's first row is where their maximum rises.
    return keys.take(np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=np.int32(-1)))), codes


def may_repeat(keys: Column, times: float) -> bool:
    """Whether keys have about that many rows each. Few rows are taken to.

    It judges by a sample, as the birthday problem does: n rows over d keys repeat about n² / 2d times.
    """
    if len(keys) <= SAMPLE_ROWS:
        return True
    rows = min(SAMPLE_ROWS, len(keys) // 8)
    sample = keys.take(np.sort(np.arange(rows) * 2654435761 % len(keys)))
    repeats = rows - len(distinct(sample)[0])
    return 2 * repeats * len(keys) >= rows**2 * min(times - 1, 4)


def _gather(keys: Column, codes: Indices, values: Column) -> Groups:
    """Group `values` by what `distinct` returned."""
    bounds = np.zeros(len(keys) + 1, np.int64)
    np.cumsum(np.bincount(codes, minlength=len(keys)), out=bounds[1:])
    return Groups(keys, bounds, values if isinstance(values, Repeated) else values.take(code_order(codes)))


def unsorted_groups(block: Block) -> Groups:
    return sorted_groups(block) if _is_narrow(block.keys) else _gather(*distinct(block.keys), block.values)


def sorted_groups(block: Block) -> Groups:
    """Hashing first leaves only the distinct keys to sort, which pays if they are far fewer than the rows."""
    if _is_narrow(block.keys) or not may_repeat(block.keys, 2):
        return adjacent_groups(block.take(key_order(block.keys)))
    keys, codes = distinct(block.keys)
    order = key_order(keys)
    ranks = np.empty(len(keys), np.int32)
    ranks[order] = np.arange(len(keys), dtype=np.int32)
    return _gather(keys.take(order), ranks.take(codes), block.values)


def adjacent_groups(block: Block) -> Groups:
    """The groups of a block that is already sorted."""
    comparable = _comparable(block.keys)
    differs = pc.indices_nonzero(pc.not_equal(comparable[1:], comparable[:-1]))
    bounds = np.concatenate([[0], arrow.to_numpy(differs, np.int64) + 1, [len(block)]])
    return Groups(block.keys.take(bounds[:-1]), bounds, block.values)


def _is_narrow(keys: Column) -> bool:
    """Integers in a small range sort faster than they hash."""
    if not isinstance(keys, Numbers) or keys.array.dtype.kind != "i":
        return False
    return int(keys.array.max()) - int(keys.array.min()) < 2**31


def _comparable(keys: Column) -> Any:
    """An Arrow array that is equal exactly where this column's keys are."""
    match keys:
        case Strings(array):
            return array
        case Numbers(array) if array.dtype.kind == "f":
            return arrow.from_numpy(np.where(np.isnan(array), np.nan, array + 0.0).view(np.int64))
        case Numbers(array):
            return arrow.from_numpy(array.astype(np.int64, copy=False))
        case Fields(fields, None) if len(keys) ** len(fields) < 2**63:
            # Numbering each field's keys is quicker than building encodings to hash.
            numbers = np.zeros(len(keys), np.int64)
            for field in fields:
                unique, codes = distinct(field)
                numbers *= len(unique)
                numbers += codes
            return arrow.from_numpy(numbers)
    return key_columns.encode(keys)
