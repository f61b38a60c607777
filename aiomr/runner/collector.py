"""Collecting pairs into blocks: the innermost loop of every job."""

import math
from itertools import islice
from typing import Any

from aiomr.records import keys
from aiomr.records.blocks import Block
from aiomr.records.capture import IMMUTABLE, capture
from aiomr.runner.shapes import FULL, Loop, Shape, Side, column_of, loop_for
from aiomr.runner.streams import Pairs, as_pair

# Blocks start small, in case records are huge, and grow to what stays in the processor's cache.
FIRST_ROWS = 8
MAX_ROWS = 16384
BLOCK_BYTES = 1 << 20


def checked_key(key: Any) -> Any:
    if type(key) not in IMMUTABLE and not (type(key) is tuple and IMMUTABLE.issuperset(map(type, key))):
        keys.encode(key)
    return key


class Collector:
    """Holds pairs by their parts, in the narrowest shape that has fitted all so far."""

    def __init__(self, for_shuffle: bool, careful: bool) -> None:
        self.room = FIRST_ROWS
        # A key that is valid cannot change, and the shuffle finds invalid ones, though not their record.
        keys = Side(checked_key, dicts=False, trusted=not careful) if for_shuffle else Side(capture)
        self._sides = keys, Side(capture, constants=True)
        self._shapes: list[Shape] = []
        self._loop: Loop = _no_shape_yet
        self._hold([[]])

    def fill(self, pairs: Pairs, rows: int) -> bool:
        """Take up to `rows` pairs, and say whether there may be more."""
        wanted, pairs = len(self.rows) + rows, islice(pairs, rows)
        while (stop := self._loop(pairs, self._lists, 2 * BLOCK_BYTES)) is not None:
            if stop is FULL:
                return True
            self._widen(as_pair(stop))
        return len(self.rows) == wanted

    def extend(self, pairs: Pairs) -> None:
        """Take them all."""
        while self.fill(pairs, MAX_ROWS):
            pass

    def discard_from(self, row: int) -> None:
        for items in self._lists:
            del items[row:]

    def size_bytes(self) -> int:
        return self._block(self._lists).size_bytes()

    def flush(self, rows: int | None = None) -> Block:
        """Hand over all, or the first `rows`. There must be at least one."""
        rows = rows or len(self.rows)
        rest = [items[rows:] for items in self._lists]
        self.discard_from(rows)
        block = self._block(self._lists)
        self._hold(rest)
        self.room = max(1, min(MAX_ROWS, self.room * 8, BLOCK_BYTES * rows // block.size_bytes()))
        return block

    def _hold(self, lists: list[list[Any]]) -> None:
        self._lists = lists
        self.rows = lists[0]  # as long as there are pairs

    def _block(self, lists: list[list[Any]]) -> Block:
        parts = iter(lists)
        return Block(*(column_of(shape, parts, len(lists[0])) for shape in self._shapes))

    def _widen(self, pair: tuple[Any, Any]) -> None:
        held = self._block(self._lists).pairs() if self.rows else []
        shapes = [side.shape_of(item) for side, item in zip(self._sides, pair, strict=True)]
        self._shapes = list(map(Side.widened, self._sides, self._shapes, shapes)) or shapes
        self._loop, count = loop_for(*self._shapes)
        self._hold([[] for _ in range(count)])
        misfit = self._loop(iter([*held, pair]), self._lists, math.inf)
        assert misfit is None


def _no_shape_yet(pairs: Pairs, lists: list[list[Any]], left_bytes: float) -> Any:
    return next(map(as_pair, pairs), None)
