"""Collecting pairs into blocks: the innermost loop of every job."""

from itertools import chain, islice
from typing import Any

from aiomr.records import keys
from aiomr.records.blocks import Block
from aiomr.records.capture import IMMUTABLE, capture
from aiomr.records.columns import Objects
from aiomr.runner.streams import Pairs, as_pair

# Blocks start small, in case records are huge, and grow to what stays in the processor's cache.
FIRST_ROWS = 8
MAX_ROWS = 8192
BLOCK_BYTES = 1 << 20

_VARYING = object()


def checked_key(key: Any) -> Any:
    if type(key) not in IMMUTABLE and not (type(key) is tuple and IMMUTABLE.issuperset(map(type, key))):
        keys.encode(key)
    return key


class Collector:
    """Guesses that keys and values have the types of the last block's, which need no check and no copy."""

    def __init__(self, for_shuffle: bool, careful: bool) -> None:
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self.room = FIRST_ROWS
        self._take_key = checked_key if for_shuffle else capture
        # A key that is valid cannot change, and the shuffle finds invalid ones, though not their record.
        self._trusts_keys = for_shuffle and not careful
        self._key_kind: type | None = None
        self._value_kind: type | None = None
        self._constant: object = _VARYING
        self._odd_keys = self._odd_values = False

    def fill(self, pairs: Pairs, rows: int) -> bool:
        """Take up to `rows` pairs, and say whether there may be more."""
        wanted, pairs = len(self.keys) + rows, islice(pairs, rows)
        if self._constant is not _VARYING:
            pairs = chain(self._fill_keys(pairs), pairs)
        keys, values, take_key = self.keys, self.values, self._take_key
        key_kind, value_kind = self._key_kind, self._value_kind
        odd_keys, odd_values = self._odd_keys, self._odd_values
        try:
            for pair in pairs:
                try:
                    key, value = pair if type(pair) is tuple else as_pair(pair)
                except ValueError:
                    key, value = as_pair(pair)
                if type(key) is not key_kind:
                    key, odd_keys = take_key(key), True
                if type(value) is not value_kind:
                    value, odd_values = capture(value), True
                keys.append(key)
                values.append(value)
        finally:
            self._odd_keys, self._odd_values = odd_keys, odd_values
        return len(keys) == wanted

    def _fill_keys(self, pairs: Pairs) -> list[Any]:
        """A shorter loop while the value is one object, as in a count. Returns the pair that ends it."""
        keys, key_kind, constant = self.keys, self._key_kind, self._constant
        try:
            for pair in pairs:
                if type(pair) is not tuple:
                    return [pair]
                try:
                    key, value = pair
                except ValueError:
                    return [pair]
                if value is not constant or type(key) is not key_kind:
                    return [pair]
                keys.append(key)
            return []
        finally:
            self.values += [constant] * (len(keys) - len(self.values))

    def discard_from(self, row: int) -> None:
        del self.keys[row:], self.values[row:]

    def size_bytes(self) -> int:
        return Block.of(self.keys, self.values).size_bytes()

    def flush(self, rows: int) -> Block:
        """Hand over the first `rows`, of which there is at least one."""
        keys, values = self.keys, self.values
        self.keys, self.values = keys[rows:], values[rows:]
        del keys[rows:], values[rows:]
        block = Block(
            Objects(keys, None if self._odd_keys else self._key_kind),
            Objects(values, None if self._odd_values else self._value_kind),
        )
        key_kind, value_kind = type(keys[-1]), type(values[-1])
        self._key_kind = key_kind if self._trusts_keys or key_kind in IMMUTABLE else None
        self._value_kind = value_kind if value_kind in IMMUTABLE else None
        self._constant = values[-1] if self._value_kind and values[0] is values[-1] else _VARYING
        self._odd_keys = any(type(key) is not self._key_kind for key in self.keys)
        self._odd_values = any(type(value) is not self._value_kind for value in self.values)
        self.room = max(1, min(MAX_ROWS, self.room * 8, BLOCK_BYTES * rows // block.size_bytes()))
        return block
