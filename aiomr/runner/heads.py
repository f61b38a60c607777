"""The start of a task: where its records come from."""

import bisect
import dataclasses
import pickle
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from aiomr.formats.contracts import Batch, Reader, Unreadable
from aiomr.plan.steps import Arrange, Join, Sort
from aiomr.protocol.attempts import Fault, Range, ShuffleInput
from aiomr.records.blocks import Block
from aiomr.records.groups import Groups
from aiomr.records.key_columns import ordinals
from aiomr.runner import join
from aiomr.runner.collector import BLOCK_BYTES
from aiomr.runner.faults import fault_of, shown, where
from aiomr.runner.grouped import noting_hot_keys
from aiomr.runner.merge import Sorter
from aiomr.runner.pieces import blocks_in, input_bytes
from aiomr.runner.scratch import slices
from aiomr.runner.state import Attempt


def read_split(attempt: Attempt, reader: Reader) -> Iterator[Batch]:
    for batch in reader.read(pickle.loads(attempt.work.assignment.split)):
        attempt.tally.bytes_in += batch.size_bytes
        attempt.reading(len(batch.block), batch.progress)
        if batch.unreadable and not attempt.may_skip and (row := batch.unreadable[0].row):
            yield dataclasses.replace(batch, block=batch.block.slice(0, row))  # `take` may need no more
        for record in batch.unreadable:
            attempt.tally.records_in += 1
            attempt.reject(partial(_unreadable, record))
        if batch.block:
            yield batch


def _unreadable(record: Unreadable) -> Fault:
    place = record.place()
    return fault_of(f"cannot read {where(place)}", record.error, {}, place, shown(record.record))


def read_parts(attempt: Attempt) -> Iterator[Batch]:
    total_bytes = input_bytes(attempt)
    for _, block in blocks_in(attempt):
        attempt.reading(len(block), attempt.tally.bytes_in / total_bytes)
        yield Batch(block)


def read_sorted(attempt: Attempt, step: Sort | Arrange) -> Iterator[Batch]:
    blocks: Iterable[Block] = (block for _, block in blocks_in(attempt))
    reverse = isinstance(step, Sort) and step.reverse
    if isinstance(step, Sort):
        source = attempt.work.assignment.inputs[0]
        assert isinstance(source, ShuffleInput)
        blocks = filter(None, (_within(block, source.range, reverse) for block in blocks))
    sorter = Sorter(attempt, reverse).load(blocks)
    for block in sorter.blocks():
        for part in slices(block, 2 * BLOCK_BYTES):
            advance(attempt, len(part), sorter.rows)
            yield Batch(part)


def _within(block: Block, wanted: Range, reverse: bool) -> Block:
    """The part of a sorted block that is in a range."""
    first, last = ordinals(block.keys.take(np.array([0, len(block) - 1])), reverse).to_pylist()
    if first >= wanted.low and (wanted.high is None or last < wanted.high):
        return block
    find = partial(bisect.bisect_left, ordinals(block.keys, reverse), key=lambda label: label.as_py())
    return block.slice(find(wanted.low), len(block) if wanted.high is None else find(wanted.high))


def read_groups(attempt: Attempt, blocks: Iterable[Block]) -> tuple[Iterator[Groups], int]:
    """The groups in key order, and how many values they have in all."""
    sorter = Sorter(attempt).load(blocks)
    return noting_hot_keys(attempt, sorter.groups()), sorter.rows


def read_joined(attempt: Attempt, step: Join, left_inputs: int) -> Iterator[Batch]:
    tagged = (join.tagged(block, number < left_inputs) for number, block in blocks_in(attempt))
    groups, total_rows = read_groups(attempt, tagged)
    for rows, blocks in join.joined(attempt, groups, step.how):
        advance(attempt, rows, total_rows)
        yield from map(Batch, blocks)


def advance(attempt: Attempt, rows: int, total_rows: int, units: int | None = None) -> None:
    attempt.reading(rows, (attempt.tally.records_in + rows) / total_rows, units)
