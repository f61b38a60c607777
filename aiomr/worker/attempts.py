"""The attempts that a worker holds: each gets its input, waits for a slot, runs, and leaves a report."""

import asyncio
import errno
import itertools
import logging
import os
import shutil
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from aiomr.protocol.attempts import Assignment, Done, Failed, Fault, Outcome, ShuffleInput, Stopped
from aiomr.protocol.pipe import Progress
from aiomr.protocol.sync import Report, Running, WantPermits
from aiomr.protocol.work import Piece, Work
from aiomr.worker.blobs import JobFolder
from aiomr.worker.calls import Refused, persistently
from aiomr.worker.fetch import Fetcher, all_of
from aiomr.worker.folder import remove_files
from aiomr.worker.holder import OutputHolder, Unavailable
from aiomr.worker.line import Line
from aiomr.worker.logs import AttemptLog
from aiomr.worker.prefetch import Prefetcher
from aiomr.worker.runners import Runner, Runners

MAX_REMEMBERED = 20_000  # ids of ended attempts: far more than can end while an answer is on its way

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    """The parts of a worker that its attempts use."""

    name: str
    slots: int
    budget_bytes: int
    scratch: str
    line: Line
    runners: Runners
    holder: OutputHolder
    fetcher: Fetcher
    prefetcher: Prefetcher


class Attempt:
    def __init__(self, owner: "Attempts", assignment: Assignment, job: JobFolder) -> None:
        self._owner, self.assignment, self.job = owner, assignment, job
        self.pieces: list[Piece] = []
        self.fetched: list[str] = []  # files to remove afterwards
        self.waiting_on: asyncio.Task[None] | None = None  # its input, or permits
        self.runner: Runner | None = None
        self.started_at = 0.0
        self.log: AttemptLog | None = None
        self._progress: Progress | None = None

    def lease(self, now_s: float) -> Running:
        if self.runner is None:
            return Running(self.assignment.id)
        if self._progress is None:
            return Running(self.assignment.id, now_s - self.started_at)
        return Running(
            self.assignment.id, now_s - self.started_at, self._progress.fraction, self._progress.tally
        )

    def logged(self, data: bytes) -> None:
        if self.log is None:
            self.log = self._owner.logs[self.assignment.id] = AttemptLog(
                self.assignment.job, self.assignment.id
            )
        self.log.add(data)

    def progressed(self, progress: Progress) -> None:
        if progress.attempt == self.assignment.id:
            self._progress = progress

    def wanted(self, want: WantPermits) -> None:
        self._owner.wait_on(self, self._owner.relay(self, want))

    def ended(self, outcome: Outcome) -> None:
        self._owner.finish(self, outcome)


class Attempts:
    def __init__(self, parts: Parts, reported: Callable[[], None]) -> None:
        self._parts, self._reported = parts, reported
        self.held: dict[str, Attempt] = {}
        self.reports: dict[str, Report] = {}  # until the coordinator has them
        self.logs: dict[str, AttemptLog] = {}
        self.ready: deque[Attempt] = deque()
        self._busy = 0
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._jobs: dict[str, JobFolder] = {}
        self._numbers = itertools.count()

    def assign(self, assignment: Assignment) -> None:
        if assignment.id in self.held or assignment.id in self._ended:
            return
        attempt = self.held[assignment.id] = Attempt(self, assignment, self._job(assignment.job))
        attempt.job.attempts += 1
        for source in assignment.inputs:
            if isinstance(source, ShuffleInput):
                self._parts.prefetcher.stop(assignment.job, source.stage)
        if assignment.inputs or not attempt.job.blobs.issuperset(assignment.blobs):
            self.wait_on(attempt, self._prepare(attempt))
        else:
            self.ready.append(attempt)
            self._fill_slots()

    def stop(self, attempt_ids: list[str]) -> None:
        """Each gets a report, even one whose assignment never came; if that comes late, it is ignored."""
        for attempt_id in attempt_ids:
            if (attempt := self.held.get(attempt_id)) is None:
                self._report(Report(attempt_id, Stopped()))
            elif attempt.runner is not None:
                attempt.runner.kill(Stopped())
            else:
                self.finish(attempt, Stopped())

    def drop(self, attempt_ids: list[str]) -> None:
        _in_background(remove_files, self._parts.holder.store.release(attempt_ids))

    def end_job(self, job_id: str) -> None:
        if (job := self._jobs.get(job_id)) is not None:
            job.ended = True
            if job.attempts:
                return  # the last of them comes back here
            self._jobs.pop(job_id).close()
        self._parts.holder.forget(job_id)
        self._parts.runners.forget(job_id)
        _in_background(_remove_job, job and job.path, self._parts.prefetcher.forget(job_id))

    def jobs(self) -> list[str]:
        return list(self._jobs.keys() | self._parts.prefetcher.jobs())

    def close(self) -> None:
        for attempt in self.held.values():
            if attempt.waiting_on is not None:
                attempt.waiting_on.cancel()
        for job in self._jobs.values():
            job.close()
        remove_files(self._parts.holder.store.release(list(self.held)))

    def wait_on(self, attempt: Attempt, coroutine: Coroutine[Any, Any, None]) -> None:
        attempt.waiting_on = asyncio.create_task(coroutine)

    async def relay(self, attempt: Attempt, want: WantPermits) -> None:
        assert attempt.runner is not None
        try:
            attempt.runner.send(await persistently(lambda: self._parts.line.permits(want)))
        except Refused as error:
            attempt.runner.kill(Failed(Fault("the coordinator refused to keep rate_per_s", str(error))))

    def finish(self, attempt: Attempt, outcome: Outcome) -> None:
        assignment, store = attempt.assignment, self._parts.holder.store
        del self.held[assignment.id]
        if attempt.waiting_on is not None:
            attempt.waiting_on.cancel()
        if attempt.log is not None:
            attempt.log.close()
        if not isinstance(outcome, Done):
            attempt.fetched += store.release([assignment.id])
        elif outcome.filled:
            outputs = store.finished.setdefault(assignment.job, {}).setdefault(assignment.stage, [])
            outputs.append((assignment.task, assignment.id))
        elapsed_s = 0.0
        if attempt.runner is not None:
            elapsed_s = time.monotonic() - attempt.started_at
            self._busy -= 1
            self._fill_slots()
        elif attempt in self.ready:
            self.ready.remove(attempt)
        remove_files(attempt.fetched)
        self._report(Report(assignment.id, outcome, elapsed_s))
        attempt.job.attempts -= 1
        if attempt.job.ended:
            self.end_job(assignment.job)

    def _report(self, report: Report) -> None:
        self.reports.setdefault(report.attempt, report)
        self._ended[report.attempt] = None
        if len(self._ended) > MAX_REMEMBERED:
            self._ended.popitem(last=False)
        self._reported()

    def _job(self, job_id: str) -> JobFolder:
        if job_id not in self._jobs:
            # Numbered, as an ended job may be needed again while its old folder is still being removed.
            path = f"{self._parts.scratch}/job-{next(self._numbers)}"
            self._jobs[job_id] = JobFolder(self._parts.line, job_id, path)
        return self._jobs[job_id]

    async def _prepare(self, attempt: Attempt) -> None:
        assignment = attempt.assignment
        try:
            if needed := [name for name in assignment.blobs if name not in attempt.job.blobs]:
                await all_of([attempt.job.get(name) for name in needed])
            if assignment.inputs:
                attempt.pieces = await self._parts.fetcher.fetch(assignment, attempt.fetched)
        except asyncio.CancelledError:
            remove_files(attempt.fetched)  # one may have been made since the attempt was stopped
            raise
        except Exception as error:
            attempt.waiting_on = None
            if assignment.id in self.held:
                self.finish(attempt, self._explain(error))
        else:
            attempt.waiting_on = None
            if assignment.id in self.held:
                self.ready.append(attempt)
                self._fill_slots()

    def _fill_slots(self) -> None:
        parts = self._parts
        while self.ready and self._busy < parts.slots:
            attempt = self.ready.popleft()
            try:
                path = parts.holder.store.path(attempt.assignment.id)
                if not attempt.job.blobs:
                    os.makedirs(attempt.job.path, 0o700, exist_ok=True)
                attempt.runner = parts.runners.take()
            except Exception as error:
                self.finish(attempt, self._explain(error))
                continue
            self._busy += 1
            attempt.started_at = time.monotonic()
            work = Work(
                attempt.assignment,
                attempt.pieces,
                attempt.job.path,
                path,
                parts.scratch,
                parts.budget_bytes,
                parts.name,
            )
            attempt.runner.start(work, attempt)

    def _explain(self, error: Exception) -> Outcome:
        if isinstance(error, Unavailable):
            return error.outcome
        summary = f"worker {self._parts.name} could not prepare the task"
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            summary = f"the disk of worker {self._parts.name} is full ({self._parts.scratch})"
        elif not isinstance(error, OSError | Refused):
            log.error("%s", summary, exc_info=error)
        return Failed(Fault(summary, f"{type(error).__name__}: {error}"), local=True)


def _remove_job(folder: str | None, prefetched: list[str]) -> None:
    remove_files(prefetched)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    """Removing large files takes long enough to delay a heartbeat."""
    asyncio.get_running_loop().run_in_executor(None, function, *arguments)
