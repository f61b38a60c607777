"""Running fused steps of which some are async: many records at once, with the output in input order."""

import asyncio
import inspect
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from aiomr.plan.context import pending_counts
from aiomr.plan.steps import AsyncMap
from aiomr.protocol.sync import WantPermits
from aiomr.records.blocks import Block
from aiomr.runner.calls import NOT_THE_RECORD, culprit
from aiomr.runner.collector import Collector
from aiomr.runner.event_loop import Announcer, LoopThread
from aiomr.runner.state import Attempt
from aiomr.runner.streams import Stream, captured, returned_pairs
from aiomr.runner.units import Units, crash, spare

FIRST_BACKOFF_S = 0.1
MAX_BACKOFF_S = 10.0
LATE_S = 0.02  # a permit that could not be used within this time has lapsed
RECORDS_PER_CALL = 8  # how far input runs ahead of a slow call, for each call in flight

Counts = list[tuple[str, int | float]]


class _Failure(Exception):
    def __init__(self, error: BaseException, final: bool) -> None:
        self.error, self.final = error, final


class AsyncStep:
    def __init__(self, attempt: Attempt, step: AsyncMap) -> None:
        self.concurrency = step.concurrency
        self._attempt, self._step = attempt, step
        self._function: Callable[..., Any] = attempt.job.load(step.function)
        self._in_flight = asyncio.Semaphore(step.concurrency)
        self._queue = asyncio.Lock()
        self._permits: deque[float] = deque()

    async def call(self, key: Any, value: Any, counts: Counts) -> list[Any]:
        options = self._attempt.options
        retries = max(options.retries, self._attempt.may_skip)
        async with self._in_flight:
            for tried in range(retries + 1):
                if tried:
                    await asyncio.sleep(
                        min(FIRST_BACKOFF_S * 2**tried, MAX_BACKOFF_S) * random.uniform(0.25, 0.5)
                    )
                if self._step.rate_per_s:
                    await self._permit(self._step.rate_per_s)
                own: Counts = []
                pending_counts.set(own)
                try:
                    pairs = await self._once(key, spare(value))
                except (asyncio.CancelledError, *NOT_THE_RECORD):
                    raise
                except BaseException as error:
                    failure = _Failure(error, final=True)
                else:
                    counts += own
                    return pairs
        raise failure

    async def _once(self, key: Any, value: Any) -> list[Any]:
        timeout_s = self._attempt.options.record_timeout_s
        try:
            async with asyncio.timeout(timeout_s) as deadline:
                result = self._function(key, value)
                if inspect.isasyncgen(result):
                    return [next(captured(iter([pair]))) async for pair in result]
                return list(captured(iter(returned_pairs(await result))))
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no answer within record_timeout_s={timeout_s:g}") from None
            raise
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise RuntimeError("the call was cancelled") from error

    async def _permit(self, rate_per_s: float) -> None:
        now = asyncio.get_running_loop().time
        async with self._queue:
            while True:
                if not self._permits:
                    count = max(1, min(int(rate_per_s / 20), 1000))
                    want = WantPermits(self._attempt.work.assignment.job, self._step.id, rate_per_s, count)
                    got = await asyncio.to_thread(self._attempt.link.permits, want)
                    self._permits.extend(now() + got.after_s + i * got.spacing_s for i in range(count))
                due = self._permits.popleft()
                await asyncio.sleep(due - now())
                if now() - due < LATE_S:
                    return


class AsyncCalls:
    def __init__(
        self,
        attempt: Attempt,
        steps: Sequence[Stream | AsyncStep],
        who: str,
        for_shuffle: bool,
        limit: int | None,
    ) -> None:
        self._attempt, self._steps, self._who, self._limit = attempt, steps, who, limit
        self._collector = Collector(for_shuffle, careful=True)
        self._first_position = attempt.new_run()
        self._window = RECORDS_PER_CALL * max(
            step.concurrency for step in steps if isinstance(step, AsyncStep)
        )
        self._emitted = 0
        self._announcer = Announcer(attempt.link.position, self._first_position)
        attempt.job.loop_thread = attempt.job.loop_thread or LoopThread()
        self._loop = attempt.job.loop_thread.loop

    def run(self, inputs: Iterable[Units]) -> Iterator[Block]:
        started: deque[tuple[Units, int, Future[Any]]] = deque()
        try:
            for ordinal, (units, row, position) in enumerate(self._records(inputs)):
                through = self._announcer.following(
                    self._record(units.keys[row], units.values[row]), position
                )
                started.append((units, row, asyncio.run_coroutine_threadsafe(through, self._loop)))
                while started and (len(started) >= self._ahead(ordinal) or started[0][2].done()):
                    yield from self._finish(*started.popleft())
            while started:
                yield from self._finish(*started.popleft())
            if self._collector.rows:
                yield self._collector.flush()
        finally:
            for _, _, future in started:
                future.cancel()

    def _ahead(self, ordinal: int) -> int:
        """For `take`, no more calls than would be enough if records go on giving pairs as they have."""
        if self._limit is None:
            return self._window
        return min(self._window, max(self._limit - self._emitted, (ordinal - self._emitted) // 2))

    def _records(self, inputs: Iterable[Units]) -> Iterator[tuple[Units, int, int]]:
        attempt, first = self._attempt, self._first_position
        only_naming = attempt.only_naming(first)
        for units in inputs:
            rows = iter(range(len(units.keys)))
            attempt.unread = attempt.unread if self._first_position else rows
            for row in rows:
                if cause := attempt.work.assignment.bad.get(first + row):
                    attempt.reject(partial(units.fault, row, self._who, crash(cause), attempt.job.lines))
                elif not only_naming:
                    yield units, row, first + row
            first += len(units.keys)

    def _finish(self, units: Units, row: int, future: Future[Any]) -> Iterator[Block]:
        attempt, collector = self._attempt, self._collector
        held = len(collector.rows)
        self._announcer.repeat()
        try:
            pairs, counts = future.result()
            collector.extend(iter(pairs))
        except Exception as raised:
            collector.discard_from(held)
            error, final = (raised.error, raised.final) if isinstance(raised, _Failure) else (raised, False)
            who = "mapper" if final else culprit(error, self._who)
            attempt.reject(partial(units.fault, row, who, error, attempt.job.lines), error, final)
            return
        attempt.context.add(counts)
        self._emitted += len(pairs)
        if collector.rows and (len(collector.rows) >= collector.room or self._limit is not None):
            yield collector.flush()

    async def _record(self, key: Any, value: Any) -> tuple[list[Any], Counts]:
        pairs: list[Any] = [(key, value)]
        counts: Counts = []
        for step in self._steps:
            if not isinstance(step, AsyncStep):
                pairs = self._plain(step, pairs, counts)
            elif len(pairs) == 1:
                pairs = await step.call(pairs[0][0], pairs[0][1], counts)
            else:
                pairs = await _spread(step, pairs, counts)
        return pairs, counts

    def _plain(self, step: Stream, pairs: list[Any], counts: Counts) -> list[Any]:
        for _ in range(1 + self._attempt.may_skip):
            own: Counts = []
            pending_counts.set(own)
            try:
                pairs = list(captured(step((key, spare(value)) for key, value in pairs)))
            except NOT_THE_RECORD:
                raise
            except BaseException as error:
                failure = _Failure(error, final=False)
            else:
                counts += own
                return pairs
        raise failure


async def _spread(step: AsyncStep, pairs: list[Any], counts: Counts) -> list[Any]:
    """Call a step for each of one record's many pairs."""
    results: list[list[Any]] = [[] for _ in pairs]
    waiting = iter(enumerate(pairs))

    async def work() -> None:
        for index, (key, value) in waiting:
            results[index] = await step.call(key, value, counts)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(pairs), step.concurrency)):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [pair for result in results for pair in result]
