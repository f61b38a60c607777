"""Turns an assignment's inputs into pieces of local files."""

import asyncio
import itertools
from collections.abc import Coroutine
from typing import Any, TypeVar

from aiomr.protocol import routes
from aiomr.protocol.attempts import Assignment, FetchFailed, Holder, PartInput, ShuffleInput
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.work import Piece
from aiomr.worker import transfer
from aiomr.worker.calls import Caller, Refused, Unreachable, save
from aiomr.worker.holder import OutputHolder, Unavailable, lost
from aiomr.worker.prefetch import Prefetcher
from aiomr.worker.transfer import WantPieces

T = TypeVar("T")

REQUESTS_PER_PEER = 4


class Fetcher:
    def __init__(
        self, peers: Caller, folder: str, own: OutputHolder | None = None, cache: Prefetcher | None = None
    ) -> None:
        self._peers, self._folder, self._own, self._cache = peers, folder, own, cache
        self._numbers = itertools.count()

    async def fetch(self, assignment: Assignment, made: list[str]) -> list[Piece]:
        """Raises `Unavailable`, or `OSError` for our own disk. The caller removes the paths put in `made`."""
        requests = []
        for number, source in enumerate(assignment.inputs):
            if isinstance(source, PartInput):
                requests.append(self._part(number, assignment.task, source, made))
            else:
                requests += [self._share(number, assignment.job, source, at, made) for at in source.holders]
        return [piece for pieces in await all_of(requests) for piece in pieces]

    async def _share(
        self, number: int, job: str, source: ShuffleInput, holder: Holder, made: list[str]
    ) -> list[Piece]:
        if self._own is not None and holder.worker == self._own.worker:
            found = await self._own.find(WantPieces(job, source.stage, holder.digest, source.range))
            return [
                Piece(number, task, attempt, holder.worker, path, spans)
                for task, attempt, path, spans in found
            ]
        copies = self._cache.take(job, source.stage, holder.url, source.range) if self._cache else {}
        want = WantPieces(job, source.stage, holder.digest, source.range, list(copies))
        path = self._new_path(made)
        try:
            async with self._peers.open(holder.url + transfer.PIECES, want) as body:
                manifest = await transfer.receive(body, path)
        except (Unreachable, Refused) as error:
            raise _unreachable(holder, error) from None
        if manifest.missing:
            raise Unavailable(lost(holder.worker, manifest.missing))
        if manifest.stale:
            raise Unavailable(FetchFailed(holder.worker, stale=True))
        pieces, end = [], 0
        for item in manifest.items:
            where, offset, length = copies.get(item.attempt) or (path, end, item.size_bytes)
            pieces.append(Piece(number, item.task, item.attempt, holder.worker, where, [(offset, length)]))
            end += item.size_bytes
        return pieces

    async def _part(self, number: int, task: int, source: PartInput, made: list[str]) -> list[Piece]:
        try:
            if self._own is not None and source.worker == self._own.worker:
                path, spans = self._own.store.path(source.attempt), self._own.store.whole(source.attempt)
            else:
                path = self._new_path(made)
                async with self._peers.open(
                    source.url + routes.OUTPUT.format(attempt=source.attempt)
                ) as body:
                    spans = [(0, size)] if (size := await save(body, path)) else []
        except (DamagedData, Unreachable, Refused) as error:
            if isinstance(error, DamagedData) or (isinstance(error, Refused) and error.status == 404):
                raise Unavailable(lost(source.worker, [source.attempt])) from None
            raise _unreachable(source, error) from None
        return [Piece(number, task, source.attempt, source.worker, path, spans)] if spans else []

    def _new_path(self, made: list[str]) -> str:
        made.append(f"{self._folder}/fetched-{next(self._numbers)}")
        return made[-1]


def _unreachable(peer: Holder | PartInput, error: Exception) -> Unavailable:
    detail = (
        f"cannot fetch from the worker at {peer.url}: {error}. If it is alive and others cannot reach "
        "that address, start it with --advertise HOST"
    )
    return Unavailable(FetchFailed(peer.worker, detail=detail))


async def all_of(coroutines: list[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results. The first error is raised as it is, once the others have been stopped."""
    if len(coroutines) == 1:
        return [await coroutines[0]]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
