"""Pairing the left and right values of each key.

Values arrive as (side, value), with a key's left ones first, because input order is kept.
"""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from aiomr.records.blocks import Block
from aiomr.records.capture import IMMUTABLE, capture
from aiomr.records.columns import Column, Fields, Indices, Objects, Repeated, concat
from aiomr.records.groups import Groups
from aiomr.records.instances import Instances
from aiomr.runner.collector import BLOCK_BYTES, MAX_ROWS
from aiomr.runner.faults import shown
from aiomr.runner.scratch import Streamed
from aiomr.runner.state import Attempt


def tagged(block: Block, is_left: bool) -> Block:
    return Block(block.keys, Fields([Repeated(is_left, len(block)), block.values]))


def joined(attempt: Attempt, stream: Iterable[Groups], how: str) -> Iterator[tuple[int, Iterator[Block]]]:
    """For each of `stream`, its number of values and its pairings."""
    seen: dict[str, Any] = attempt.receipt.setdefault("join", {})
    for groups in stream:
        parts = (
            _streamed_parts(groups.keys, groups.values) if isinstance(groups.values, Streamed) else [groups]
        )
        yield len(groups.values), (block for part in parts for block in _pairings(part, how, seen))


def unmatched_warning(receipts: list[bytes]) -> list[str]:
    seen: dict[str, Any] = {}
    for receipt in reversed(receipts):
        seen |= pickle.loads(receipt).get("join", {}) if receipt else {}
    if seen.keys() != {"left", "right"}:
        return []
    return [
        "the two sides of a join have no key in common: "
        f"the left has {seen['left']}, the right {seen['right']}"
    ]


def _sides(values: Column) -> tuple[Any, Column]:
    fields = values.typed(1)
    assert isinstance(fields, Fields)
    sides = fields.fields[0]
    is_left = np.full(len(sides), sides.value) if isinstance(sides, Repeated) else sides.array  # type: ignore[attr-defined]
    return is_left, fields.fields[1]


def _pairings(groups: Groups, how: str, seen: dict[str, Any]) -> Iterator[Block]:
    is_left, values = _sides(groups.values)
    starts = groups.bounds[:-1]
    lefts = np.add.reduceat(is_left, starts, dtype=np.int64)
    rights = groups.sizes() - lefts
    for name, present in ("both", lefts * rights), ("left", lefts), ("right", rights):
        if name not in seen and present.any():
            seen[name] = shown(groups.keys.take(np.flatnonzero(present)[:1]).to_list()[0], 100)
    # A missing side that is kept counts as one None.
    heights = np.maximum(lefts, how in ("right", "outer"))
    widths = np.maximum(rights, how in ("left", "outer"))
    ends = np.cumsum(heights * widths)
    step = max(1, min(MAX_ROWS, 4 * BLOCK_BYTES * len(values) // values.size_bytes()))
    for first in range(0, int(ends[-1]), step):
        rows = np.arange(first, min(first + step, int(ends[-1])))
        group = np.searchsorted(ends, rows, "right")
        down, across = np.divmod(rows - ends[group] + heights[group] * widths[group], widths[group])
        left = _picked(values, starts[group] + down, lefts[group] > 0, widths[group] > 1)
        right = _picked(values, starts[group] + lefts[group] + across, rights[group] > 0, heights[group] > 1)
        yield Block(groups.keys.take(group), Fields([left, right]))


def _picked(values: Column, rows: Indices, present: Any, reused: Any) -> Column:
    picked = values.take(np.where(present, rows, 0))
    if reused.any() and _holds_objects(picked):  # the next step may change one pairing's value
        picked = Objects(list(map(capture, picked.to_list())))
    if present.all():
        return picked
    return Objects(
        [item if found else None for item, found in zip(picked.to_list(), present.tolist(), strict=True)]
    )


def _holds_objects(column: Column) -> bool:
    if isinstance(column, Fields | Instances):
        return any(map(_holds_objects, column.fields))
    return isinstance(column, Objects) and not IMMUTABLE.issuperset(map(type, column.items))


def _streamed_parts(key: Column, values: Streamed) -> Iterator[Groups]:
    """One key's values as smaller groups whose pairings, in turn, are its own."""
    lefts: list[tuple[int, int, int]] = []  # chunk, start, stop
    rights: list[tuple[int, int, int]] = []
    for number, chunk in enumerate(values.chunks()):
        edge = int(_sides(chunk)[0].sum())
        lefts += [(number, 0, edge)] if edge else []
        rights += [(number, edge, len(chunk))] if edge < len(chunk) else []

    def load(number: int, start: int, stop: int) -> Column:
        return values.chunk(number).slice(start, stop)

    def group(*columns: Column) -> Groups:
        return Groups(key, np.array([0, sum(map(len, columns))]), concat(columns))

    if not lefts or not rights:
        yield from map(group, values.chunks())
    elif len(rights) <= 2:
        yield from (group(load(*left), *(load(*right) for right in rights)) for left in lefts)
    else:
        for number, start, stop in lefts:
            for row in range(start, stop):
                yield from (group(load(number, row, row + 1), load(*right)) for right in rights)
