"""Feeds events to the scheduler and carries out its commands."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from aiomr.coordinator.blobs import Blobs
from aiomr.coordinator.clock import Clock
from aiomr.coordinator.journal import Journal
from aiomr.coordinator.pacer import Pacer
from aiomr.coordinator.polls import Polls
from aiomr.coordinator.retention import EndedJob, expired
from aiomr.coordinator.settings import CoordinatorSettings
from aiomr.coordinator.task_logs import TaskLogs
from aiomr.protocol.auth import Refusal
from aiomr.protocol.frames import Bytes
from aiomr.protocol.jobs import BlobName, JobState, Submission
from aiomr.protocol.sync import Log, Orders, Sync
from aiomr.protocol.views import JobView
from aiomr.scheduler import events, views
from aiomr.scheduler.machine import Scheduler

PERMIT_PAUSE_S = 2.0  # after a restart, for the calls that the last boot allowed

log = logging.getLogger(__name__)


class Core:
    def __init__(self, settings: CoordinatorSettings, journal: Journal) -> None:
        self.settings, self.limits, self.journal = settings, settings.limits, journal
        self.clock = Clock()
        now_s = self.clock.now_s()
        self.scheduler = Scheduler(journal.boot, settings.scheduler, now_s, journal.replay())
        self.blobs = Blobs(journal)
        self.task_logs = TaskLogs(journal, self.limits.job_log_bytes)
        self.pacer = Pacer(now_s + PERMIT_PAUSE_S if journal.boot > 1 else 0.0)
        self.polls = Polls(journal, lambda worker: self.scheduler.orders(worker, self.clock.now_s()))
        self._readers: Counter[str] = Counter()  # of each job's kept records, just now
        self._read_at_s: dict[str, float] = {}
        self.totals: Counter[tuple[str, str]] = Counter()  # by metric and label
        self.closing = False
        # Each running job, with a flag that is set when it ends.
        self.running = {job: asyncio.Event() for job in self.jobs() if self.state(job) == "running"}
        self._ended_mark = 0
        self._last_poll: dict[str, Callable[[], bool]] = {}  # whether its connection is still open

    def step(self, event: events.Event) -> None:
        for command in self.scheduler.step(event, self.clock.now_s()):
            match command:
                case events.Wake():
                    self.polls.wake(command.worker)
                case events.Journal():
                    self.journal.append(command.job, command.entry)
                case events.StoreCode():
                    self.blobs.put(command.job, "code", command.code)
                case events.Ended():
                    self._end(command.job)
                case events.Forget():
                    self._forget(command.job)
        if self._ended_mark < 0:
            self._ended_mark = self.journal.mark

    def tick(self) -> None:
        # A worker that dies between two polls leaves no request to be cancelled, only a closed connection.
        for worker in [worker for worker, connected in self._last_poll.items() if not connected()]:
            self._hung_up(worker)
        self.step(events.Tick())
        self.polls.wake_for_drops(self.scheduler.workers)

    def sweep(self) -> None:
        """Delete the ended jobs that are past a limit."""
        ended = [
            EndedJob(
                max(self._read_at_s.get(job, 0.0), views.ended_at(self.scheduler, job) or 0.0),
                job,
                0 if self.settings.embedded else views.kept_bytes(self.scheduler, job),
                in_use=job in self._readers,
            )
            for job in self.jobs()
            if job not in self.running
        ]
        for job, limit in expired(ended, self.limits, self.clock.now_s()):
            log.info("job expired", extra={"job": job, "limit": limit})
            self.totals["jobs_expired", limit] += 1
            self.step(events.Delete(job))

    def holds(self, job: str) -> bool:
        """True also of a deleted job that has yet to clear up, or whose records a running job reads."""
        return job in self.scheduler.jobs

    def exists(self, job: str) -> bool:
        return self.holds(job) and not self.scheduler.jobs[job].deleted

    def jobs(self) -> list[str]:
        """Hidden ones too."""
        return list(filter(self.exists, self.scheduler.jobs))

    def state(self, job: str) -> JobState:
        return views.state(self.scheduler, job)

    def require(self, job: str) -> None:
        if not self.exists(job):
            raise Refusal(404, f"there is no job {job!r}: it was never submitted, or was deleted or expired")

    async def view(self, job: str, wait_s: float = 0.0) -> JobView:
        """The job, once it has ended or `wait_s` has passed."""
        if wait_s and (ended := self.running.get(job)):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await ended.wait()
        self.require(job)
        view = views.job(self.scheduler, job, self.clock.now_s())
        if view.state != "running":
            await self.endings_durable()
        return view

    async def endings_durable(self) -> None:
        """Nobody may hear that a job has ended while a restart could still undo that."""
        await self.journal.durable(self._ended_mark)

    async def submit(
        self, submission: Submission, blobs: Mapping[BlobName, Bytes], request_digest: bytes = b""
    ) -> JobView:
        """Start a job, unless its id is known, and return once it is on disk."""
        job = submission.id
        if not self.holds(job):
            self._admit(submission, blobs, request_digest)
            # Even if the submitter goes: a job that does not fit on the disk would block all other writes.
            await asyncio.shield(self._store_or_withdraw(job, self.journal.mark))
        elif self.exists(job):
            await self.journal.durable()
        else:
            raise Refusal(409, f"job {job} is being deleted: try again later")
        return await self.view(job)

    async def sync(self, sync: Sync, connected: Callable[[], bool]) -> Orders:
        for piece in sync.logs:
            self._store_log(piece, sync.worker)
        # A worker that is known says hello too, whenever the scheduler asks what it holds.
        if (hello := sync.hello) and sync.worker not in self.scheduler.workers:
            log.info("worker joined", extra={"worker": hello.name, "url": hello.url, "slots": hello.slots})
        self.step(sync)
        self._count(sync)
        if sync.wait_s > 0 or sync.hello:
            self._last_poll[sync.worker] = connected
        try:
            if sync.reports:
                # The orders that these reports set off go out meanwhile, through the open polls.
                await self.journal.durable()
            elif sync.wait_s > 0 and not sync.hello and not self.closing:
                return await self.polls.poll(sync.worker, sync.wait_s, connected)
            return await self.polls.answer(sync.worker) if connected() else Orders()
        except asyncio.CancelledError:
            if sync.wait_s > 0:
                self._hung_up(sync.worker)
            raise

    @contextlib.contextmanager
    def reading(self, job: str) -> Iterator[None]:
        """Keeps a job from expiring while its records are read."""
        self._readers[job] += 1
        try:
            yield
        finally:
            self._readers -= Counter([job])
            self._touch(job)

    def _touch(self, job: str) -> None:
        if self.holds(job):
            self._read_at_s[job] = self.clock.now_s()

    def _admit(self, submission: Submission, blobs: Mapping[BlobName, Bytes], request_digest: bytes) -> None:
        self.journal.require_health()
        if len(self.running) >= self.limits.running_jobs:
            detail = f"{len(self.running):,} jobs are running or waiting, which is the limit: try again later"
            raise Refusal(429, detail, {"Retry-After": "1"})
        job = submission.id
        for name, data in blobs.items():
            self.blobs.put(job, name, data)
        if request_digest:
            self.blobs.put(job, "request", request_digest)
        self.running[job] = asyncio.Event()
        for used in submission.uses:
            self._touch(used)
        self.totals["jobs_submitted", ""] += 1
        log.info("job submitted", extra={"job": job, "job_name": submission.options.name})
        self.step(events.Submit(submission, list(blobs)))

    async def _store_or_withdraw(self, job: str, mark: int) -> None:
        try:
            await self.journal.durable(mark, patient=False)
        except Refusal:
            self.step(events.Delete(job))
            raise

    def _end(self, job: str) -> None:
        self._ended_mark = -1  # known once the rest of this step's entries are written
        if ended := self.running.pop(job, None):
            ended.set()
            state = self.state(job) if self.exists(job) else "cancelled"
            self.totals["jobs_ended", state] += 1
            log.info("job ended", extra={"job": job, "state": state})
        self.pacer.forget(job)
        self.blobs.uncache(job)

    def _forget(self, job: str) -> None:
        self._end(job)
        self._read_at_s.pop(job, None)
        self.task_logs.forget(job)
        self.journal.forget(job)

    def _store_log(self, piece: Log, worker: str) -> None:
        if self.exists(piece.job):
            task, name = views.attempt_label(self.scheduler, piece.attempt) or ("", worker)
            self.task_logs.add(piece, task, name)

    def _count(self, sync: Sync) -> None:
        self.totals["syncs", ""] += 1
        for report in sync.reports:
            self.totals["reports", type(report.outcome).__name__] += 1

    def _hung_up(self, worker: str) -> None:
        self._last_poll.pop(worker, None)
        if not self.closing and not self.polls.is_polling(worker):
            log.info("worker hung up", extra={"worker_id": worker})
            self.step(events.Disconnected(worker))
