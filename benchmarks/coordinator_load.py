"""How much one coordinator can schedule: the real one, journal included, against stand-in workers.

    python benchmarks/coordinator_load.py [--workers 500] [--slots 4] [--task-s 1] [--seconds 20]

A stand-in talks as a busy worker does, over its own loopback connections: one long poll that it renews four
times a second, and a message as soon as a task ends. Its tasks only sleep. All stand-ins share this process,
so check `stand_ins_cpu_share`: near 1, they were the limit, and the latencies include their own queueing.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import re
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import psutil
import uvloop

from aiomr.protocol import PROTOCOL_VERSION, routes
from aiomr.protocol.attempts import PLAN_STAGE, Assignment, Done, Planned, Stopped, Tally
from aiomr.protocol.jobs import FromShuffle, FromSplits, Options, Plan, Split, Stage, Submission, new_job_id
from aiomr.protocol.sync import Hello, Orders, Report, Running, Sync
from aiomr.protocol.views import JobView
from aiomr.worker.worker import BUSY_WAIT_S

TOKEN = secrets.token_hex()
WARM_UP_S = 3.0
PARTITIONS = 512
MAX_TASKS = 500_000
DONE = Done(Tally(1000, 1000, 1 << 20, 1 << 20), digest=1, filled=b"\xff" * (PARTITIONS // 8))

encode, decode_orders = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Orders).decode
latencies_s: dict[str, list[float]] = defaultdict(list)


class Connection:
    """The least HTTP that will do, since a full client would cost more than the server that it measures."""

    async def open(self, port: int) -> "Connection":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def request(self, method: str, path: str, body: bytes, kind: str) -> bytes:
        started_s = time.perf_counter()
        head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {TOKEN}\r\n"
        self._writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        answer = await self._reader.readuntil(b"\r\n\r\n")
        body = await self._reader.readexactly(int(re.search(rb"Content-Length: (\d+)", answer)[1]))
        if not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path} was refused: {body!r}")
        latencies_s[kind].append(time.perf_counter() - started_s)
        return body


class StandIn:
    def __init__(self, number: int, slots: int, task_s: float, plan: Plan) -> None:
        self.name, self.slots, self.task_s, self.plan = f"w{number}", slots, task_s, plan
        self.random = random.Random(number)
        self.queued: dict[str, Assignment] = {}
        self.started_s: dict[str, float] = {}
        self.reports: dict[str, Report] = {}
        self.freed_s: list[float] = []  # when each idle slot last finished a task
        self.news = asyncio.Event()

    async def join(self, port: int) -> None:
        self.polls, self.pushes = await Connection().open(port), await Connection().open(port)
        hello = Hello(
            self.name,
            self.name,
            self.name,
            "http://127.0.0.1:1",
            self.slots,
            1 << 30,
            1,
            PROTOCOL_VERSION,
            [],
        )
        await self.polls.request("POST", routes.SYNC, encode(Sync(self.name, hello)), "hello")

    async def poll(self) -> None:
        while True:
            await self.exchange(self.polls, BUSY_WAIT_S, "poll")

    async def push(self) -> None:
        while await self.news.wait():
            self.news.clear()
            await self.exchange(self.pushes, 0, "report")

    async def exchange(self, connection: Connection, wait_s: float, kind: str) -> None:
        now_s, reports = time.perf_counter(), list(self.reports.values())
        running = [
            Running(key, now_s - at_s, min((now_s - at_s) / self.task_s, 0.99))
            for key, at_s in self.started_s.items()
        ]
        sync = Sync(self.name, None, running + [Running(key) for key in self.queued], reports, wait_s=wait_s)
        orders = decode_orders(await connection.request("POST", routes.SYNC, encode(sync), kind))
        if orders.unknown:
            raise RuntimeError(f"the coordinator gave {self.name} up for lost: it is overloaded")
        for report in reports:
            self.reports.pop(report.attempt, None)
        for key in orders.kill:
            self.finish(key, Stopped())
        self.queued.update((assignment.id, assignment) for assignment in orders.assignments)
        self.fill_slots()

    def fill_slots(self) -> None:
        while self.queued and len(self.started_s) < self.slots:
            assignment = self.queued.pop(next(iter(self.queued)))
            self.started_s[assignment.id] = now_s = time.perf_counter()
            if self.freed_s:
                latencies_s["idle slot"].append(now_s - self.freed_s.pop(0))
            seconds, outcome = self.task_s * self.random.uniform(0.5, 1.5), DONE
            if assignment.stage == PLAN_STAGE:
                seconds, outcome = 0, Planned(self.plan)
            asyncio.get_running_loop().call_later(seconds, self.finish, assignment.id, outcome)

    def finish(self, key: str, outcome: Done | Planned | Stopped) -> None:
        now_s = time.perf_counter()
        if key in self.started_s:
            self.freed_s.append(now_s)
        elif not self.queued.pop(key, None):
            return
        self.reports[key] = Report(key, outcome, now_s - self.started_s.pop(key, now_s))
        self.news.set()
        self.fill_slots()


@contextlib.contextmanager
def coordinator(state_root: str | None) -> Iterator[tuple[psutil.Process, int]]:
    with tempfile.TemporaryDirectory(dir=state_root) as folder, open(f"{folder}/log", "w+") as log:
        command = [sys.executable, "-m", "aiomr", "coordinator", "--port", "0", "--state-dir", folder]
        process = subprocess.Popen(command, stderr=log, env={**os.environ, "AIOMR_TOKEN": TOKEN})
        try:
            with open(log.name) as lines:
                text = ""
                while not (found := re.search(r"listening on \S+:(\d+)\n", text := text + lines.read())):
                    if process.poll() is not None:
                        sys.exit(text + lines.read())
                    time.sleep(0.02)
            yield psutil.Process(process.pid), int(found[1])
        finally:
            process.kill()
            process.wait()


async def measure(port: int, process: psutil.Process, job: str, seconds: float) -> dict[str, float]:
    user = await Connection().open(port)

    async def maps_done() -> int:
        view = msgspec.json.decode(
            await user.request("GET", f"/v1/jobs/{job}", b"", "job view"), type=JobView
        )
        if view.state != "running" or (view.stages and view.stages[0].done == view.stages[0].tasks):
            raise RuntimeError(f"the job ran out of tasks, or failed: {view.error}")
        return view.stages[0].done if view.stages else 0

    while not await maps_done():  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await asyncio.sleep(WARM_UP_S)
    first = last = await maps_done()
    latencies_s.clear()
    started_s, its_cpu_s, own_cpu_s = time.perf_counter(), sum(process.cpu_times()[:2]), time.process_time()
    while (elapsed_s := time.perf_counter() - started_s) < seconds:
        await asyncio.sleep(0.1)
        last = await maps_done()
    figures = {
        "tasks_per_s": (last - first) / elapsed_s,
        "syncs_per_s": (len(latencies_s["poll"]) + len(latencies_s["report"])) / elapsed_s,
        "coordinator_cpu_share": (sum(process.cpu_times()[:2]) - its_cpu_s) / elapsed_s,
        "coordinator_rss_mb": process.memory_info().rss / 1e6,
        "stand_ins_cpu_share": (time.process_time() - own_cpu_s) / elapsed_s,
    }
    for kind in "report", "idle slot", "job view":
        ordered = sorted(latencies_s[kind]) or [float("nan")]
        for percent in 50, 99:
            figures[f"{kind.replace(' ', '_')}_p{percent}_ms"] = 1000 * ordered[len(ordered) * percent // 100]
    return figures


async def run(port: int, process: psutil.Process, args: argparse.Namespace) -> dict[str, float]:
    offered_per_s = args.workers * args.slots / args.task_s
    maps = min(MAX_TASKS, int(2 * offered_per_s * (args.seconds + WARM_UP_S + 2 * args.task_s)))
    stages = [
        Stage("map", FromSplits([Split(bytes(40), 1 << 20)] * maps), "shuffle"),
        Stage("reduce", FromShuffle([0], PARTITIONS), "nothing"),
    ]
    workers = [StandIn(number, args.slots, args.task_s, Plan(stages, [1])) for number in range(args.workers)]
    async with asyncio.timeout(args.seconds + 120), asyncio.TaskGroup() as group:
        talking = []
        for worker in workers:
            await worker.join(port)
            talking += [group.create_task(worker.poll()), group.create_task(worker.push())]
        job = Submission(new_job_id(), "stand:in", Options())
        await (await Connection().open(port)).request("POST", routes.SUBMIT, encode((job, {})), "submit")
        figures = await measure(port, process, job.id, args.seconds)
        for task in talking:
            task.cancel()
    return {"workers": args.workers, "maps": maps, "offered_tasks_per_s": offered_per_s, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=500)
    parser.add_argument("--slots", type=int, default=4, help="of each worker")
    parser.add_argument("--task-s", type=float, default=1.0, help="a task's mean length")
    parser.add_argument("--seconds", type=float, default=20.0, help="how long to measure")
    parser.add_argument("--state-root", help="a folder on the disk that the journal is to use")
    args = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * args.workers + 100), hard))
    with coordinator(args.state_root) as (process, port):
        figures = uvloop.run(run(port, process, args))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
