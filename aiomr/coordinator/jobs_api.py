"""The public routes for jobs."""

import bisect
import contextlib
import hashlib
from itertools import islice
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from aiomr.coordinator.bodies import from_json, json_response, read_body
from aiomr.coordinator.core import Core
from aiomr.coordinator.job_request import JobRequest, to_submission
from aiomr.coordinator.operations import Limit, NoQuery, Operation, PageQuery, page_response, slice_response
from aiomr.coordinator.results import Results, body_of, require_kept
from aiomr.protocol.attempts import Fault
from aiomr.protocol.auth import Refusal
from aiomr.protocol.errors import Error
from aiomr.protocol.jobs import RENDER_LOADER, JobState, Options, Rendering, Submission, new_job_id
from aiomr.protocol.limits import MAX_WAIT_S
from aiomr.protocol.views import AttemptView, JobView, LogView, PartitionView
from aiomr.scheduler import events, views

JOB = "/v1/jobs/{id}"
JSON_LINES = "application/jsonl"
KEY_HEADER = "Idempotency-Key"


class WaitQuery(NoQuery):
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_S, description="Seconds to wait for the job's end.")] = 0.0


class JobsQuery(NoQuery):
    limit: Limit = 100
    before: Annotated[float, Meta(ge=0, description="Only jobs submitted before this Unix time.")] = 1e18
    state: JobState | msgspec.UnsetType = msgspec.UNSET


class LogsQuery(PageQuery):
    task: Annotated[str, Meta(description="Only this task, like `map-12`.")] = ""


class JobsApi:
    def __init__(self, core: Core, results: Results) -> None:
        self._core, self._results = core, results

    @Operation(
        "POST",
        "/v1/jobs",
        JobView,
        status=201,
        body=JobRequest,
        headers={KEY_HEADER: "A repeat with the same key and body returns the first one's job."},
        refusals=(409, 413, 429, 507),
    )
    async def submit_job(self, request: web.Request, query: NoQuery) -> web.Response:
        """Submit a job. The answer comes once the job is on the coordinator's disk."""
        body = await read_body(request, self._core.limits.request_bytes)
        wanted = from_json(body, JobRequest)
        job, digest = new_job_id(), b""
        if key := request.headers.get(KEY_HEADER):
            job = "j-" + hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:16]
            # Of the request as understood, so that a client may lay out its JSON anew for a repeat.
            digest = hashlib.sha256(_canonical(wanted)).digest()
        submission, blobs = to_submission(wanted, job)
        is_repeat = self._core.holds(job)
        view = await self._core.submit(submission, blobs, digest)
        if is_repeat and [chunk async for chunk in self._core.blobs.chunks(job, "request")] != [digest]:
            raise Refusal(422, f"this {KEY_HEADER} was used for a different request, which made job {job}")
        return json_response(view, 201, {"Location": JOB.format(id=job)})

    @Operation("GET", "/v1/jobs", list[JobView], query=JobsQuery, refusals=(507,), opened_by="session")
    async def list_jobs(self, request: web.Request, query: JobsQuery) -> web.Response:
        """List jobs, newest first."""
        scheduler, now_s = self._core.scheduler, self._core.clock.now_s()
        ids = views.job_ids(scheduler)
        end = bisect.bisect_left(
            ids, query.before, key=lambda job: views.job(scheduler, job, now_s).submitted_at
        )
        wanted = (
            job for job in reversed(ids[:end]) if not query.state or self._core.state(job) == query.state
        )
        jobs = [views.job(scheduler, job, now_s) for job in islice(wanted, query.limit + 1)]
        await self._core.endings_durable()
        before = repr(jobs[: query.limit][-1].submitted_at) if jobs else ""
        return page_response(request, jobs, query.limit, before=before)

    @Operation("GET", JOB, JobView, query=WaitQuery, refusals=(507,), opened_by="session")
    async def get_job(self, request: web.Request, query: WaitQuery) -> web.Response:
        """Show a job."""
        return json_response(await self._core.view(self._job(request), query.wait))

    @Operation("POST", JOB + "/cancel", JobView, refusals=(507,), opened_by="session")
    async def cancel_job(self, request: web.Request, query: NoQuery) -> web.Response:
        """Stop a job. One that has ended stays as it is."""
        self._core.step(events.Cancel(job := self._job(request)))
        await self._core.journal.durable()
        return json_response(await self._core.view(job))

    @Operation("DELETE", JOB, status=204, refusals=(507,))
    async def delete_job(self, request: web.Request, query: NoQuery) -> web.Response:
        """Stop a job, forget it and free its space. An output that it wrote stays."""
        self._core.step(events.Delete(self._job(request)))
        await self._core.journal.durable()
        return web.Response(status=204)

    @Operation("GET", JOB + "/records", JSON_LINES, refusals=(409, 429, 507))
    async def get_records(self, request: web.Request, query: NoQuery) -> web.StreamResponse:
        """Stream the records that a job has kept, as JSON Lines of {"key": ..., "value": ...}."""
        job, core = self._job(request), self._core
        require_kept(await core.view(job))
        lines = Submission(new_job_id(), RENDER_LOADER, Options(name=f"records of {job}"), [job], hidden=True)
        try:
            with core.reading(job):
                view = await core.submit(lines, {"program": msgspec.msgpack.encode(Rendering(job, "jsonl"))})
                while view.state == "running":
                    view = await core.view(lines.id, MAX_WAIT_S)
                if view.state != "succeeded":
                    why = (
                        f"{view.error.fault.summary}\n{view.error.fault.error}" if view.error else view.state
                    )
                    raise Refusal(409, f"the records of {job} cannot be given as JSON: {why.strip()}")
                return await self._stream_lines(request, lines.id)
        finally:
            core.step(events.Delete(lines.id))

    @Operation("GET", JOB + "/logs", list[LogView], query=LogsQuery, opened_by="session")
    async def get_logs(self, request: web.Request, query: LogsQuery) -> web.Response:
        """List what each attempt printed or logged."""
        job = self._job(request)
        logs = await self._core.task_logs.page(job, query.task or None, query.offset, query.limit + 1)
        return page_response(request, logs, query.limit, offset=query.offset + query.limit)

    @Operation("GET", JOB + "/skipped", list[Fault], query=PageQuery, opened_by="session")
    async def get_skipped(self, request: web.Request, query: PageQuery) -> web.Response:
        """List the records that `skip_bad_records` passed over."""
        return slice_response(request, views.skipped(self._core.scheduler, self._job(request)), query)

    @Operation("GET", JOB + "/attempts", list[AttemptView], query=PageQuery, opened_by="session")
    async def get_attempts(self, request: web.Request, query: PageQuery) -> web.Response:
        """List a job's attempts. Of a large job, only a selection is kept."""
        attempts = views.attempts(self._core.scheduler, self._job(request), self._core.clock.now_s())
        return slice_response(request, attempts, query)

    @Operation("GET", JOB + "/partitions", dict[str, list[PartitionView]], opened_by="session")
    async def get_partitions(self, request: web.Request, query: NoQuery) -> web.Response:
        """Show each stage's largest partitions, with their hottest keys."""
        return json_response(views.partitions(self._core.scheduler, self._job(request)))

    async def _stream_lines(self, request: web.Request, job: str) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": JSON_LINES})
        try:
            async with contextlib.aclosing(self._results.frames(job)) as frames:
                async for frame in frames:
                    await response.prepare(request)
                    await response.write(body_of(frame))
        except Error as error:
            if response.prepared:
                raise  # breaks the connection, so that no client takes a part for the whole
            raise Refusal(409, str(error)) from None
        return response

    def _job(self, request: web.Request) -> str:
        self._core.require(job := request.match_info["id"])
        return job


def _canonical(request: JobRequest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(request, order="sorted"), indent=-1)
