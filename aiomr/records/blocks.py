"""A block: some records, as a column of keys and a column of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiomr.records.columns import Column, Indices, Objects, concat


@dataclass(slots=True, eq=False)
class Block:
    keys: Column
    values: Column

    @staticmethod
    def of(keys: list[Any], values: list[Any]) -> "Block":
        return Block(Objects(keys), Objects(values))

    @staticmethod
    def concat(blocks: Sequence["Block"]) -> "Block":
        return Block(concat([block.keys for block in blocks]), concat([block.values for block in blocks]))

    def __len__(self) -> int:
        return len(self.keys)

    def pairs(self) -> list[tuple[Any, Any]]:
        return list(zip(self.keys.to_list(), self.values.to_list(), strict=True))

    def take(self, indices: Indices) -> "Block":
        return Block(self.keys.take(indices), self.values.take(indices))

    def slice(self, start: int, stop: int) -> "Block":
        return Block(self.keys.slice(start, stop), self.values.slice(start, stop))

    def typed(self) -> "Block":
        return Block(self.keys.typed(), self.values.typed())

    def size_bytes(self) -> int:
        return self.keys.size_bytes() + self.values.size_bytes()
