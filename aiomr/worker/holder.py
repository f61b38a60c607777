"""A worker as the holder of outputs: finds the pieces that a task needs, and serves them to its peers."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web

from aiomr.protocol import routes
from aiomr.protocol.attempts import FetchFailed, partition_range
from aiomr.protocol.auth import Refusal, guard
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.jobs import MAX_PARTITIONS
from aiomr.protocol.sync import Holding
from aiomr.worker import transfer
from aiomr.worker.calls import Refused, Unreachable
from aiomr.worker.line import Line
from aiomr.worker.store import Spans, Store
from aiomr.worker.transfer import Item, Manifest, WantFinished, WantPieces

T = TypeVar("T")

MAX_REQUEST_BYTES = 64 << 20
_TURN_S = 0.02


class Unavailable(Exception):
    def __init__(self, outcome: FetchFailed) -> None:
        self.outcome = outcome


class Found(NamedTuple):
    task: int
    attempt: str
    path: str
    spans: Spans


class OutputHolder:
    def __init__(self, worker: str, store: Store, line: Line) -> None:
        self.worker, self.store = worker, store
        self._line = line
        self._holdings: defaultdict[str, dict[int, Holding]] = defaultdict(dict)
        self._asking = asyncio.Lock()

    def application(self, token: str) -> web.Application:
        app = web.Application(middlewares=[guard(token, ["/healthz"])], client_max_size=MAX_REQUEST_BYTES)
        app.router.add_get("/healthz", _healthz)
        app.router.add_get(routes.OUTPUT, self._serve_output, allow_head=False)
        app.router.add_post(transfer.PIECES, self._serve_pieces)
        app.router.add_post(transfer.PREFETCH, self._serve_finished)
        return app

    def forget(self, job: str) -> None:
        self._holdings.pop(job, None)
        self.store.finished.pop(job, None)

    async def find(self, want: WantPieces) -> list[Found]:
        """The pieces that are not empty. Raises `Unavailable`."""
        found, missing = [], []
        async for task, attempt in _politely((await self._holding(want)).outputs):
            try:
                if spans := self.store.spans(attempt, want.range):
                    found.append(Found(task, attempt, self.store.path(attempt), spans))
            except DamagedData:
                missing.append(attempt)
        if missing:
            raise Unavailable(lost(self.worker, missing))
        return found

    async def _holding(self, want: WantPieces) -> Holding:
        holdings = self._holdings[want.job]
        if (holding := holdings.get(want.stage)) and holding.digest == want.digest:
            return holding
        try:
            # Answer before the peer tires of our silence: a coordinator's absence is not this worker's fault.
            async with asyncio.timeout(self._line.silence_s / 2), self._asking:
                if not (holding := holdings.get(want.stage)) or holding.digest != want.digest:
                    holding = holdings[want.stage] = await self._line.holding(
                        want.job, want.stage, self.worker
                    )
        except (TimeoutError, Unreachable, Refused):
            holding = None
        if holding is None or holding.digest != want.digest:
            raise Unavailable(FetchFailed(self.worker, stale=True))
        return holding

    async def _serve_output(self, request: web.Request) -> web.StreamResponse:
        attempt = request.match_info["attempt"]
        try:
            files = [(self.store.path(attempt), self.store.whole(attempt))]
        except DamagedData:
            raise Refusal(404, f"the output of {attempt} is missing or damaged") from None
        return await transfer.send(request, None, files)

    async def _serve_pieces(self, request: web.Request) -> web.StreamResponse:
        want = await _message(request, WantPieces)
        try:
            found = await self.find(want)
        except Unavailable as error:
            return await transfer.send(request, Manifest([], error.outcome.attempts, error.outcome.stale))
        have = set(want.have)
        found = [piece._replace(spans=[]) if piece.attempt in have else piece for piece in found]
        if missing := [piece.attempt for piece in found if piece.spans and not _is_whole(piece)]:
            return await transfer.send(request, Manifest(missing=missing))
        items = [Item(piece.task, piece.attempt, _size(piece.spans)) for piece in found]
        return await transfer.send(request, Manifest(items), ((piece.path, piece.spans) for piece in found))

    async def _serve_finished(self, request: web.Request) -> web.StreamResponse:
        want = await _message(request, WantFinished)
        if not want.cursors or not all(0 <= partition < MAX_PARTITIONS for partition in want.cursors):
            raise Refusal(422, f"partitions must be from 0 to {MAX_PARTITIONS - 1}")
        ranges = [(partition, partition_range(partition), seen) for partition, seen in want.cursors.items()]
        cursor, left_bytes = min(want.cursors.values()), want.max_bytes
        items, files = [], []
        async for task, attempt in _politely(
            self.store.finished.get(want.job, {}).get(want.stage, [])[cursor:]
        ):
            try:
                shares = [
                    (p, self.store.spans(attempt, wanted)) for p, wanted, seen in ranges if seen <= cursor
                ]
            except DamagedData:
                shares = []  # it lost to a twin, or else the real fetch will tell
            cursor += 1
            for partition, spans in shares:
                if 0 < (size := _size(spans)) <= left_bytes:
                    left_bytes -= size
                    items.append(Item(task, attempt, size, partition))
                    files.append((self.store.path(attempt), spans))
        return await transfer.send(request, Manifest(items, cursor=cursor), files)


def lost(worker: str, attempts: list[str]) -> FetchFailed:
    return FetchFailed(worker, attempts, detail=f"the output of {attempts[0]} is missing or damaged")


async def _healthz(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


async def _message(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(422, f"the body is not a {kind.__name__}: {error}") from None


async def _politely(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets the loop turn now and then, as reading thousands of indexes would hold up the heartbeat."""
    until = time.monotonic() + _TURN_S
    for item in items:
        yield item
        if time.monotonic() > until:
            await asyncio.sleep(0)
            until = time.monotonic() + _TURN_S


def _size(spans: Spans) -> int:
    return sum(length for _, length in spans)


def _is_whole(piece: Found) -> bool:
    try:
        return os.stat(piece.path).st_size >= sum(piece.spans[-1])
    except OSError:
        return False
