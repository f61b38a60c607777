"""Writes to the database on a thread of its own, in groups, and tells the event loop what is on disk."""

import asyncio
import logging
import queue
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from aiomr.coordinator.database import open_database
from aiomr.protocol.auth import Refusal
from aiomr.protocol.errors import ClusterError
from aiomr.scheduler.entries import Entry

RETRY_S = 0.5
PATIENCE_S = 1.0  # for a refusal that ends as soon as the job that caused it is withdrawn
_FORGET = [f"DELETE FROM {table} WHERE job = ?" for table in ("entries", "blobs", "logs")]

log = logging.getLogger(__name__)

Rows = list[tuple[Any, ...]]


class _Write(NamedTuple):
    job: str
    sql: str
    values: Sequence[object]


class _Read(NamedTuple):
    sql: str
    values: Sequence[object]
    answer: asyncio.Future[Rows]


class _Waiter(NamedTuple):
    mark: int
    patient: bool
    answer: asyncio.Future[None]


class Journal:
    """Writes reach the disk in the order they were made. `mark` counts them.

    When the disk refuses a group, nothing of it is stored and it is tried again until it fits; meanwhile
    `failure` says why, and whoever waits for the disk is refused.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with ExitStack() as resources:
            self._db, self.boot = open_database(folder, resources)
            self._resources = resources.pop_all()
        self.mark = 0
        self.durable_mark = 0
        self.failure: str | None = None
        self._loop = asyncio.get_running_loop()
        self._encode = msgspec.msgpack.Encoder().encode
        self._unsent: list[_Write] = []
        self._waiters: list[_Waiter] = []
        self._failing_since_s = 0.0
        self._inbox: queue.SimpleQueue[list[_Write] | _Read | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="journal", daemon=True)
        self._thread.start()

    def replay(self) -> Iterator[tuple[str, Entry]]:
        """The stored entries. Only for start-up, before anything is written."""
        decode = msgspec.msgpack.Decoder(Entry).decode
        try:
            for job, entry in self._db.execute("SELECT job, entry FROM entries ORDER BY place"):
                yield job, decode(entry)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise ClusterError(f"the journal in {self._folder} is damaged: {error}") from None

    def append(self, job: str, entry: object) -> None:
        self.write(job, "INSERT INTO entries (job, entry) VALUES (?, ?)", (job, self._encode(entry)))

    def forget(self, job: str) -> None:
        for sql in _FORGET:
            self.write(job, sql, (job,))

    def write(self, job: str, sql: str, values: Sequence[object]) -> None:
        """The writes of one turn of the event loop are stored together or not at all."""
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent.append(_Write(job, sql, values))
        self.mark += 1

    async def read(self, sql: str, values: Sequence[object] = ()) -> Rows:
        """Sees every earlier write, unless the disk is refusing them."""
        self._send()
        answer: asyncio.Future[Rows] = self._loop.create_future()
        self._inbox.put(_Read(sql, values, answer))
        return await answer

    async def durable(self, mark: int | None = None, patient: bool = True) -> None:
        """Wait until the writes up to `mark`, or all so far, are on disk."""
        mark = self.mark if mark is None else mark
        if mark > self.durable_mark:
            waiter = _Waiter(mark, patient, self._loop.create_future())
            self._waiters.append(waiter)
            if self.failure:
                self._refuse_waiters(self.failure)
            await waiter.answer

    def require_health(self) -> None:
        if self.failure:
            raise Refusal(507, self.failure)

    async def close(self) -> None:
        self._send()
        self._inbox.put(None)
        await asyncio.to_thread(self._thread.join)
        self._resources.close()

    def _send(self) -> None:
        if self._unsent:
            self._inbox.put(self._unsent)
            self._unsent = []

    def _stored(self, mark: int) -> None:
        if self.failure:
            log.warning("the journal can be written again")
        self.durable_mark, self.failure = mark, None
        for waiter in self._waiters:
            if waiter.mark <= mark and not waiter.answer.done():
                waiter.answer.set_result(None)
        self._waiters = [waiter for waiter in self._waiters if not waiter.answer.done()]

    def _refused(self, cause: str) -> None:
        failure = f"the coordinator cannot write its journal in {self._folder}: {cause}. Free space there"
        if not self.failure:
            log.error(failure)
            self._failing_since_s = self._loop.time()
        self.failure = failure
        self._refuse_waiters(failure)

    def _refuse_waiters(self, failure: str) -> None:
        has_lasted = self._loop.time() - self._failing_since_s > PATIENCE_S
        for waiter in self._waiters:
            if (has_lasted or not waiter.patient) and not waiter.answer.done():
                waiter.answer.set_exception(Refusal(507, failure))
        self._waiters = [waiter for waiter in self._waiters if not waiter.answer.done()]

    # What follows runs on the journal's thread.

    def _serve(self) -> None:
        group: list[_Write] = []
        mark = 0
        while True:
            messages = self._take(RETRY_S if group else None)
            for message in messages:
                if isinstance(message, list):
                    group += message
                    mark += len(message)
            if group:
                group = self._commit(group, mark)
            for message in messages:
                if isinstance(message, _Read):
                    self._answer(message)
            if None in messages:
                return

    def _take(self, timeout_s: float | None) -> list[list[_Write] | _Read | None]:
        try:
            first = self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]

    def _commit(self, group: list[_Write], mark: int) -> list[_Write]:
        """Returns the writes that are still to be made."""
        group = _without_forgotten(group)
        try:
            with self._db:
                self._db.execute("BEGIN")
                for write in group:
                    self._db.execute(write.sql, write.values)
        except sqlite3.Error as error:
            self._loop.call_soon_threadsafe(self._refused, str(error))
            return group
        self._loop.call_soon_threadsafe(self._stored, mark)
        return []

    def _answer(self, read: _Read) -> None:
        result: Rows | Exception
        try:
            result = self._db.execute(read.sql, read.values).fetchall()
        except Exception as error:  # the reader's to handle: this thread must go on
            result = error
        self._loop.call_soon_threadsafe(_settle, read.answer, result)


def _settle(answer: asyncio.Future[Rows], result: Rows | Exception) -> None:
    if answer.done():
        return
    if isinstance(result, Exception):
        answer.set_exception(result)
    else:
        answer.set_result(result)


def _without_forgotten(group: list[_Write]) -> list[_Write]:
    """Leave out what a later write deletes, so that a job too large for the disk cannot block the rest."""
    forgotten_at = {write.job: place for place, write in enumerate(group) if write.sql == _FORGET[0]}
    return [write for place, write in enumerate(group) if place >= forgotten_at.get(write.job, 0)]
