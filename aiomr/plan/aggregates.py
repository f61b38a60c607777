"""Reducers that combine by themselves."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

from aiomr.protocol.errors import UsageError

_SEQUENCES, _NUMBERS = (tuple, list), (float, Real)


class Aggregate(ABC):
    """Folds a key's values into one. `add` and `merge` return the new state, and may change the old one."""

    @abstractmethod
    def start(self) -> Any:
        """The state of no values."""

    @abstractmethod
    def add(self, state: Any, value: Any) -> Any:
        """The state with one more value."""

    @abstractmethod
    def merge(self, a: Any, b: Any) -> Any:
        """The state of `a`'s values followed by `b`'s."""

    def finish(self, state: Any) -> Any:
        """The result."""
        return state


class Sum(Aggregate):
    """The sum of numbers, or of anything else that adds, such as timedeltas. Integers never overflow."""

    def start(self) -> Any:
        return 0

    def add(self, state: Any, value: Any) -> Any:
        if isinstance(value, str | bytes):
            raise TypeError(f"cannot add up {value[:40]!r}, which is text: convert it with int() or float()")
        if type(value).__module__ == "numpy" and value.ndim == 0 and value.dtype.kind in "biu":
            value = int(value)  # NumPy's own integers wrap round
        if type(state) is int and not state and not isinstance(value, int) and value is not None:
            return value  # 0 + value would fail for a timedelta or a Counter
        return state + value

    def merge(self, a: Any, b: Any) -> Any:
        return a if type(b) is int and not b else Sum.add(self, a, b)


class Count(Sum):
    """How many values there are."""

    def add(self, state: Any, value: Any) -> Any:
        return state + 1


class Mean(Aggregate):
    """The arithmetic mean."""

    def start(self) -> Any:
        return 0, 0

    def add(self, state: Any, value: Any) -> Any:
        return self.merge(state, (value, 1))

    def merge(self, a: Any, b: Any) -> Any:
        return Sum().merge(a[0], b[0]), a[1] + b[1]

    def finish(self, state: Any) -> Any:
        return state[0] / state[1]


class Min(Aggregate):
    """The least value; NaN if there is one."""

    def start(self) -> Any:
        return ()

    def add(self, state: Any, value: Any) -> Any:
        return (value,) if not state or self._beats(value, state[0]) or value != value else state

    def merge(self, a: Any, b: Any) -> Any:
        return self.add(a, b[0]) if b else a

    def finish(self, state: Any) -> Any:
        return state[0]

    def _beats(self, value: Any, best: Any) -> Any:
        return value < best


class Max(Min):
    """The greatest value; NaN if there is one."""

    def _beats(self, value: Any, best: Any) -> Any:
        return value > best


class Distinct(Aggregate):
    """The different values, as a sorted list."""

    def start(self) -> Any:
        return set()

    def add(self, state: Any, value: Any) -> Any:
        state.add(value)
        return state

    def merge(self, a: Any, b: Any) -> Any:
        a |= b
        return a

    def finish(self, state: Any) -> Any:
        from aiomr.records.keys import in_order

        ordinary = [value for value in state if value == value]
        if len(ordinary) == len(state):
            return in_order(ordinary)
        return [*in_order(ordinary), float("nan")]


class Top(Aggregate):
    """The `n` largest values, as a list with the largest first. Ties keep input order; NaN is least."""

    def __init__(self, n: int, key: Callable[[Any], Any] | None = None) -> None:
        if type(n) is not int or n < 1:
            raise UsageError(f"Top takes how many values to keep, such as Top(10), not {n!r}")
        if key is not None and not callable(key):
            raise UsageError(f"Top's key must be a function, such as lambda value: value[0], not {key!r}")
        self.n = n
        self.key = key

    def start(self) -> Any:
        return []

    def add(self, state: Any, value: Any) -> Any:
        return self.merge(state, [value])

    def merge(self, a: Any, b: Any) -> Any:
        a += b
        return self.finish(a) if len(a) > 4 * self.n else a

    def finish(self, state: Any) -> Any:
        key = self.key
        found = heapq.nlargest(self.n, state, key=key)
        # A NaN does harm only if it gets into the heap, and then it stays there.
        if any(map(_has_nan, [key(value) for value in found] if key else found)):
            return heapq.nlargest(self.n, state, key=lambda value: _nan_least(key(value) if key else value))
        return found


def _has_nan(rank: Any) -> Any:
    return any(map(_has_nan, rank)) if isinstance(rank, _SEQUENCES) else _is_nan(rank)


def _is_nan(rank: Any) -> bool:
    return type(rank) not in (int, str) and isinstance(rank, _NUMBERS) and rank != rank


def _nan_least(rank: Any) -> Any:
    if isinstance(rank, _SEQUENCES):
        return 1, list(map(_nan_least, rank))
    return (0,) if _is_nan(rank) else (1, rank)


BUILT_IN = (Sum, Count, Mean, Min, Max, Distinct, Top)
