"""Sorting and grouping more records than fit in memory: sorted runs on disk, merged a block at a time."""

import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from aiomr.records.blocks import Block
from aiomr.records.columns import Column, concat
from aiomr.records.groups import Groups, adjacent_groups, sorted_groups
from aiomr.records.key_columns import encode, ordinals
from aiomr.records.order import byte_order, key_order
from aiomr.runner.scratch import Scratch, Streamed, cost_bytes, slices
from aiomr.runner.state import Attempt

FAN_IN = 32
# Sorting holds the records twice, with encoded keys and indices; the next shuffle's buffer needs room too.
SHARE_OF_BUDGET = 1 / 6
MAX_LOAD_BYTES = 512 << 20  # keeps rows far below 2**31, and larger loads sort no faster

Run = deque[Callable[[], Block]]


class Sorter:
    def __init__(self, attempt: Attempt, reverse: bool = False, share: float = SHARE_OF_BUDGET) -> None:
        self._attempt, self._reverse = attempt, reverse
        self._load_bytes = min(int(attempt.work.budget_bytes * share), MAX_LOAD_BYTES)
        self.chunk_bytes = min(max(self._load_bytes // (2 * FAN_IN), 4 << 10), 1 << 20)
        self._held: list[Block] = []
        self._runs: list[Run] = []
        self.rows = 0

    def load(self, blocks: Iterable[Block]) -> "Sorter":
        held_bytes, scratch = 0, None
        for block in blocks:
            if held_bytes >= self._load_bytes:
                held_bytes, scratch = 0, scratch or Scratch(self._attempt)
                self._runs.append(self._spilled([self._sorted()], scratch))
            self._held.append(block)
            self.rows += len(block)
            held_bytes += cost_bytes(block)
        if scratch:
            self._runs.append(self._spilled([self._sorted()], scratch))
        return self

    def blocks(self) -> Iterator[Block]:
        """All the records in order, with ties as they were loaded."""
        while len(self._runs) > FAN_IN:
            scratch, runs = Scratch(self._attempt), self._runs
            batches = (runs[start : start + FAN_IN] for start in range(0, len(runs), FAN_IN))
            self._runs = [self._spilled(self._merged(batch), scratch) for batch in batches]
        if self._runs:
            yield from self._merged(self._runs)
        elif self._held:
            yield self._sorted()

    def groups(self) -> Iterator[Groups]:
        """In key order. A key with too many values comes alone, and they are `Streamed`."""
        if self._runs:
            yield from self._regrouped()
        elif self._held:
            yield sorted_groups(self._taken())

    def _taken(self) -> Block:
        held, self._held = self._held, []
        return Block.concat(held).typed()

    def _sorted(self) -> Block:
        block = self._taken()
        return block.take(key_order(block.keys, self._reverse))

    def _spilled(self, blocks: Iterable[Block], scratch: Scratch) -> Run:
        return deque(scratch.put(part) for block in blocks for part in slices(block, self.chunk_bytes))

    def _merged(self, runs: list[Run]) -> Iterator[Block]:
        heads = [_Head(run, self._reverse) for run in runs]
        while heads := [head for head in heads if head.refill()]:
            # Rows are safe to give up to the lowest key at the end of a head. Its ties in later runs wait.
            ends = [(head.last, number) for number, head in enumerate(heads) if head.has_more]
            bound, bounding = min(ends or [max((head.last, number) for number, head in enumerate(heads))])
            parts = [
                head.take_until(bound, inclusive=number <= bounding)
                for number, head in enumerate(heads)
                if (head.first, number) <= (bound, bounding)
            ]
            block = Block.concat([block for block, _ in parts])
            yield (
                block if len(parts) == 1 else block.take(byte_order(pa.concat_arrays([o for _, o in parts])))
            )

    def _regrouped(self) -> Iterator[Groups]:
        last: _OpenGroup | None = None
        for block in self.blocks():
            groups, start = adjacent_groups(block), 0
            if last and last.encoded == _encoded(groups.keys, 0):
                last.add(groups.slice(0, 1).values)
                start = 1
            if start < len(groups):
                if last:
                    yield last.closed()
                if start < len(groups) - 1:
                    yield groups.slice(start, len(groups) - 1)
                last = _OpenGroup(self._attempt, groups.slice(len(groups) - 1, len(groups)), self.chunk_bytes)
        if last:
            yield last.closed()


def _encoded(keys: Column, row: int) -> bytes:
    return encode(keys.slice(row, row + 1))[0].as_py()  # type: ignore[no-any-return]


class _Head:
    """The part of a run that is in memory."""

    def __init__(self, run: Run, reverse: bool) -> None:
        self._run, self._reverse = run, reverse
        self._block = Block.of([], [])
        self._ordinals: Any = None
        self._low_rows = 0
        self.first = self.last = b""

    @property
    def has_more(self) -> bool:
        return bool(self._run)

    def refill(self) -> bool:
        """Tops up before it is empty, so that each step of a merge takes many rows from every run."""
        if len(self._block) <= self._low_rows and self._run:
            chunk = self._run.popleft()()
            self._block, self._low_rows = Block.concat([self._block, chunk]), len(chunk) // 2
            self._ordinals = ordinals(self._block.keys, self._reverse)
            self.first, self.last = self._ordinal(0), self._ordinal(-1)
        return bool(self._block)

    def take_until(self, bound: bytes, inclusive: bool) -> tuple[Block, Any]:
        block, labels, rows = self._block, self._ordinals, len(self._block)
        stop = (bisect.bisect_right if inclusive else bisect.bisect_left)(
            range(rows), bound, key=self._ordinal
        )
        self._block, self._ordinals = block.slice(stop, rows), labels[stop:]
        self.first = self._ordinal(0) if stop < rows else b""
        return block.slice(0, stop), labels[:stop]

    def _ordinal(self, row: int) -> bytes:
        return self._ordinals[row].as_py()  # type: ignore[no-any-return]


class _OpenGroup:
    """The last key of a sorted block, whose values may go on in the next."""

    def __init__(self, attempt: Attempt, group: Groups, chunk_bytes: int) -> None:
        self._attempt, self._key, self._chunk_bytes = attempt, group.keys, chunk_bytes
        self.encoded = _encoded(group.keys, 0)
        self._held = [group.values]
        self._streamed = Streamed()
        self._scratch: Scratch | None = None

    def add(self, values: Column) -> None:
        self._held.append(values)
        if self._scratch or sum(held.size_bytes() + len(held) for held in self._held) > 2 * self._chunk_bytes:
            self._scratch = self._scratch or Scratch(self._attempt)
            while self._held:
                self._streamed.spill(self._scratch, self._held.pop(0), self._chunk_bytes)

    def closed(self) -> Groups:
        values = self._streamed if self._scratch else concat(self._held)
        return Groups(self._key, np.array([0, len(values)]), values)
