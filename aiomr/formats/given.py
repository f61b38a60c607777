"""Records that the script itself holds."""

import itertools
import pickle
from collections.abc import Iterator
from typing import Any

import xxhash

from aiomr.formats.contracts import Batch, Listing, Portion, Reader
from aiomr.records.pickling import stable_bytes

SPLITS_PER_SLOT = 4
SPLIT_BYTES = 32 << 20
BATCH_ROWS = 8192
MAX_GROWTH = 64  # of a chunk, when its shared objects are written out each time
# A set's order differs between processes. Looking for sets is slow, so these say whether there may be any.
_SET_MARKS = (pickle.EMPTY_SET + pickle.MEMOIZE, pickle.FROZENSET + pickle.MEMOIZE)


class GivenReader(Reader):
    """Each chunk is a pickle of a list of keys and a list of values. They travel only to planning."""

    def __init__(self, chunks: list[bytes], one_split_each: bool, size_bytes: int) -> None:
        self._chunks, self._one_split_each = chunks, one_split_each
        self._size_bytes = size_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        chunks = [pickle.PickleBuffer(chunk) for chunk in self._chunks]
        return GivenReader, (chunks, self._one_split_each, self._size_bytes)

    def read(self, split: list[bytes]) -> Iterator[Batch]:
        from aiomr.records.blocks import Block

        for number, chunk in enumerate(split):
            keys, values = pickle.loads(chunk)
            for start in range(0, len(keys), BATCH_ROWS):
                stop = min(start + BATCH_ROWS, len(keys))
                progress = (number + stop / len(keys)) / len(split)
                yield Batch(
                    Block.of(keys[start:stop], values[start:stop]),
                    len(chunk) * (stop - start) // len(keys),
                    progress,
                )

    def list(self, slots: int) -> Listing:
        count = len(self._chunks)
        wanted = (
            count if self._one_split_each else max(slots * SPLITS_PER_SLOT, self._size_bytes // SPLIT_BYTES)
        )
        splits = [[bytes(chunk) for chunk in self._chunks[a:b]] for a, b in even_spans(count, wanted)]
        # No sizes, so that tasks start in order.
        return Listing([Portion(split) for split in splits], self._size_bytes, self._fingerprint())

    def _fingerprint(self) -> str:
        digests = xxhash.xxh3_64(), xxhash.xxh3_64()
        for chunk in map(bytes, self._chunks):
            has_sets = any(mark in chunk for mark in _SET_MARKS)
            for digest, items in zip(digests, pickle.loads(chunk), strict=True):
                digest.update(stable_bytes(items, has_sets, MAX_GROWTH * len(chunk)))
        return "".join(digest.hexdigest() for digest in digests)


def even_spans(count: int, parts: int) -> Iterator[tuple[int, int]]:
    """At most `parts` ranges that cover `count` things, none empty."""
    parts = min(parts, count)
    return itertools.pairwise(count * part // max(parts, 1) for part in range(parts + 1))
