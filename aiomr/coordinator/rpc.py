"""The routes for aiomr's own workers and clients; `aiomr.protocol.routes` describes them."""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import cast, get_args

import msgspec
from aiohttp import web

from aiomr.coordinator.bodies import from_msgpack, read_body
from aiomr.coordinator.core import Core
from aiomr.coordinator.results import Results, require_kept
from aiomr.protocol import PROTOCOL_VERSION, routes
from aiomr.protocol.auth import Refusal
from aiomr.protocol.errors import Error
from aiomr.protocol.frames import END_FRAME, pack_frame
from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.sync import Sync, WantPermits
from aiomr.scheduler import views

_JOB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")  # workers make file names of it
_SYNC = msgspec.msgpack.Decoder(Sync)
_WANT_PERMITS = msgspec.msgpack.Decoder(WantPermits)
_SUBMISSION = msgspec.msgpack.Decoder(tuple[Submission, dict[BlobName, memoryview]])  # views copy nothing
_encode = msgspec.msgpack.Encoder().encode


def _response(message: object) -> web.Response:
    return web.Response(body=_encode(message), content_type="application/msgpack")


class Rpc:
    def __init__(self, core: Core, results: Results) -> None:
        self._core, self._results = core, results

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(routes.SYNC, self.sync),
            web.post(routes.PERMITS, self.permits),
            web.post(routes.SUBMIT, self.submit),
            web.get(routes.BLOB, self.blob, allow_head=False),
            web.get(routes.HOLDING, self.holding, allow_head=False),
            web.get(routes.RESULT, self.result, allow_head=False),
            web.get(routes.ASSIGNMENT, self.assignment, allow_head=False),
        ]

    async def sync(self, request: web.Request) -> web.Response:
        sync = from_msgpack(await self._body(request), _SYNC)
        if sync.hello and sync.hello.protocol != PROTOCOL_VERSION:
            detail = f"this coordinator speaks aiomr protocol {PROTOCOL_VERSION}, not {sync.hello.protocol}"
            raise Refusal(400, f"{detail}: install the same version of aiomr everywhere")

        def connected() -> bool:
            return request.transport is not None and not request.transport.is_closing()

        return _response(await self._core.sync(sync, connected))

    async def permits(self, request: web.Request) -> web.Response:
        want = from_msgpack(await self._body(request), _WANT_PERMITS)
        if not (0 < want.rate_per_s < math.inf and want.count >= 0):
            raise Refusal(422, "a rate must be positive and finite, and a count not negative")
        self._held(want.job)
        return _response(self._core.pacer.grant(want, self._core.clock.now_s()))

    async def submit(self, request: web.Request) -> web.Response:
        submission, blobs = from_msgpack(await self._body(request), _SUBMISSION)
        if not _JOB_ID.fullmatch(submission.id):
            raise Refusal(422, "a job's id is at most 64 letters, digits, '-' and '_'")
        return _response(await self._core.submit(submission, cast(Mapping[BlobName, memoryview], blobs)))

    async def blob(self, request: web.Request) -> web.StreamResponse:
        job, name, blobs = self._job(request), request.match_info["name"], self._core.blobs
        if name not in get_args(BlobName):
            raise Refusal(404, f"no job has a blob named {name!r}")
        if (data := blobs.cached(job, name)) is not None:
            return web.Response(body=data)
        response = web.StreamResponse()
        response.content_length = unsent = await blobs.size_bytes(job, name)
        if unsent is None:
            raise Refusal(404, f"job {job} has no {name} blob")
        await response.prepare(request)
        async for chunk in blobs.chunks(job, name):
            await response.write(chunk)
            unsent -= len(chunk)
        if unsent:  # the job was deleted meanwhile
            response.force_close()
        return response

    async def holding(self, request: web.Request) -> web.Response:
        job, stage, worker = self._job(request), request.match_info["stage"], request.match_info["worker"]
        try:
            return _response(views.holding(self._core.scheduler, job, int(stage), worker))
        except (LookupError, ValueError):
            raise Refusal(404, f"job {job} has no stage {stage!r}") from None

    async def assignment(self, request: web.Request) -> web.Response:
        job, task = request.match_info["job"], request.match_info["task"]
        self._core.require(job)
        try:
            return _response(views.assignment(self._core.scheduler, job, task))
        except KeyError:
            raise Refusal(404, f"job {job} has no task {task!r}; tasks are named like 'map-12'") from None
        except Error as error:
            raise Refusal(409, str(error)) from None

    async def result(self, request: web.Request) -> web.StreamResponse:
        job = self._job(request)
        require_kept(await self._core.view(job))
        response = web.StreamResponse()
        await response.prepare(request)
        last = END_FRAME
        try:
            async with contextlib.aclosing(self._results.frames(job)) as frames:
                async for frame in frames:
                    await response.write(frame)
        except Error as error:
            last = b"".join(pack_frame({"error": str(error)})) + END_FRAME
        await response.write_eof(last)
        return response

    async def _body(self, request: web.Request) -> bytearray:
        return await read_body(request, self._core.limits.submission_bytes)

    def _job(self, request: web.Request) -> str:
        return self._held(request.match_info["job"])

    def _held(self, job: str) -> str:
        if not self._core.holds(job):
            self._core.require(job)
        return job
