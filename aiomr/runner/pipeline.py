"""Putting a segment together: its head, then its steps, fused into as few runs as they allow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

from aiomr.formats.contracts import Batch
from aiomr.plan.flow import Read, ReadShuffle, Segment
from aiomr.plan.stages import Params
from aiomr.plan.steps import AsyncMap, Join, Map, MapBatches, MapTask, Reduce, Step
from aiomr.records.blocks import Block
from aiomr.runner import heads
from aiomr.runner.aggregating import Folding, folding
from aiomr.runner.batch_calls import BatchCalls
from aiomr.runner.calls import Calls
from aiomr.runner.collector import BLOCK_BYTES
from aiomr.runner.grouped import units_of, with_sorted_values
from aiomr.runner.pieces import blocks_in
from aiomr.runner.scratch import slices
from aiomr.runner.state import Attempt
from aiomr.runner.streams import Stream, fused, mapping, reducing
from aiomr.runner.units import Units

MAX_FUSED_STEPS = 64  # each is a few frames of the stack


class Pipeline:
    def __init__(self, attempt: Attempt, params: Params) -> None:
        self._attempt, self._params = attempt, params
        self._steps: list[Step] = []  # those that are not yet part of a run

    def blocks(self) -> Iterator[Block]:
        """The task's output records."""
        if self._params.segment is None:
            return (batch.block for batch in heads.read_parts(self._attempt))
        segment = self._attempt.job.program.flow.segments[self._params.segment]
        self._steps = list(segment.steps)
        batches, path_keys = self._head(segment), self._params.path_keys
        while self._steps:
            batches, path_keys = map(Batch, self._next_run(batches, path_keys)), False
        return (batch.block for batch in batches)

    def _head(self, segment: Segment) -> Iterator[Batch]:
        attempt = self._attempt
        match segment.head:
            case Read(reader):
                loaded = attempt.job.load(reader)
                by_record = bool(self._steps) and _takes_objects(self._steps[0])
                return heads.read_split(attempt, loaded if by_record else loaded.columnar())
            case ReadShuffle(Reduce() as step):
                return map(Batch, self._reduced(step))
            case ReadShuffle(Join() as step):
                return heads.read_joined(attempt, step, self._params.left_inputs)
            case ReadShuffle(step):
                return heads.read_sorted(attempt, step)  # type: ignore[arg-type]
        return heads.read_parts(attempt)

    def _next_run(self, batches: Iterator[Batch], path_keys: bool) -> Iterator[Block]:
        step = self._steps[0]
        if isinstance(step, Map | AsyncMap):
            return self._calls([], map(Units.of, batches))
        del self._steps[0]
        if isinstance(step, MapBatches):
            return BatchCalls(self._attempt, step, path_keys, self._feeds_shuffle()).run(batches)
        function: Callable[[Iterator[Block]], Iterator[Block]] = self._attempt.job.load(step.function)
        return function(batch.block for batch in batches)

    def _calls(self, reducer: list[Stream], units: Iterable[Units]) -> Iterator[Block]:
        """A run of the reducer, if any, and the mappers that come next."""
        attempt = self._attempt
        steps: Sequence[Any] = list(takewhile(lambda step: isinstance(step, Map | AsyncMap), self._steps))
        steps = steps[:MAX_FUSED_STEPS]
        del self._steps[: len(steps)]
        who = " or ".join(["reducer"] * len(reducer) + ["mapper"] * bool(steps))
        limit = None if self._steps else attempt.work.assignment.limit
        if all(isinstance(step, Map) for step in steps):
            stream = fused([*reducer, *(mapping(attempt.job.load(step.function)) for step in steps)])
            return chain.from_iterable(
                map(Calls(attempt, stream, who, self._feeds_shuffle(), limit).run, units)
            )
        from aiomr.runner.async_calls import AsyncCalls, AsyncStep

        mixed: list[Stream | AsyncStep] = [
            mapping(attempt.job.load(step.function)) if isinstance(step, Map) else AsyncStep(attempt, step)
            for step in steps
        ]
        return AsyncCalls(attempt, [*reducer, *mixed], who, self._feeds_shuffle(), limit).run(units)

    def _feeds_shuffle(self) -> bool:
        return not self._steps and self._params.output == "shuffle"

    def _reduced(self, step: Reduce) -> Iterator[Block]:
        attempt = self._attempt
        reducer = attempt.job.load(step.function)
        if step.aggregate:
            aggregate = folding(reducer)
            if aggregate.kernel:
                return self._aggregated(aggregate, Calls(attempt, reducing(aggregate.reduce), "reducer"))
            reducer = aggregate.reduce
        if step.sort_values:
            by = None if step.sort_values is True else attempt.job.load(step.sort_values)
            reducer = with_sorted_values(attempt, reducer, by)
        return self._calls([reducing(reducer)], self._keys())

    def _keys(self) -> Iterator[Units]:
        stream, total_rows = heads.read_groups(
            self._attempt, (block for _, block in blocks_in(self._attempt))
        )
        for groups in stream:
            for units, rows in units_of(self._attempt, groups):
                heads.advance(self._attempt, rows, total_rows, len(units.keys))
                yield units

    def _aggregated(self, aggregate: Folding, calls: Calls) -> Iterator[Block]:
        stream, total_rows = heads.read_groups(
            self._attempt, (block for _, block in blocks_in(self._attempt))
        )
        for groups in stream:
            heads.advance(self._attempt, len(groups.values), total_rows)
            if values := aggregate.reduced(groups):
                calls.position += len(groups)
                yield from slices(Block(groups.keys, values), BLOCK_BYTES)
            else:
                for units, _ in units_of(self._attempt, groups):
                    yield from calls.run(units)


def _takes_objects(step: Step) -> bool:
    return not isinstance(step, MapTask) and not (isinstance(step, MapBatches) and step.format == "arrow")
