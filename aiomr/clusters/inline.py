"""A cluster in this process: the real scheduler and the real runner, called in turn."""

import os
import shutil
import tempfile
import threading
import time
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from aiomr.client.base import Client, NotFound
from aiomr.clusters.base import Deployment
from aiomr.clusters.link import LoneLink
from aiomr.protocol import PROTOCOL_VERSION
from aiomr.protocol.attempts import (
    PLAN_STAGE,
    Assignment,
    Done,
    Failed,
    Fault,
    Outcome,
    PartInput,
    Range,
    Stopped,
)
from aiomr.protocol.errors import ClusterError, UsageError
from aiomr.protocol.frames import Frame, read_frames
from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.outputs import read_index, spans_in
from aiomr.protocol.sync import Hello, Report, Running, Sync
from aiomr.protocol.views import JobView, LogView, WorkerView
from aiomr.protocol.work import Piece, Work
from aiomr.runner import attempt
from aiomr.scheduler import views
from aiomr.scheduler.events import Cancel, Delete, Event, Forget, StoreCode, Submit, Tick
from aiomr.scheduler.machine import Scheduler
from aiomr.scheduler.settings import Settings

NAME = "inline"
SLOTS = 2  # as planning is told, so that a test meets more than one split
BUDGET_BYTES = 256 << 20
# The scheduler hands out the largest tasks first. Taking many at once lets them run in input order.
_TAKEN_AT_ONCE = 256


class Inline(Deployment, Client):
    """A job runs to its end inside `submit`, one attempt at a time."""

    url = "inline:"
    token = ""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="aiomr-inline-")
        self._scheduler = Scheduler(1, Settings(), self._now_s())
        self._lock = threading.RLock()
        self._in_task = False
        self._closed = False
        self._held: dict[str, Assignment] = {}
        self._causes: dict[str, BaseException] = {}
        self._link = LoneLink()
        hello = Hello(
            NAME, NAME, NAME, self.url, _TAKEN_AT_ONCE, BUDGET_BYTES, os.getpid(), PROTOCOL_VERSION, []
        )
        self._step(Sync(NAME, hello))

    def client(self, job: str | None = None) -> Client:
        return self

    def close(self) -> None:
        self._closed = True
        shutil.rmtree(self._folder, ignore_errors=True)

    def submit(self, submission: Submission, blobs: dict[BlobName, bytes]) -> JobView:
        with self._lock:
            self._check_open()
            if self._in_task:
                raise UsageError("a task cannot run a job: run it in the script, and use its result here")
            os.mkdir(self._path(submission.id))
            for name, blob in blobs.items():
                self._store(submission.id, name, blob)
            options = replace(submission.options, backups=False)
            self._step(Submit(replace(submission, options=options), list(blobs)))
            self._run(submission.id)
            return self.job(submission.id)

    def job(self, job: str, wait_s: float = 0.0) -> JobView:
        with self._about(job):
            return views.job(self._scheduler, job, self._now_s())

    def jobs(self) -> list[JobView]:
        with self._lock:
            return [self.job(job) for job in views.job_ids(self._scheduler)]

    def cancel(self, job: str) -> None:
        with self._about(job):
            self._step(Cancel(job))
            self._run(job)

    def delete(self, job: str) -> None:
        with self._about(job):
            self._step(Delete(job))
            self._sync([])

    def frames(self, job: str) -> Iterator[Frame]:
        self._check_open()
        with self._about(job):
            parts = views.result(self._scheduler, job)
        if parts is None:
            raise ClusterError(f"the records of {job} are lost")
        for part in parts:
            path = self._output_path(part.attempt)
            spans = spans_in(read_index(path), Range())
            with open(path, "rb") as file:
                for offset, length in spans:
                    file.seek(offset)
                    yield from read_frames(file.read, length)

    def skipped(self, job: str) -> list[Fault]:
        with self._about(job):
            return views.skipped(self._scheduler, job)

    def logs(self, job: str) -> list[LogView]:
        return []  # tasks print to this process's own streams

    def workers(self) -> list[WorkerView]:
        with self._lock:
            return [replace(worker, slots=SLOTS) for worker in views.workers(self._scheduler)]

    def job_url(self, job: str) -> str:
        return self.url + job

    def cause(self, job: str) -> BaseException | None:
        return self._causes.get(job)

    def _run(self, job: str) -> None:
        self._sync([])
        while self._held or views.state(self._scheduler, job) == "running":
            if not self._held:  # a retry is waiting out its pause
                time.sleep(0.01)
                self._sync([])
                self._step(Tick())
                continue
            assignment = min(self._held.values(), key=lambda held: (held.stage, held.task))
            started_s = time.monotonic()
            outcome = self._attempt(assignment)
            del self._held[assignment.id]
            self._sync([Report(assignment.id, outcome, time.monotonic() - started_s)])

    def _attempt(self, assignment: Assignment) -> Outcome:
        if assignment.stage == PLAN_STAGE:
            assignment = replace(assignment, cluster_slots=SLOTS)
        output_path = self._output_path(assignment.id)
        pieces = list(self._pieces(assignment))
        work = Work(
            assignment, pieces, self._path(assignment.job), output_path, self._folder, BUDGET_BYTES, NAME
        )
        raised: list[BaseException] = []

        def keep_last(error: BaseException) -> None:
            raised[:] = [error]

        self._in_task = True
        try:
            outcome: Outcome = attempt.execute(work, self._link, in_place=True, on_error=keep_last)
        finally:
            self._in_task = False
        if isinstance(outcome, Failed) and raised:
            self._causes[assignment.job] = raised[0]
            if isinstance(raised[0], BdbQuit):  # whoever left the debugger wants no retry to open it again
                outcome = replace(outcome, final=True)
        if not isinstance(outcome, Done):
            self._drop(assignment.id)
        return outcome

    def _pieces(self, assignment: Assignment) -> Iterator[Piece]:
        for number, source in enumerate(assignment.inputs):
            if isinstance(source, PartInput):
                outputs, wanted = [(assignment.task, source.attempt)], Range()
            else:
                outputs = views.holding(self._scheduler, assignment.job, source.stage, NAME).outputs
                wanted = source.range
            for task, output in outputs:
                path = self._output_path(output)
                if spans := spans_in(read_index(path), wanted):
                    yield Piece(number, task, output, NAME, path, spans)

    def _sync(self, reports: list[Report]) -> None:
        while True:
            self._step(Sync(NAME, running=[Running(held) for held in self._held], reports=reports))
            orders = self._scheduler.orders(NAME, self._now_s())
            self._held.update((assignment.id, assignment) for assignment in orders.assignments)
            for dropped in orders.drop:
                self._drop(dropped)
            for job in orders.ended:
                attempt.forget(job)
            reports = [Report(killed, Stopped()) for killed in orders.kill if self._held.pop(killed, None)]
            if not reports:
                return

    def _step(self, event: Event) -> None:
        for command in self._scheduler.step(event, self._now_s()):
            if isinstance(command, StoreCode):
                self._store(command.job, "code", command.code)
            elif isinstance(command, Forget):
                self._causes.pop(command.job, None)
                shutil.rmtree(self._path(command.job), ignore_errors=True)

    @contextmanager
    def _about(self, job: str) -> Iterator[None]:
        with self._lock:
            try:
                views.state(self._scheduler, job)
            except KeyError:
                raise NotFound(f"there is no job {job!r} on this inline cluster") from None
            yield

    def _check_open(self) -> None:
        if self._closed:
            raise ClusterError(
                "this inline cluster is closed: read a job's results before leaving its `with`"
            )

    def _store(self, job: str, name: BlobName, blob: bytes) -> None:
        with open(self._path(job, name), "wb") as file:
            file.write(blob)

    def _drop(self, output: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._output_path(output))

    def _output_path(self, output: str) -> str:
        return self._path(output + ".out")

    def _path(self, *names: str) -> str:
        return os.path.join(self._folder, *names)

    @staticmethod
    def _now_s() -> float:
        return _EPOCH_S + time.monotonic()


_EPOCH_S = time.time() - time.monotonic()
