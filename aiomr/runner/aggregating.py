"""Running aggregates: on whole columns where that gives the same result, and else value by value."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiomr.plan.aggregates import Aggregate, Count, Distinct, Max, Mean, Min, Sum, Top
from aiomr.records.columns import Column, Fields, Indices, Numbers, Repeated
from aiomr.records.groups import Groups

Reducer = Callable[[Any, Sequence[Any]], Iterator[Any]]
Kernel = Callable[[Column, Indices], Column | None]


@dataclass(slots=True)
class Partial:
    """The state of some of a key's values, which travels among the raw ones."""

    state: Any


@dataclass(frozen=True, slots=True)
class Folding:
    """An aggregate as a combiner and a reducer, over values that have been through `lift`."""

    combine: Reducer
    reduce: Reducer
    lift: Callable[[Column], Column] = lambda values: values
    kernel: Kernel | None = None  # `combine` for many keys at once, or None if the column does not suit
    finish: Callable[[Column], Column | None] = lambda states: states  # what `reduce` makes of those

    def combined(self, groups: Groups) -> Column | None:
        return self.kernel(groups.values.typed(1), groups.bounds) if self.kernel else None

    def reduced(self, groups: Groups) -> Column | None:
        states = self.combined(groups)
        return states and self.finish(states)


def folding(aggregate: Aggregate) -> Folding:
    """Only the built-in classes themselves have shortcuts, as a subclass may change any method."""
    kind = type(aggregate)
    if kind is Sum or kind is Count:
        total = _reducer(Sum(), Sum().add)
        return Folding(total, total, _ones if kind is Count else lambda values: values, _sums)
    if kind is Min or kind is Max:
        best = _reducer(aggregate, aggregate.add)
        return Folding(
            best, best, kernel=functools.partial(_extremes, np.minimum if kind is Min else np.maximum)
        )
    if kind is Mean:
        combine, reduce = (
            _reducer(aggregate, aggregate.merge, finish=False),
            _reducer(aggregate, aggregate.merge),
        )
        return Folding(combine, reduce, lambda values: Fields([values, _ones(values)]), _paired_sums, _means)
    if kind is Distinct:
        return Folding(
            lambda _, values: iter(dict.fromkeys(values)), _once(lambda v: aggregate.finish(set(v)))
        )
    if kind is Top:
        return Folding(lambda _, values: iter(aggregate.finish(values)), _once(aggregate.finish))
    return _with_partials(aggregate)


def _once(function: Callable[[Sequence[Any]], Any]) -> Reducer:
    def reducer(key: Any, values: Sequence[Any]) -> Iterator[Any]:
        yield function(values)  # one value, even if it is None or an iterator

    return reducer


def _reducer(aggregate: Aggregate, step: Callable[[Any, Any], Any], finish: bool = True) -> Reducer:
    def fold(values: Sequence[Any]) -> Any:
        state = functools.reduce(step, values, aggregate.start())
        return aggregate.finish(state) if finish else state

    return _once(fold)


def _with_partials(aggregate: Aggregate) -> Folding:
    def fold(values: Sequence[Any]) -> Any:
        state, add = aggregate.start(), aggregate.add
        for value in values:
            state = aggregate.merge(state, value.state) if type(value) is Partial else add(state, value)
        return state

    return Folding(
        _once(lambda values: Partial(fold(values))), _once(lambda values: aggregate.finish(fold(values)))
    )


def _ones(values: Column) -> Column:
    return Repeated(1, len(values))


def _sums(values: Column, bounds: Indices) -> Column | None:
    if isinstance(values, Repeated) and isinstance(values.value, int):
        return Numbers(np.diff(bounds) * values.value) if abs(values.value) * len(values) < 2**63 else None
    if not isinstance(values, Numbers) or values.array.dtype.kind not in "bif":
        return None
    array = values.array
    if array.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return Numbers(np.add.reduceat(array, bounds[:-1]))
    if max(int(array.max()), -int(array.min())) * int(np.diff(bounds).max()) >= 2**63:
        return None
    return Numbers(np.add.reduceat(array, bounds[:-1], dtype=np.int64))


def _extremes(pick: np.ufunc, values: Column, bounds: Indices) -> Column | None:
    if not isinstance(values, Numbers):
        return None
    with np.errstate(all="ignore"):
        return Numbers(pick.reduceat(values.array, bounds[:-1]))


def _paired_sums(values: Column, bounds: Indices) -> Column | None:
    if not isinstance(values, Fields):
        return None
    totals, counts = (_sums(field, bounds) for field in values.fields)
    return totals and counts and Fields([totals, counts])


def _means(states: Column) -> Column | None:
    match states:
        # Python divides larger integers exactly, and NumPy would round them first.
        case Fields([Numbers(totals), Numbers(counts)]) if (
            totals.dtype.kind == "f" or abs(totals).max() < 2**53
        ):
            return Numbers(totals / counts)
    return None
