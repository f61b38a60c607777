"""Running fused plain functions over a task's input, and dealing with the records that they fail on."""

from collections.abc import Iterator
from functools import partial
from operator import length_hint
from typing import Any

from aiomr.plan.context import pending_counts
from aiomr.protocol.attempts import Fault
from aiomr.protocol.work import NO_POSITION
from aiomr.records.blocks import Block
from aiomr.records.capture import IMMUTABLE
from aiomr.runner.collector import BLOCK_BYTES, Collector
from aiomr.runner.faults import TaskFailure
from aiomr.runner.state import RUN_SHIFT, Attempt, Restart
from aiomr.runner.streams import Pairs, Stream
from aiomr.runner.units import Units, crash, spare

# A record that may be skipped keeps its pairs to itself up to this size. Past it, skipping costs a restart.
MAX_HELD_BYTES = 4 * BLOCK_BYTES

# These pass through user code without being its failure.
NOT_THE_RECORD = (TaskFailure, Restart, KeyboardInterrupt, GeneratorExit)


class Calls:
    def __init__(
        self, attempt: Attempt, stream: Stream, who: str, for_shuffle: bool = False, limit: int | None = None
    ) -> None:
        self._attempt, self._stream, self._who = attempt, stream, who
        self._collector = Collector(for_shuffle, attempt.lessons.careful)
        self._wanted = limit if limit is not None else 2**63
        self.position = attempt.new_run()  # of the next units' first
        self._counts: list[tuple[str, int | float]] | None = [] if attempt.may_skip else None
        self._mark = 0  # where the current record's pairs start in the collector; -1 if some have left it

    def run(self, units: Units) -> Iterator[Block]:
        row: int | None = 0
        failed_row = None
        while row is not None:
            row, error = yield from self._run_from(units, row)
            if row is not None and error:
                row, failed_row = self._after_failure(units, row, error, again=row == failed_row), row
        self.position += len(units.keys)
        self._settle_counts()
        if self._collector.rows:
            yield self._flush(len(self._collector.rows))

    def _run_from(self, units: Units, row: int) -> Any:
        """Yields blocks, and returns the row that failed with its error, or two Nones."""
        keys, values = iter(units.keys), iter(units.values)
        keys.__setstate__(row)  # type: ignore[attr-defined]
        values.__setstate__(row)  # type: ignore[attr-defined]
        self._attempt.unread = self._attempt.unread if self.position >> RUN_SHIFT else values
        records: Pairs = zip(keys, values, strict=False)
        pairs = self._stream(
            self._followed(records, units, row) if self._attempt.lessons.careful else records
        )
        marker, position = self._attempt.link.position, NO_POSITION
        while True:
            marker[0] = position
            token = pending_counts.set(self._counts)
            try:
                held = len(self._collector.rows)
                if not self._collector.fill(pairs, max(1, min(self._collector.room, self._wanted - held))):
                    return None, None
            except NOT_THE_RECORD:
                raise
            except BaseException as error:
                return len(units.values) - length_hint(values) - 1, error
            finally:
                pending_counts.reset(token)
                position, marker[0] = marker[0], NO_POSITION
            if rows := self._rows_to_flush():
                yield self._flush(rows)

    def _followed(self, records: Pairs, units: Units, first_row: int) -> Pairs:
        """The records that are not known to be bad, each announced before user code gets it."""
        attempt, collector, counts = self._attempt, self._collector, self._counts
        marker, crashed, failed = attempt.link.position, attempt.work.assignment.bad, attempt.lessons.bad
        only_naming = attempt.only_naming(self.position)
        suspicious = bool(crashed or failed)
        for position, record in enumerate(records, self.position + first_row):
            if counts:
                self._settle_counts()
            self._mark = len(collector.rows)
            if suspicious and (only_naming or position in crashed or position in failed):
                self._pass_over(units, position)
                continue
            if counts is not None and type(record[1]) not in IMMUTABLE:
                record = record[0], spare(record[1])
            marker[0] = position
            yield record

    def _pass_over(self, units: Units, position: int) -> None:
        attempt = self._attempt
        if position in attempt.lessons.bad:
            attempt.reject(lambda: attempt.lessons.bad[position])
        elif cause := attempt.work.assignment.bad.get(position):
            attempt.reject(partial(self._fault, units, position - self.position, crash(cause)))

    def _after_failure(self, units: Units, row: int, error: BaseException, again: bool) -> int:
        """The row to go on from. A record is skipped only when it has failed twice."""
        attempt, fault = self._attempt, partial(self._fault, units, row, error)
        if self._counts is not None:
            if self._mark < 0:
                lessons, position = attempt.lessons, self.position + row
                lessons.failures[position] += 1
                if lessons.failures[position] > 1:
                    lessons.bad[position] = fault()
                raise Restart
            self._collector.discard_from(self._mark)
            self._counts.clear()
            if not again:
                attempt.link.position[1] += 1
                return row
        attempt.reject(fault, error, final=False)
        return row + 1

    def _fault(self, units: Units, row: int, error: BaseException | str) -> Fault:
        who = self._who if isinstance(error, str) else culprit(error, self._who)
        return units.fault(row, who, error, self._attempt.job.lines)

    def _rows_to_flush(self) -> int:
        rows = len(self._collector.rows)
        if self._counts is None or self._mark < 0:
            return rows
        if self._mark == 0 and self._collector.size_bytes() > MAX_HELD_BYTES:
            self._mark = -1
            return rows
        rows, self._mark = self._mark, 0
        return rows

    def _flush(self, rows: int) -> Block:
        self._wanted -= rows
        return self._collector.flush(rows)

    def _settle_counts(self) -> None:
        if self._counts:
            self._attempt.context.add(self._counts)
            self._counts.clear()


def culprit(error: BaseException, who: str) -> str:
    """In a reducer with mappers fused to it, which of them raised."""
    if who != "reducer or mapper":
        return who
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_qualname != "reducing.<locals>.reduced":
        trace = trace.tb_next
    return "reducer" if trace else "mapper"
