"""Running a function that takes whole batches. A batch that fails is halved until its bad record is found."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from functools import partial

from aiomr.formats.contracts import Batch, Place
from aiomr.plan.context import pending_counts
from aiomr.plan.steps import MapBatches
from aiomr.protocol.attempts import Fault
from aiomr.protocol.errors import UsageError
from aiomr.protocol.work import NO_POSITION
from aiomr.records.blocks import Block
from aiomr.runner.calls import NOT_THE_RECORD
from aiomr.runner.collector import Collector
from aiomr.runner.faults import fault_of, shown, where
from aiomr.runner.state import RUN_SHIFT, Attempt
from aiomr.runner.streams import captured, returned_pairs
from aiomr.runner.units import Units, crash

DEFAULT_BATCH_BYTES = 2 << 20
_WHOLE_BATCH = 1 << (RUN_SHIFT - 1)  # in a position: it stands for a batch, not for its first record


class BatchCalls:
    def __init__(self, attempt: Attempt, step: MapBatches, path_keys: bool, for_shuffle: bool) -> None:
        self._attempt, self._step, self._path_keys, self._for_shuffle = attempt, step, path_keys, for_shuffle
        self._function = attempt.job.load(step.function)
        self._position = attempt.new_run()

    def run(self, batches: Iterable[Batch]) -> Iterator[Block]:
        attempt = self._attempt
        for batch in rebatched(batches, self._step.batch_size):
            rows = len(batch.block)
            cause = attempt.work.assignment.bad.get(self._position | _WHOLE_BATCH)
            if cause and not attempt.may_skip:
                attempt.reject(partial(self._fault, batch, 0, rows, crash(cause)))
            for start, stop in itertools.pairwise(range(rows + 1)) if cause else [(0, rows)]:
                yield from self._results(batch, start, stop)
            self._position += rows

    def _results(self, batch: Batch, start: int, stop: int, again: bool = False) -> list[Block]:
        attempt, single = self._attempt, stop - start == 1
        if single and (cause := attempt.work.assignment.bad.get(self._position + start)):
            attempt.reject(partial(self._fault, batch, start, stop, crash(cause)))
            return []
        if attempt.only_naming(self._position):
            return []
        try:
            position = self._position + start if single else self._position | _WHOLE_BATCH
            return self._call(batch.block.slice(start, stop), position)
        except NOT_THE_RECORD:
            raise
        except BaseException as raised:
            error = raised
        if not single:
            middle = (start + stop) // 2
            halves = self._results(batch, start, middle) + self._results(batch, middle, stop)
            if attempt.may_skip:
                return halves
        elif attempt.may_skip and not again:
            return self._results(batch, start, stop, again=True)
        attempt.reject(partial(self._fault, batch, start, stop, error), error, final=False)
        return []

    def _call(self, block: Block, position: int) -> list[Block]:
        counts: list[tuple[str, int | float]] = []
        marker, token = self._attempt.link.position, pending_counts.set(counts)
        marker[0], marker[1] = position, marker[1] + 1
        try:
            result = self._with_pairs(block) if self._step.format == "pairs" else self._with_arrow(block)
        finally:
            marker[0] = NO_POSITION
            pending_counts.reset(token)
        self._attempt.context.add(counts)
        return [result] if result else []

    def _with_pairs(self, block: Block) -> Block | None:
        collector = Collector(self._for_shuffle, careful=True)
        # Copies, so that a call which fails leaves the records as they were for the next.
        collector.extend(iter(returned_pairs(self._function(list(captured(iter(block.pairs())))))))
        return collector.flush() if collector.rows else None

    def _with_arrow(self, block: Block) -> Block | None:
        from aiomr.formats import rows

        result = self._function(rows.to_batch(block, self._path_keys))
        if result is not None and type(result).__name__ not in ("RecordBatch", "Table"):
            raise UsageError(
                f"map_batches needs a pyarrow RecordBatch or Table back, not {shown(result, 100)}: "
                'wrap columns in pyarrow.table({...}), or use format="pairs"'
            )
        return None if result is None else rows.from_batch(result)

    def _fault(self, batch: Batch, start: int, stop: int, error: BaseException | str) -> Fault:
        lines, place = self._attempt.job.lines, batch.place(start)
        if stop - start > 1:
            summary = f"map_batches failed on a batch of {stop - start} records, starting with {where(place)}"
            return fault_of(summary, error, lines, place)
        alone = Batch(batch.block.slice(start, stop), place=lambda row: place)
        return Units.of(alone).fault(0, "map_batches", error, lines)


def rebatched(batches: Iterable[Batch], rows: int | None) -> Iterator[Batch]:
    """Batches of exactly `rows` but for the last; or, with None, of a size that suits Arrow."""
    held: list[Batch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        start = 0
        while start < len(batch.block):
            stop = min(len(batch.block), start + rows - held_rows) if rows else len(batch.block)
            held.append(Batch(batch.block.slice(start, stop), place=partial(_place_after, batch, start)))
            held_rows += stop - start
            held_bytes += 0 if rows else batch.block.size_bytes()
            start = stop
            if held_rows == rows or held_bytes >= DEFAULT_BATCH_BYTES:
                yield _joined(held)
                held, held_rows, held_bytes = [], 0, 0
    if held:
        yield _joined(held)


def _place_after(batch: Batch, start: int, row: int) -> Place:
    return batch.place(start + row)


def _joined(batches: list[Batch]) -> Batch:
    starts = [0, *itertools.accumulate(len(batch.block) for batch in batches)]

    def place(row: int) -> Place:
        index = bisect.bisect_right(starts, row) - 1
        return batches[index].place(row - starts[index])

    return Batch(Block.concat([batch.block for batch in batches]), place=place)
