"""Combining a map task's records before the shuffle, for as long as that pays."""

from typing import Any

import numpy as np

from aiomr.plan.aggregates import Aggregate
from aiomr.plan.steps import Reduce
from aiomr.records.blocks import Block
from aiomr.records.columns import Objects
from aiomr.records.groups import Groups, may_repeat, unsorted_groups
from aiomr.runner.aggregating import folding
from aiomr.runner.calls import Calls
from aiomr.runner.grouped import units_of
from aiomr.runner.state import Attempt
from aiomr.runner.streams import reducing

# Records for each key at which combining saves more than it costs. A Python call for each key costs about
# as much as shuffling several typed records, but less than pickling objects.
WORTH_A_KERNEL = 2.0
WORTH_CALLS = 8.0
FEW_ROWS = 256  # are always combined, so that a faulty combiner shows in a small test


class Combiner:
    def __init__(self, attempt: Attempt, step: Reduce) -> None:
        self._attempt = attempt
        reducer = attempt.job.load(step.function) if step.aggregate else None
        self._folding = folding(reducer) if isinstance(reducer, Aggregate) else None
        self._function: Any = self._folding.combine if self._folding else attempt.job.load(step.combine)
        # Only the reducer sees all of a key, and so can skip it whole.
        if attempt.may_skip or attempt.options.record_timeout_s:
            self._function = None
        who = "reducer" if self._folding else "combiner"
        self._calls = Calls(attempt, reducing(self._function), who, for_shuffle=True)
        self._vectorised = bool(self._folding and self._folding.kernel)

    def lift(self, block: Block) -> Block:
        return Block(block.keys, self._folding.lift(block.values)) if self._folding else block

    def combine(self, block: Block) -> Block:
        worth = WORTH_A_KERNEL if self._vectorised or isinstance(block.values, Objects) else WORTH_CALLS
        if not (self._function or self._vectorised) or not may_repeat(block.keys, worth):
            return block
        groups = unsorted_groups(block)
        if self._folding and (values := self._folding.combined(groups)):
            return Block(groups.keys, values)
        least_values = 1 if len(block) <= FEW_ROWS else worth
        if not self._function or groups.sizes().max() < least_values:
            return block
        return self._called(groups, least_values)

    def _called(self, groups: Groups, least_values: float) -> Block:
        """Keys with only a few values are passed on as they are."""
        sizes = groups.sizes()
        many = sizes >= least_values
        owners = np.repeat(np.arange(len(groups)), sizes)
        rest = np.flatnonzero(~many[owners])
        blocks = [Block(groups.keys.take(owners[rest]), groups.values.take(rest))]
        bounds = np.concatenate([[0], np.cumsum(sizes[many])])
        chosen = Groups(
            groups.keys.take(np.flatnonzero(many)), bounds, groups.values.take(np.flatnonzero(many[owners]))
        )
        self._attempt.context.combining = True
        try:
            for units, _ in units_of(self._attempt, chosen):
                blocks += (block.typed() for block in self._calls.run(units))
        finally:
            self._attempt.context.combining = False
        return Block.concat(blocks)
