"""Lines as records for the shuffle, and back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aiomr.api.streaming.key_fields import KeyFields, whole_key_hashes
from aiomr.api.streaming.lines import Cut
from aiomr.formats.cells import joined
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Indices, Numbers, Repeated, Strings
from aiomr.runner.scratch import slices

LOAD_BYTES = 32 << 20
_STEP_BYTES = 512 << 10  # stays in the processor's cache
_MOSTLY_DISTINCT = 0.9


@dataclass(frozen=True, slots=True)
class Ordering:
    """With no comparator, a record is ((key, tail), copies): equal lines cross the shuffle once, and a key's
    lines are in the order that `sort` gives them. With one, it is (sort key, (key, tail)), and ties keep
    their order.
    """

    comparator: KeyFields | None
    partitioner: KeyFields | None
    partitions: int

    def records(self, stream: Iterable[Any], cut: Cut) -> Iterator[Block]:
        """A block for each load of lines."""
        counting = not self.comparator
        for load in _loads(stream):
            if not counting:
                yield Block.concat([self._block(lines, Repeated(1, len(lines)), cut) for lines in load])
                continue
            lines, copies = pc.value_counts(pa.chunked_array(load, arrow.BINARY)).flatten()
            counting = len(lines) < _MOSTLY_DISTINCT * sum(map(len, load))
            load.clear()
            yield self._block(lines, Numbers(arrow.to_numpy(copies, np.int64)), cut)

    def _block(self, lines: Any, copies: Column, cut: Cut) -> Block:
        keys, tails = cut.apart(lines)
        parts = Fields([Strings(keys), Strings(tails)])
        return Block(self.comparator.sort_keys(keys), parts) if self.comparator else Block(parts, copies)

    def _keys_and_tails(self, block: Block) -> list[Any]:
        parts: Any = block.values if self.comparator else block.keys
        return [field.array for field in parts.fields]

    def partitions_of(self, block: Block) -> Indices:
        """Each key goes to the reducer that Hadoop would pick."""
        if self.partitions == 1:
            return np.zeros(len(block), np.uint8)
        hashed = self.partitioner.hashes if self.partitioner else whole_key_hashes
        hashes = [hashed(self._keys_and_tails(part)[0]) for part in slices(block, _STEP_BYTES)]
        return (np.concatenate(hashes) & 0x7FFFFFFF) % self.partitions

    def lines(self, blocks: Iterable[Block]) -> Iterator[Any]:
        for block in blocks:
            for part in slices(block, _STEP_BYTES):
                lines = joined([*self._keys_and_tails(part), b"\n"])
                if isinstance(part.values, Numbers):
                    yield from _copied(lines, part.values.array)
                else:
                    yield lines


def _loads(stream: Iterable[Any]) -> Iterator[list[Any]]:
    load: list[Any] = []
    size_bytes = 0
    for lines in stream:
        load.append(lines)
        size_bytes += Strings(lines).size_bytes()
        if size_bytes >= LOAD_BYTES:
            yield load
            load, size_bytes = [], 0
    if load:
        yield load


def _copied(lines: Any, copies: Indices) -> Iterator[Any]:
    """Each line as often as it came, a bounded amount at a time."""
    size_bytes = int(np.diff(arrow.offsets(lines)) @ copies)
    if size_bytes <= 4 * _STEP_BYTES or len(lines) == copies[0] == 1:
        yield Strings(lines).take(np.repeat(np.arange(len(lines)), copies)).array  # type: ignore[attr-defined]
    elif len(lines) == 1:
        yield from _copied(lines, copies // 2)
        yield from _copied(lines, copies - copies // 2)
    else:
        half = len(lines) // 2
        yield from _copied(lines[:half], copies[:half])
        yield from _copied(lines[half:], copies[half:])
