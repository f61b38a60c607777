"""A submitted job: follow it, stop it, read what it made."""

import gc
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from aiomr.client.base import Client, NotFound
from aiomr.client.progress import QUIET_S, Display, open_display
from aiomr.client.terminal import printable, tell
from aiomr.protocol.attempts import Fault
from aiomr.protocol.errors import Error, JobFailed, UsageError
from aiomr.protocol.frames import Frame
from aiomr.protocol.jobs import JobState
from aiomr.protocol.views import JobView, LogView

if TYPE_CHECKING:
    import asyncio

    from aiomr.api.dataset import Dataset

T = TypeVar("T")
Pair = tuple[Any, Any]

_CANCEL_S = 30.0  # for a cancelled job to remove what it had staged


class Job:
    """A job on a cluster. While it runs, each attribute is read afresh."""

    __module__ = "aiomr"

    def __init__(self, client: Client, view: JobView, progress: bool | None = None) -> None:
        self.id = view.id
        self._client = client
        self._view = view
        self._progress = progress
        self._notes_told = 0
        self._skipped: list[Fault] | None = None
        self._deleted = False
        self.settled = False  # whether this program has waited for its end, or asked for it

    def __repr__(self) -> str:
        return f"<aiomr.Job {self.id} {self._view.name!r} {self._view.state}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def view(self) -> JobView:
        """All that the coordinator says of the job."""
        return self._refresh(0.0)

    @property
    def url(self) -> str:
        """Its page on the dashboard."""
        return self._client.job_url(self.id)

    @property
    def name(self) -> str:
        return self._view.name

    @property
    def state(self) -> JobState:
        return self.view.state

    @property
    def counters(self) -> dict[str, int | float]:
        """What tasks gave to `increment`, and each stage's records and bytes. Exact once it has succeeded."""
        return dict(self.view.counters)

    @property
    def stats(self) -> dict[str, int | float]:
        return msgspec.structs.asdict(self.view.stats)

    @property
    def files(self) -> list[str]:
        """The files that it wrote, in order."""
        return list(self.view.files)

    @property
    def skipped(self) -> list[Fault]:
        """The records that `skip_bad_records` passed over, each with `path`, `line`, `record` and `error`."""
        return self._skipped if self._skipped is not None else self._fetch_skipped()

    def logs(self) -> list[LogView]:
        """What its attempts printed and logged, each with `task`, `attempt`, `worker` and `text`."""
        return self._client.logs(self.id)

    def wait(self) -> Self:
        """Return the job once it has succeeded, or raise `JobFailed`. Ctrl-C cancels it."""
        try:
            self._follow(threading.Event())
        except KeyboardInterrupt:
            interrupt(self._client, self.id)
            raise
        return self._succeeded()

    def __await__(self) -> Generator[Any, None, Self]:
        """As `wait`. Cancelling the task that awaits a job cancels the job."""
        return self._wait_async().__await__()

    def cancel(self) -> None:
        """Stop the job, unless it has ended. `resume=` can take it up again."""
        self.settled = True
        if self._view.state == "running":
            self._client.cancel(self.id)
            self._refresh(_CANCEL_S)

    def delete(self) -> None:
        """Stop the job, forget it and free its space. Files that it wrote stay."""
        with suppress(NotFound):
            self._client.delete(self.id)
        self._deleted = self.settled = True
        if self._view.state == "running":
            self._view = msgspec.structs.replace(self._view, state="cancelled")

    def records(self) -> "Records":
        """Stream the job's pairs, in order, with `for` or `async for`. Waits for the job to end."""
        return Records(self)

    def collect(self) -> list[Pair]:
        """All of the job's pairs."""
        pairs: list[Pair] = []
        self._check_kept()
        collecting = gc.isenabled()
        gc.disable()  # none of this is garbage, and it would be scanned again each time it grew by a quarter
        try:
            for block in self._blocks():
                pairs += block
        finally:
            if collecting:
                gc.enable()
        return pairs

    def frames(self) -> Iterator[Frame]:
        """The job's records as they are stored."""
        self._check_kept()
        return self._client.frames(self.id)

    def dataset(self) -> "Dataset":
        """The job's records as input to later jobs, with no trip through this process."""
        from aiomr.api.dataset import kept_dataset

        self._check_kept()
        return kept_dataset(self.id)

    def _blocks(self) -> Iterator[list[Pair]]:
        from aiomr.records.results import pairs_in

        for frame in self.frames():
            yield pairs_in(frame)

    def _check_kept(self) -> None:
        if self._deleted:
            raise UsageError(f"job {self.id} was deleted, and its records with it")
        if not self.wait()._view.kept:
            raise UsageError(
                f"job {self.id} keeps no records: only a job made by run() does. Read its output instead"
            )

    def _fetch_skipped(self) -> list[Fault]:
        view = self.view
        skipped = self._client.skipped(self.id) if view.skipped else []
        if view.state != "running":
            self._skipped = skipped
        return skipped

    def _refresh(self, wait_s: float) -> JobView:
        if self._view.state == "running":
            view = self._client.job(self.id, wait_s)
            if self._view.state == "running":  # another thread may have seen the end meanwhile
                self._view = view
        return self._view

    def _follow(self, abandoned: threading.Event) -> None:
        view = self._refresh(QUIET_S)
        display = open_display(self._progress, view, self._link) if view.state == "running" else Display()
        with closing(display):
            while True:
                told, self._notes_told = self._notes_told, max(self._notes_told, len(view.notes))
                for note in view.notes[told:]:
                    display.note(note)
                display.show(view)
                if view.state != "running" or abandoned.is_set():
                    break
                view = self._refresh(display.every_s)
        if view.skipped and self._skipped is None:
            self._fetch_skipped()  # so that they can still be read when the cluster has closed

    def _link(self, signed_in: bool) -> str:
        return self._client.dashboard_link(self.id) if signed_in else self.url

    def _succeeded(self) -> Self:
        view, self.settled = self._view, True
        if view.state == "succeeded":
            return self
        message = view.error.message if view.error else ""
        message = message or f'job {self.id} was cancelled\nGo on:     resume="{self.id}"'
        raise JobFailed(printable(message), self) from self._client.cause(self.id)

    async def _wait_async(self) -> Self:
        import asyncio

        abandoned = threading.Event()
        try:
            await _in_thread(lambda: self._follow(abandoned))
        except asyncio.CancelledError:
            abandoned.set()
            await _in_thread(lambda: interrupt(self._client, self.id))
            raise
        return self._succeeded()


class Records:
    """One pass over a job's pairs, holding one frame of them at a time."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._blocks = job._blocks()
        self._pairs = chain.from_iterable(self._blocks)
        self._block: Iterator[Pair] = iter(())
        self._reading: asyncio.Future[list[Pair] | None] | None = None

    def __iter__(self) -> Iterator[Pair]:
        return self._pairs

    def __next__(self) -> Pair:
        return next(self._pairs)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Pair:
        while (pair := next(self._block, None)) is None:
            import asyncio

            if self._job._view.state == "running":
                await self._job
            # The read outlives a cancelled call, so that the next one gets its block.
            self._reading = self._reading or _in_thread(lambda: next(self._blocks, None))
            block = await asyncio.shield(self._reading)
            self._reading = None
            if block is None:
                raise StopAsyncIteration
            self._block = iter(block)
        return pair


def _in_thread(call: Callable[[], T]) -> "asyncio.Future[T]":
    """Unlike the threads of the loop's executor, these never run out, and never hold up an exit."""
    import asyncio
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="aiomr-wait", daemon=True).start()
    return asyncio.wrap_future(future)


def interrupt(client: Client, job: str) -> None:
    """Cancel a job on the way out of a wait, without waiting for a coordinator that is away."""
    with suppress(Error):
        client.hurried().cancel(job)
        tell(f'cancelled {job}; resume="{job}" keeps its finished tasks')
