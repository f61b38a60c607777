"""What the parts of one attempt share: its counts and progress, and its policy on bad records."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import length_hint
from typing import Any

import msgspec

from aiomr.plan.context import Context
from aiomr.protocol.attempts import MAX_LISTED_SKIPS, Fault, Tally
from aiomr.protocol.jobs import Options
from aiomr.protocol.work import Link, Work
from aiomr.runner.faults import TaskFailure
from aiomr.runner.loaded import LoadedJob

# A position is the number of a run of fused steps, then the ordinal of a record in that run's input.
RUN_SHIFT = 48


class Restart(BaseException):
    """The attempt must start over in this process, with what `Lessons` now holds."""


@dataclass(slots=True)
class Lessons:
    """What earlier passes of this attempt found out."""

    careful: bool = False  # follow each record, which costs a little time
    # Records that failed after some of their pairs had gone too far to be taken back.
    failures: Counter[int] = field(default_factory=Counter)
    bad: dict[int, Fault] = field(default_factory=dict)


@dataclass(slots=True)
class Attempt:
    work: Work
    link: Link
    job: LoadedJob
    context: Context
    lessons: Lessons
    on_error: Callable[[BaseException], object] | None
    tally: Tally = field(default_factory=Tally)
    skips: list[Fault] = field(default_factory=list)
    hot_keys: list[tuple[str, int]] = field(default_factory=list)
    receipt: dict[str, Any] = field(default_factory=dict)
    runs: int = 0
    # The input in hand: the progress before and after it, its records, and its units (records, or keys).
    _reading: tuple[float, float, int, int] = (0.0, 0.0, 0, 1)
    unread: Iterator[Any] | None = None  # over those units

    @property
    def options(self) -> Options:
        return self.work.assignment.options

    @property
    def may_skip(self) -> bool:
        return self.options.skip_bad_records > 0

    def new_run(self) -> int:
        """The first position of a new run of fused steps."""
        self.runs += 1
        return (self.runs - 1) << RUN_SHIFT

    def only_naming(self, first_position: int) -> bool:
        """Whether this attempt exists only to name a record of that run which killed its runner."""
        runs = {position >> RUN_SHIFT for position in self.work.assignment.bad}
        return not self.may_skip and first_position >> RUN_SHIFT in runs

    def reject(
        self, fault: Callable[[], Fault], error: BaseException | None = None, final: bool = True
    ) -> None:
        """Skip a bad record if the job allows it, and otherwise fail."""
        if self.tally.skipped < self.options.skip_bad_records:
            self.tally.skipped += 1
            if len(self.skips) < MAX_LISTED_SKIPS:
                self.skips.append(fault())
            return
        if error and self.on_error:
            self.on_error(error)
        found = fault()
        if self.may_skip:
            summary = f"{found.summary}, and skip_bad_records={self.options.skip_bad_records} is used up"
            found = msgspec.structs.replace(found, summary=summary)
        raise TaskFailure(found, final or self.may_skip) from None

    def reading(self, records: int, progress: float, units: int | None = None) -> None:
        """Note that more input is in hand, which takes the attempt to `progress`."""
        self.unread = None
        self.tally.records_in += records
        self._reading = (self._reading[1], progress, records, units or records or 1)

    def progress(self) -> tuple[float, Tally]:
        """May be called from another thread."""
        (before, after, records, units), unread = self._reading, self.unread
        left = 1.0 if unread is None else min((length_hint(unread) + 1) / units, 1.0)
        tally = msgspec.structs.replace(
            self.tally,
            records_in=self.tally.records_in - round(left * records),
            counters=dict(self.context.counters),
        )
        return after - (after - before) * left, tally
