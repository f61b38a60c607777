"""Handing groups to a reducer, as Python objects, a cache-sized chunk at a time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from aiomr.records.blocks import Block
from aiomr.records.columns import Objects
from aiomr.records.groups import Groups
from aiomr.records.keys import in_order, sortable
from aiomr.runner.faults import shown
from aiomr.runner.merge import Sorter
from aiomr.runner.scratch import Scratch, Streamed, Values
from aiomr.runner.state import Attempt
from aiomr.runner.units import Units

CHUNK_ROWS = 8192
HOT_KEYS = 3
OBJECT_BYTES = 100  # about what a value grows by when it leaves its column


def units_of(attempt: Attempt, groups: Groups) -> Iterator[tuple[Units, int]]:
    """Keys with their values, and how many values those are."""
    budget_bytes = attempt.work.budget_bytes
    for chunk in groups.chunks(CHUNK_ROWS):
        values, rows = chunk.values, len(chunk.values)
        would_grow = len(chunk) == 1 and not isinstance(values, Streamed | Objects)
        if would_grow and values.size_bytes() + OBJECT_BYTES * rows > budget_bytes // 4:
            values = Streamed()
            values.spill(Scratch(attempt), chunk.values, min(budget_bytes // 100, 1 << 20))
        if isinstance(values, Streamed):
            yield Units(chunk.keys.to_list(), [Values(values)]), rows
        else:
            objects = tuple(values.to_list())
            yield (
                Units(chunk.keys.to_list(), [objects[a:b] for a, b in pairwise(chunk.bounds.tolist())]),
                rows,
            )


def noting_hot_keys(attempt: Attempt, stream: Iterable[Groups]) -> Iterator[Groups]:
    for groups in stream:
        sizes = groups.sizes()
        rows = (
            np.argpartition(sizes, -HOT_KEYS)[-HOT_KEYS:] if len(sizes) > HOT_KEYS else np.arange(len(sizes))
        )
        named = zip(
            (shown(key, 100) for key in groups.keys.take(rows).to_list()), sizes[rows].tolist(), strict=True
        )
        attempt.hot_keys = heapq.nlargest(HOT_KEYS, [*attempt.hot_keys, *named], key=lambda hot: hot[1])
        yield groups


def with_sorted_values(
    attempt: Attempt, reducer: Callable[..., Any], by: Callable[[Any], Any] | None
) -> Callable[..., Any]:
    def sorting(key: Any, values: Sequence[Any]) -> Any:
        if isinstance(values, Values):
            return reducer(key, _sorted_on_disk(attempt, values, by))
        return reducer(key, tuple(in_order(values, by)))

    return sorting


def _sorted_on_disk(attempt: Attempt, values: Values, by: Callable[[Any], Any] | None) -> Values:
    def keyed() -> Iterator[Block]:
        for chunk in values.column.chunks():
            items = chunk.to_list()
            yield Block(Objects([sortable(by(item) if by else item) for item in items]).typed(), chunk)

    sorter = Sorter(attempt, share=1 / 10).load(keyed())
    result, scratch = Streamed(), Scratch(attempt)
    for block in sorter.blocks():
        result.spill(scratch, block.values, sorter.chunk_bytes)
    return Values(result)
