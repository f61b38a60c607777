"""Named tuples and dataclasses as columns of their fields, where pickling would keep no more."""

import dataclasses
from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import Any, Self

from aiomr.records.columns import MIN_TYPED_ROWS, Column, Fields, Indices, concat

_PICKLING_HOOKS = {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__"}
_DATACLASS_HOOKS = {*_PICKLING_HOOKS, "__new__", "__getnewargs__", "__getattribute__", "__slots__"}


def is_plain_named_tuple(kind: type) -> bool:
    """Made by `namedtuple` or `NamedTuple` itself: a subclass may have state of its own."""
    own = vars(kind)
    made = kind.__base__ is tuple and "_fields" in own and own.get("__slots__") == ()
    return made and not own.keys() & {*_PICKLING_HOOKS, "__iter__"}


def is_plain_dataclass(item: Any) -> bool:
    """Whether its `__dict__` holds just its fields, in order, and they are all that its class compares."""
    bases = type(item).__mro__[:-1]
    if not bases or not all("__dataclass_fields__" in vars(base) for base in bases):
        return False
    if any(vars(base).keys() & _DATACLASS_HOOKS for base in bases):
        return False
    fields = dataclasses.fields(item)
    return [field.name for field in fields if field.compare] == list(vars(item)) and len(fields) == len(
        vars(item)
    )


@dataclasses.dataclass(slots=True, eq=False)
class Instances(Column):
    kind: type
    state: Column  # tuples, or the dataclass's `__dict__`s

    def __len__(self) -> int:
        return len(self.state)

    @property
    def fields(self) -> list[Column]:
        assert isinstance(self.state, Fields)
        return self.state.fields

    def to_list(self) -> list[Any]:
        if issubclass(self.kind, tuple):
            return list(map(tuple.__new__, repeat(self.kind), self.state.to_list()))
        items: list[Any] = list(map(object.__new__, repeat(self.kind, len(self))))
        deque(map(object.__setattr__, items, repeat("__dict__"), self.state.to_list()), maxlen=0)
        return items

    def take(self, indices: Indices) -> Column:
        return Instances(self.kind, self.state.take(indices))

    def slice(self, start: int, stop: int) -> Column:
        return Instances(self.kind, self.state.slice(start, stop))

    def size_bytes(self) -> int:
        return self.state.size_bytes()

    def layout(self) -> object:
        return self.kind, self.state.layout()

    def join(self, columns: Sequence[Self]) -> Column:
        return Instances(self.kind, concat([column.state for column in columns]))

    def typed(self, min_rows: int = MIN_TYPED_ROWS) -> Column:
        return Instances(self.kind, self.state.typed(min_rows))
