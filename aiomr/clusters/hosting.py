"""What the host of a local cluster does, from its start to its clean-up."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import sys
from functools import partial
from typing import Any

from aiomr.clusters.direct import DirectLine
from aiomr.clusters.keeping import keep_alive
from aiomr.coordinator.core import Core
from aiomr.coordinator.server import CoordinatorSettings, start
from aiomr.scheduler import events, views
from aiomr.worker import machine, server
from aiomr.worker.forks import ForkServer, WorkerProcess
from aiomr.worker.server import WorkerSettings

CANCEL_S = 5.0  # for cancelled jobs to remove what they had staged


async def host(line: dict[str, Any], workers: ForkServer | list[WorkerProcess]) -> None:
    state_dir = line["state_dir"]
    sock = socket.socket(fileno=line["listen_fd"])
    address = sock.getsockname()[0]
    coordinator = await start(
        CoordinatorSettings(state_dir, line["token"], address, sock=sock, embedded=True)
    )
    core = coordinator.core
    _cancel_jobs(core)  # the program that wanted them is gone
    settings = _worker_settings(line, coordinator.url)
    working: list[asyncio.Task[Any]]
    if "slurm" in line:
        working = [asyncio.create_task(_supply_from_slurm(line, coordinator.url, core))]
    elif isinstance(workers, ForkServer):
        working = [asyncio.create_task(server.run(settings[0], workers, partial(DirectLine, core)))]
    else:
        working = [asyncio.create_task(keep_alive(*pair)) for pair in zip(settings, workers, strict=True)]
    try:
        await _until_told_to_end(working)
        ended = [task for task in working if task.done()]
        # After a crash, a job that was cancelled would hide the cause from the program that waits for it.
        if not any(task.cancelled() or task.exception() for task in ended):
            _cancel_jobs(core)
        if not ended:
            await _settled(core)
    finally:
        core.closing = True  # our workers' leaving is no reason to give up their outputs
        for task in working:
            task.cancel()
        results = await asyncio.gather(*working, return_exceptions=True)
        states = {core.state(job) for job in views.job_ids(core.scheduler)}
        await coordinator.close()
    if line.get("temporary") and states <= {"succeeded"}:
        shutil.rmtree(state_dir, ignore_errors=True)
    for result in results:
        if isinstance(result, Exception):
            raise result


def _worker_settings(line: dict[str, Any], url: str) -> list[WorkerSettings]:
    count = line["workers"]
    slots = line.get("slots") or machine.usable_cores()
    return [
        WorkerSettings(
            url,
            line["token"],
            slots,
            line.get("memory_bytes") or machine.default_memory_bytes() // count,
            work_dir=os.path.join(line["state_dir"], "workers", str(number)),
            name=f"local-{number}",
            advertise="127.0.0.1",
            cluster_slots=count * slots,
        )
        for number in range(count)
    ]


async def _supply_from_slurm(line: dict[str, Any], url: str, core: Core) -> None:
    from aiomr.clusters.slurm_jobs import Jobs, supply

    order = line["slurm"]
    fields = order["fields"] | {"url": url, "token": line["token"]}
    jobs = Jobs(order["count"], order["args"], fields, line["state_dir"])
    await supply(jobs, lambda: {worker.name for worker in views.workers(core.scheduler)})


async def _until_told_to_end(working: list[asyncio.Task[Any]]) -> None:
    loop, told = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin.fileno(), told.set)
    loop.add_signal_handler(signal.SIGTERM, told.set)
    for task in working:
        task.add_done_callback(lambda _: told.set())
    await told.wait()
    loop.remove_reader(sys.stdin.fileno())


def _cancel_jobs(core: Core) -> None:
    for job in list(core.running):
        core.step(events.Cancel(job))


async def _settled(core: Core) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CANCEL_S):
            while (workers := views.workers(core.scheduler)) and (  # noqa: ASYNC110
                core.running or any(worker.running for worker in workers)
            ):
                await asyncio.sleep(0.005)
