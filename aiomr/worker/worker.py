"""A worker, put together, and its conversation with the coordinator."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from aiomr.protocol import PROTOCOL_VERSION, tls
from aiomr.protocol.attempts import PLAN_STAGE, Done, Failed, Fault
from aiomr.protocol.errors import ClusterError, UsageError
from aiomr.protocol.open_files import allow_open_files
from aiomr.protocol.sync import Hello, Orders, Report, Running, Sync
from aiomr.worker import address, machine
from aiomr.worker.attempts import Attempts, Parts
from aiomr.worker.calls import Caller, Refused, Unreachable, persistently
from aiomr.worker.fetch import REQUESTS_PER_PEER, Fetcher, all_of
from aiomr.worker.folder import open_folder
from aiomr.worker.forks import ForkServer
from aiomr.worker.holder import OutputHolder
from aiomr.worker.line import Line
from aiomr.worker.prefetch import Prefetcher
from aiomr.worker.runners import Runners
from aiomr.worker.server import WorkerSettings
from aiomr.worker.store import Store

T = TypeVar("T")

BUSY_WAIT_S = 0.25
IDLE_WAIT_S = 1.0
WATCH_EVERY_S = 0.1
BATCH_S = 0.01  # how long a report may wait for company, while the slots have enough to go on with
FAREWELL_S = 2.0
# A report is answered only once it is journalled, and the next stage's need not wait for that.
REPORTS_AT_ONCE = 4

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: WorkerSettings, parts: Parts, memory_bytes: int) -> None:
        self._settings, self._parts, self._memory_bytes = settings, parts, memory_bytes
        self._attempts = Attempts(parts, self._reported)
        self._loop = asyncio.get_running_loop()
        self._url = ""
        self._known = False  # to the coordinator, now
        self._welcomed = False  # ever
        self._away = False
        self._draining = False
        self.signal_number: int | None = None  # the last that it was sent
        self._news, self._busy, self._done = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._batch: asyncio.TimerHandle | None = None
        self._on_their_way: set[str] = set()  # attempts whose reports an open request carries

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, settings: WorkerSettings, forks: ForkServer, line_of: Callable[[Caller, str], Line]
    ) -> AsyncIterator["Worker"]:
        slots = machine.usable_cores() if settings.slots is None else settings.slots
        memory_bytes = settings.memory_bytes or machine.default_memory_bytes()
        if slots < 1:
            raise UsageError(f"a worker needs at least one slot, not {slots}")
        allow_open_files()
        worker_id = "w-" + os.urandom(6).hex()
        async with contextlib.AsyncExitStack() as stack:
            folder = stack.enter_context(open_folder(settings.work_dir))
            runners = stack.enter_context(contextlib.closing(Runners(forks, slots)))
            coordinator, peers = [
                await stack.enter_async_context(
                    contextlib.aclosing(Caller(settings.token, settings.tls_ca, settings.silence_s, per_host))
                )
                for per_host in (0, REQUESTS_PER_PEER)
            ]
            line = line_of(coordinator, settings.url)
            holder = OutputHolder(worker_id, Store(folder.outputs), line)
            prefetcher = stack.enter_context(
                contextlib.closing(Prefetcher(peers, folder.scratch, memory_bytes))
            )
            parts = Parts(
                name=settings.name or f"{socket.gethostname()}-{os.getpid()}",
                slots=slots,
                budget_bytes=machine.budget_bytes(memory_bytes, slots),
                scratch=folder.scratch,
                line=line,
                runners=runners,
                holder=holder,
                fetcher=Fetcher(peers, folder.scratch, holder, prefetcher),
                prefetcher=prefetcher,
            )
            worker = cls(settings, parts, memory_bytes)
            stack.callback(worker._attempts.close)
            stack.callback(runners.close)  # first, so that nothing writes to what is being removed
            yield worker

    async def run(self) -> None:
        """Work until drained. Raises `ClusterError` if the coordinator will not have us."""
        context = tls.server_context(self._settings.tls_cert, self._settings.tls_key)
        app = self._parts.holder.application(self._settings.token)
        server = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await server.setup()

        async def work() -> None:
            host = self._settings.advertise or await self._insist(
                lambda: address.own_address(self._settings.url)
            )
            sock, self._url = address.listen(host, self._settings.port, context is not None)
            await web.SockSite(server, sock, ssl_context=context).start()
            await all_of([self._poll(), self._watch(), *(self._push() for _ in range(REPORTS_AT_ONCE))])

        working = asyncio.create_task(work())
        working.add_done_callback(lambda _: self._done.set())
        try:
            await self._done.wait()
            if working.done():
                working.result()
            await self._leave(working)
        finally:
            working.cancel()
            await asyncio.wait([working])
            await server.cleanup()

    def drain(self, signal_number: int) -> None:
        self.signal_number = signal_number
        if self._draining or not self._welcomed or (self._away and not self._attempts.held):
            self._done.set()
            return
        log.info("draining for at most %g s; a second signal ends the worker now", self._settings.drain_s)
        self._draining = True
        self._loop.call_later(self._settings.drain_s, self._done.set)
        self._attempts.stop([key for key, attempt in self._attempts.held.items() if attempt.runner is None])
        self._news.set()

    async def _leave(self, working: asyncio.Task[None]) -> None:
        self._draining = True
        with contextlib.suppress(TimeoutError, Unreachable, Refused):
            async with asyncio.timeout(FAREWELL_S):
                self._attempts.stop(sorted(self._attempts.held, key=self._is_running))
                while self._attempts.held:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                working.cancel()
                self._on_their_way.clear()
                if self._welcomed:
                    last = msgspec.structs.replace(self._sync(0), leaving=True)
                    await self._parts.line.sync(last)

    def _is_running(self, attempt_id: str) -> bool:
        return self._attempts.held[attempt_id].runner is not None

    async def _poll(self) -> None:
        while True:
            await self._insist(lambda: self._exchange(BUSY_WAIT_S if self._attempts.held else IDLE_WAIT_S))

    async def _push(self) -> None:
        while True:
            await self._news.wait()
            if self._news.is_set():  # else another of these has taken it
                await self._insist(lambda: self._exchange(0))

    async def _watch(self) -> None:
        while True:
            await self._busy.wait()
            await asyncio.sleep(WATCH_EVERY_S)
            self._parts.runners.watch()
            if not self._attempts.held:
                self._busy.clear()

    def _reported(self) -> None:
        if len(self._attempts.ready) <= 2 * self._parts.slots:
            self._news.set()
        elif self._batch is None:
            self._batch = self._loop.call_later(BATCH_S, self._news.set)

    async def _insist(self, request: Callable[[], Awaitable[T]]) -> T:
        async def noting_absence() -> T:
            try:
                return await request()
            except Unreachable as error:
                if not self._away:
                    log.warning(
                        "cannot reach the coordinator at %s (%s); still trying", self._settings.url, error
                    )
                # Orders may have been lost with the answer, and a `Hello` has them given again.
                self._away, self._known = True, False
                if self._draining and not self._attempts.held:
                    self._done.set()
                raise

        try:
            return await persistently(noting_absence)
        except Refused as error:
            raise ClusterError(f"cannot work for the coordinator at {self._settings.url}: {error}") from None

    async def _exchange(self, wait_s: float) -> None:
        if not wait_s:
            self._news.clear()
            if self._batch is not None:
                self._batch.cancel()
                self._batch = None
        sync = self._sync(wait_s)
        carried = {report.attempt for report in sync.reports}
        self._on_their_way |= carried
        try:
            orders = await self._parts.line.sync(sync)
        except Refused as error:
            if error.status != 413 or not sync.reports:
                raise
            self._shrink_largest(sync.reports, str(error))
            raise Unreachable(str(error)) from None
        finally:
            self._on_their_way -= carried
        if orders.unknown:
            self._known = False
            self._news.set()
            if sync.hello is not None:
                raise Unreachable("it does not take our registration")
            return
        if self._away or not self._welcomed:
            log.info("worker %s, at %s, is working for %s", self._parts.name, self._url, self._settings.url)
        self._known, self._welcomed, self._away = self._known or sync.hello is not None, True, False
        self._delivered(sync)
        self._obey(orders)

    def _sync(self, wait_s: float) -> Sync:
        attempts, now_s = self._attempts, time.monotonic()
        if not self._known:  # the outputs that a `Hello` lists come with the reports that explain them
            unsent = list(attempts.reports)
        else:  # a long poll carries no report, as the coordinator would then not keep it open
            unsent = [] if wait_s else [key for key in attempts.reports if key not in self._on_their_way]
        running = [attempt.lease(now_s) for attempt in attempts.held.values()]
        return Sync(
            worker=self._parts.holder.worker,
            hello=None if self._known else self._hello(),
            running=running + [Running(key) for key in attempts.reports.keys() - unsent],
            reports=[attempts.reports[key] for key in unsent],
            logs=[text for kept in attempts.logs.values() if (text := kept.undelivered())],
            wait_s=wait_s if self._known else 0,
            draining=self._draining,
        )

    def _hello(self) -> Hello:
        parts = self._parts
        return Hello(
            worker=parts.holder.worker,
            name=parts.name,
            host=socket.gethostname(),
            url=self._url,
            slots=parts.slots,
            memory_bytes=self._memory_bytes,
            pid=os.getpid(),
            protocol=PROTOCOL_VERSION,
            outputs=[
                attempt for attempt in parts.holder.store.attempts() if attempt not in self._attempts.held
            ],
            jobs=self._attempts.jobs(),
        )

    def _shrink_largest(self, reports: list[Report], detail: str) -> None:
        largest = max(reports, key=lambda report: len(msgspec.msgpack.encode(report)))
        if isinstance(largest.outcome, Done):
            self._attempts.drop([largest.attempt])
        failed = Failed(Fault("the task's report is too large for the coordinator", detail))
        self._attempts.reports[largest.attempt] = Report(largest.attempt, failed, largest.elapsed_s)

    def _delivered(self, sync: Sync) -> None:
        attempts = self._attempts
        for report in sync.reports:
            attempts.reports.pop(report.attempt, None)
        for text in sync.logs:
            if text.attempt in attempts.logs:
                attempts.logs[text.attempt].delivered(text)
        for key in [key for key in attempts.logs if key not in attempts.held]:
            if attempts.logs[key].undelivered() is None:
                del attempts.logs[key]

    def _obey(self, orders: Orders) -> None:
        attempts = self._attempts
        attempts.stop(orders.kill)
        for job in orders.ended:
            attempts.end_job(job)
        for prefetch in orders.prefetch:
            self._parts.prefetcher.order(prefetch)
        if self._draining:
            attempts.stop([given.id for given in orders.assignments if given.id not in attempts.held])
        for assignment in orders.assignments:
            if assignment.stage == PLAN_STAGE and assignment.cluster_slots < self._settings.cluster_slots:
                assignment = msgspec.structs.replace(assignment, cluster_slots=self._settings.cluster_slots)
            attempts.assign(assignment)
            self._busy.set()
        if orders.drop:
            attempts.drop(orders.drop)
        if orders.drained:
            self._done.set()
