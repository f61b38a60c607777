"""Writing a task's records for a shuffle: by hash partition, or as sorted runs."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from aiomr.plan.steps import Arrange, Reduce, Shuffle, Sort
from aiomr.protocol.attempts import partition_label
from aiomr.protocol.outputs import OutputWriter
from aiomr.records import key_columns, keys
from aiomr.records.blocks import Block
from aiomr.records.codec import pack_block
from aiomr.records.columns import Column, Indices, Objects
from aiomr.records.groups import distinct
from aiomr.records.order import key_order
from aiomr.runner.calls import NOT_THE_RECORD
from aiomr.runner.collector import checked_key
from aiomr.runner.combining import Combiner
from aiomr.runner.faults import TaskFailure, fault_of, shown
from aiomr.runner.scratch import cost_bytes, slices
from aiomr.runner.state import Attempt

MAX_BUFFER_BYTES = 96 << 20
MAX_LABEL_BYTES = 256
MAX_SAMPLES = 512
LARGEST_PARTITIONS = 32
FEW_KEYS = 32


def write_shuffle(
    attempt: Attempt, blocks: Iterable[Block], step: Shuffle, partitions: int, output: OutputWriter
) -> dict[str, Any]:
    """Returns what the scheduler needs to know of the output, as fields of `Done`."""
    most_bytes = min(attempt.work.budget_bytes // 8, MAX_BUFFER_BYTES)
    # Only combining gains from a large buffer. Otherwise it just has to make frames of a fair size.
    buffer_bytes = min(most_bytes, max(48 << 20, partitions << 17))
    if isinstance(step, Sort):
        return _write_runs(buffered(blocks, buffer_bytes), step.reverse, partitions, output)
    if isinstance(step, Reduce) and (step.aggregate or step.combine):
        combiner = Combiner(attempt, step)
        loads: Iterable[Block] = map(combiner.combine, buffered(map(combiner.lift, blocks), most_bytes))
    else:
        loads = buffered(blocks, buffer_bytes)
    sizes: Counter[int] = Counter()
    for load in loads:
        for partition, part in _partitioned(load, _partition_numbers(attempt, step, load, partitions)):
            label = partition_label(partition)
            sizes[partition] += sum(
                output.add(pack_block(each), label, label) for each in slices(part, 8 << 20)
            )
    filled = sum(1 << partition for partition in sizes)
    largest = dict(heapq.nlargest(LARGEST_PARTITIONS, sizes.items(), key=lambda size: size[1]))
    return {"filled": filled.to_bytes((partitions + 7) // 8, "little"), "largest": largest}


def buffered(blocks: Iterable[Block], size_bytes: int) -> Iterator[Block]:
    """The same records in typed blocks of about that size."""
    held: list[Block] = []
    held_bytes = 0
    for block in blocks:
        held.append(block.typed())
        held_bytes += cost_bytes(held[-1])
        if held_bytes >= size_bytes:
            yield _emptied(held)
            held_bytes = 0
    if any(held):
        yield _emptied(held)


def _emptied(held: list[Block]) -> Block:
    block = Block.concat(held).typed()
    held.clear()
    return block


def _partition_numbers(attempt: Attempt, step: Shuffle, block: Block, partitions: int) -> Indices:
    numbers: Indices
    if isinstance(step, Arrange) and step.partition_by:
        numbers = attempt.job.load(step.partition_by)(block)
    elif len(block) <= FEW_KEYS:
        routes = _routed(attempt, step, block.keys).to_list()
        numbers = np.array([keys.partition_of(key, partitions) for key in routes])
    else:
        numbers = key_columns.partitions_of(_routed(attempt, step, block.keys), partitions)
    return numbers.astype(np.min_scalar_type(partitions - 1))


def _routed(attempt: Attempt, step: Shuffle, column: Column) -> Column:
    """What to hash for each key."""
    if not isinstance(step, Reduce) or not step.partition_by:
        return column
    function = attempt.job.load(step.partition_by)
    unique, codes = distinct(column)
    routes = []
    for key in unique.to_list():
        try:
            routes.append(checked_key(function(key)))
        except NOT_THE_RECORD:
            raise
        except BaseException as error:
            summary = f"partition_by failed on key {shown(key, 100)}"
            raise TaskFailure(fault_of(summary, error, attempt.job.lines)) from None
    return Objects(routes).typed().take(codes)


def _partitioned(block: Block, numbers: Indices) -> Iterator[tuple[int, Block]]:
    counts = np.bincount(numbers)
    filled = np.flatnonzero(counts)
    ordered = block.take(np.argsort(numbers, kind="stable")) if len(filled) > 1 else block
    stops = np.cumsum(counts[filled]).tolist()
    for partition, start, stop in zip(filled.tolist(), [0, *stops], stops, strict=False):
        yield partition, ordered.slice(start, stop)


def _write_runs(
    loads: Iterable[Block], reverse: bool, partitions: int, output: OutputWriter
) -> dict[str, Any]:
    """Frames are labelled by their first and last key, so a reducer fetches little beyond its range."""
    samples: list[tuple[bytes, int]] = []
    for load in loads:
        run = load.take(key_order(load.keys, reverse))
        size_bytes = cost_bytes(run)
        frames = list(slices(run, min(max(size_bytes // (6 * partitions), 64 << 10), 8 << 20)))
        ends = np.cumsum([len(frame) for frame in frames])
        firsts, lasts = (_labels(run, rows, reverse) for rows in (np.r_[0, ends[:-1]], ends - 1))
        for frame, first, last in zip(frames, firsts, lasts, strict=True):
            output.add(pack_block(frame), first, last)
        count = min(len(run), 16 * partitions, MAX_SAMPLES)
        rows = (2 * np.arange(count) + 1) * len(run) // (2 * count)
        samples += [(label, size_bytes // count) for label in _labels(run, rows, reverse)]
    samples.sort()
    step = len(samples) // MAX_SAMPLES + 1
    spans = (samples[start : start + step] for start in range(0, len(samples), step))
    return {"samples": [(span[len(span) // 2][0], sum(size for _, size in span)) for span in spans]}


def _labels(run: Block, rows: Any, reverse: bool) -> list[bytes]:
    return [
        label[:MAX_LABEL_BYTES] for label in key_columns.ordinals(run.keys.take(rows), reverse).to_pylist()
    ]
