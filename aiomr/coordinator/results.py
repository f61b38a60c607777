"""Reads a job's kept records from the workers, as whole checked frames."""

import asyncio
import contextlib
import io
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from functools import cached_property
from itertools import islice

import aiohttp

from aiomr.coordinator.core import Core
from aiomr.protocol import PROTOCOL_VERSION, routes
from aiomr.protocol.attempts import PartInput
from aiomr.protocol.auth import Refusal
from aiomr.protocol.errors import DamagedData, Error
from aiomr.protocol.frames import MAX_FRAME_BYTES, PREFIX, read_frame
from aiomr.protocol.tls import client_context
from aiomr.protocol.views import JobView
from aiomr.scheduler import events, views

PARTS_AHEAD = 4
FRAMES_AHEAD = 2  # of each of those parts
RETRY_S = 0.05
MAX_REBUILDS = 3  # of one damaged part, in one reading

_Queue = asyncio.Queue[bytes | Exception | None]


def require_kept(job: JobView) -> None:
    if job.state != "succeeded":
        how = "is still running" if job.state == "running" else f"has ended as {job.state}"
        raise Refusal(409, f"job {job.id} {how}, and only a job that has succeeded has records")
    if not job.kept:
        first = f" ({job.files[0]}{', ...' if len(job.files) > 1 else ''})" if job.files else ""
        raise Refusal(409, f"job {job.id} kept no records on the cluster: read the output it wrote{first}")


class Results:
    def __init__(self, core: Core) -> None:
        self._core = core

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        settings = self._core.settings
        patience_s = settings.scheduler.worker_timeout_s
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=client_context(settings.tls_ca) if settings.tls_ca else True
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=patience_s, sock_read=patience_s),
            headers={
                "Authorization": f"Bearer {settings.token}",
                routes.PROTOCOL_HEADER: str(PROTOCOL_VERSION),
            },
            read_bufsize=1 << 20,
        )

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def frames(self, job: str) -> AsyncGenerator[bytes]:
        """Each frame once, in order, whatever is lost meanwhile. Raises `Error` if that cannot be."""
        done_parts = done_frames = 0
        timeout_s = self._core.settings.scheduler.worker_timeout_s
        patience = _Patience(4 * timeout_s)
        with self._core.reading(job):
            while True:
                parts = await self._parts(job)
                try:
                    async with contextlib.aclosing(self._read(parts[done_parts:], done_frames)) as frames:
                        async for frame in frames:
                            if frame is None:
                                done_parts, done_frames = done_parts + 1, 0
                            else:
                                done_frames += 1
                                yield frame
                    return
                except (DamagedData, aiohttp.ClientError, TimeoutError) as error:
                    part, now_s = parts[done_parts], self._core.clock.now_s()
                    if patience.has_run_out((done_parts, done_frames), error, now_s):
                        cause = str(error) or type(error).__name__
                        if not isinstance(error, DamagedData):
                            cause += ". Check that worker's --advertise"
                        raise Error(f"cannot read the records of {job} from {part.url}: {cause}") from None
                    if isinstance(error, DamagedData):
                        self._core.step(events.Rebuild(job, [part.attempt]))
                    elif now_s - patience.since_s > timeout_s:  # a dead worker would be lost by now
                        self._core.step(events.Rebuild(job, unreachable=part.worker))
                    await asyncio.sleep(RETRY_S)

    async def _parts(self, job: str) -> list[PartInput]:
        try:
            while (parts := views.result(self._core.scheduler, job)) is None:
                self._core.step(events.Rebuild(job))
                await asyncio.sleep(RETRY_S)
        except KeyError:
            raise Error(f"job {job} was deleted while its records were being read") from None
        return parts

    async def _read(self, parts: list[PartInput], skip_frames: int) -> AsyncGenerator[bytes | None]:
        """The frames of the parts, with None after each part."""
        unread = iter(parts)
        window: deque[tuple[asyncio.Task[None], _Queue]] = deque()
        try:
            for _ in parts:
                for part in islice(unread, PARTS_AHEAD - len(window)):
                    queue: _Queue = asyncio.Queue(FRAMES_AHEAD)
                    window.append((asyncio.create_task(self._fetch(part, queue)), queue))
                while (item := await window[0][1].get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    if skip_frames:
                        skip_frames -= 1
                    else:
                        yield item
                window.popleft()
                yield None
        finally:
            for task, _queue in window:
                task.cancel()

    async def _fetch(self, part: PartInput, queue: _Queue) -> None:
        url = part.url + routes.OUTPUT.format(attempt=part.attempt)
        try:
            async with self._session.get(url, allow_redirects=False) as response:
                if response.status == 404:
                    raise DamagedData("its file is missing or damaged")
                if response.status != 200:
                    raise aiohttp.ClientError(f"the worker answered {response.status} {response.reason}")
                async for frame in _checked_frames(response.content):
                    await queue.put(frame)
            await queue.put(None)
        except Exception as error:  # raised by the reader, when it comes to this part
            await queue.put(error)


async def _checked_frames(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    while True:
        try:
            prefix = await stream.read(PREFIX.size)
            if not prefix:
                return
            prefix += await stream.readexactly(PREFIX.size - len(prefix))
            header_bytes, body_bytes, _ = PREFIX.unpack(prefix)
            if header_bytes + body_bytes > MAX_FRAME_BYTES:
                raise DamagedData("a frame is longer than any can be")
            frame = prefix + await stream.readexactly(header_bytes + body_bytes)
        except asyncio.IncompleteReadError:
            raise DamagedData("a frame is cut short") from None
        read_frame(io.BytesIO(frame).read)
        yield frame


def body_of(frame: bytes) -> memoryview:
    return memoryview(frame)[PREFIX.size + PREFIX.unpack_from(frame)[0] :]


class _Patience:
    """Bounds the failures at one place in the result. It outlasts the time a dead worker takes to be lost."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._place: object = None
        self.since_s = 0.0
        self._rebuilds = 0

    def has_run_out(self, place: object, error: Exception, now_s: float) -> bool:
        if place != self._place:
            self._place, self.since_s, self._rebuilds = place, now_s, 0
        if isinstance(error, DamagedData):
            self.since_s = now_s
            self._rebuilds += 1
        return self._rebuilds > MAX_REBUILDS or now_s - self.since_s > self._limit_s
