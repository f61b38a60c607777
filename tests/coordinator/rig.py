"""A coordinator in the test's own event loop, and stand-in workers that do what the test tells them."""

import asyncio
import contextlib
import io
import threading

import aiohttp
import msgspec
from aiohttp import web

from aiomr.coordinator.server import CoordinatorSettings, start
from aiomr.protocol import PROTOCOL_VERSION, routes
from aiomr.protocol.attempts import Done, Planned, Tally
from aiomr.protocol.auth import guard
from aiomr.protocol.frames import read_stream
from aiomr.protocol.jobs import FromSplits, Options, Plan, Split, Stage, Submission, new_job_id
from aiomr.protocol.limits import Limits
from aiomr.protocol.sync import Hello, Orders, Report, Sync
from aiomr.scheduler.settings import Settings

TOKEN = "a-token-for-tests-only"
REQUEST = {"code": {"job.py": "def mapper(key, value): yield key, value"}, "pairs": [[1, 2]]}
# Stand-ins speak only when told to, so no time-out may depend on how loaded the machine is.
PATIENT = Settings(lease_s=600, worker_timeout_s=600, audit_s=600, backup_min_age_s=600, short_task_s=0)


def one_stage(tasks, output="parts"):
    return Plan([Stage("map", FromSplits([Split(b"")] * tasks), output)], [0])


def done(records=1):
    return Done(Tally(records_out=records, bytes_out=100))


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return value


def session(url=None):
    connector = aiohttp.TCPConnector(keepalive_timeout=600)
    return aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {TOKEN}"}, connector=connector)


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.server = self.http = None
        self._stand_ins = []

    async def start(self, scheduler=PATIENT, **limits):
        """Called again, it restarts on the same folder."""
        await self.stop()
        settings = CoordinatorSettings(
            self.folder, TOKEN, port=0, limits=Limits(**limits), scheduler=scheduler
        )
        self.server = await start(settings)
        self.core = self.server.core
        self.url = self.server.url
        self.http = session(self.url)
        return self

    async def stop(self):
        if self.server:
            await self.http.close()
            await self.server.close()
            self.server = None

    async def close(self):
        await self.stop()
        for stand_in in self._stand_ins:
            await stand_in.http.close()
            await stand_in.runner.cleanup()

    async def json(self, method, path, status=200, **options):
        async with self.http.request(method, path, **options) as response:
            assert response.status == status, await response.text()
            if status >= 400:
                assert response.content_type == "application/problem+json"
            return await response.json(content_type=None)

    async def refusal(self, method, path, status, **options):
        return (await self.json(method, path, status, **options))["detail"]

    async def rpc(self, path, message, http=None):
        body = io.BytesIO(msgspec.msgpack.encode(message))
        async with (http or self.http).post(self.url + path, data=body) as response:
            assert response.status == 200, await response.text()
            return await response.read()

    async def submit(self, blobs=None, **fields):
        submission = Submission(new_job_id(), "no:loader", Options(), **fields)
        await self.rpc(routes.SUBMIT, (submission, blobs or {"program": b"code"}))
        return submission.id

    async def result(self, job):
        async with self.http.get(routes.RESULT.format(job=job)) as response:
            assert response.status == 200, await response.text()
            return [
                (header, bytes(body)) for header, body in read_stream(io.BytesIO(await response.read()).read)
            ]

    async def worker(self, name="w1", slots=1):
        self._stand_ins.append(stand_in := StandIn(self, name, slots))
        await stand_in.join()
        return stand_in

    @contextlib.contextmanager
    def stalled_disk(self):
        """Nothing reaches the disk until the block ends."""
        journal, gate = self.core.journal, threading.Event()
        commit = journal._commit
        journal._commit = lambda *args: gate.wait() and commit(*args)
        try:
            yield
        finally:
            gate.set()


class StandIn:
    def __init__(self, rig, name, slots):
        self.rig, self.name, self.slots = rig, name, slots
        self.outputs = {}  # the frames of each attempt; a function is called with the request instead
        self.assignments = []
        self.dropped = []
        self.http = session()  # its own, since a closed connection means that a worker has gone
        app = web.Application(middlewares=[guard(TOKEN)])
        app.router.add_get(routes.OUTPUT, self._serve)
        self.runner = web.AppRunner(app, shutdown_timeout=0.01)

    async def join(self):
        if not self.runner.server:
            await self.runner.setup()
            await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        hello = Hello(
            self.name, self.name, "host", url, self.slots, 1 << 30, 1, PROTOCOL_VERSION, list(self.outputs)
        )
        await self.sync(hello=hello)

    async def sync(self, **fields):
        orders = msgspec.msgpack.decode(
            await self.rig.rpc(routes.SYNC, Sync(self.name, **fields), self.http), type=Orders
        )
        self.assignments += orders.assignments
        self.dropped += orders.drop
        return orders

    async def poll(self):
        """Returns the task of a long poll, once the coordinator is holding it."""
        bells = self.rig.core.polls._bells
        before = bells.get(self.name)
        task = asyncio.create_task(self.sync(wait_s=600))
        await until(lambda: bells.get(self.name) not in (None, before) or task.done())
        return task

    async def take(self):
        async with asyncio.timeout(60):
            while not self.assignments:
                await self.sync(wait_s=1)
        return self.assignments.pop(0)

    async def report(self, assignment, outcome):
        return await self.sync(reports=[Report(assignment.id, outcome)])

    async def plan(self, plan, code=b""):
        await self.report(await self.take(), Planned(plan, code))

    async def produce(self, parts):
        """Finish the next task, leaving `parts[its index]` as its output."""
        assignment = await self.take()
        self.outputs[assignment.id] = parts[assignment.task]
        await self.report(assignment, done())
        return assignment.id

    async def run_job(self, parts, **fields):
        """Returns the job's id, and its attempts' in the order of the parts."""
        job = await self.rig.submit(**fields)
        await self.plan(one_stage(len(parts)))
        return job, [await self.produce(parts) for _ in parts]

    async def _serve(self, request):
        output = self.outputs.get(request.match_info["attempt"])
        if output is None:
            raise web.HTTPNotFound
        return await output(request) if callable(output) else web.Response(body=output)
