"""Keeps a worker running: on this machine, or on a node that Ray or Slurm has lent."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import socket
import sys
import time
from typing import Any
from urllib.parse import urlsplit

from aiomr.protocol.errors import ClusterError
from aiomr.worker import machine
from aiomr.worker.forks import WorkerProcess
from aiomr.worker.server import WorkerSettings

MAX_FALSE_STARTS = 3
FIRST_CONTACT_S = 20.0
LOOK_EVERY_S = 5.0
ORPHAN_S = 120.0

log = logging.getLogger(__name__)


async def keep_alive(settings: WorkerSettings, worker: WorkerProcess) -> None:
    false_starts = 0
    while True:
        started_at = time.monotonic()
        try:
            worker.configure(json.dumps(settings._asdict()))
            await _exit_of(worker)
        finally:
            worker.release()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(_exit_of(worker), 1)
            status = worker.close()
        false_starts = false_starts + 1 if status > 0 and time.monotonic() - started_at < 30 else 0
        if false_starts >= MAX_FALSE_STARTS:
            raise ClusterError(f"worker {settings.name} keeps ending with exit status {status}")
        log.warning("worker %s ended with status %d, and is replaced", settings.name, status)
        worker = WorkerProcess()


async def _exit_of(worker: WorkerProcess) -> None:
    loop, gone = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(worker.socket.fileno(), gone.set)
    try:
        await gone.wait()
    finally:
        loop.remove_reader(worker.socket.fileno())


async def serve_node(fields: dict[str, Any], granted_bytes: int | None, orphan_s: float) -> None:
    """Keep a worker with these settings until its coordinator has ended, or is silent for `orphan_s`."""
    settings = WorkerSettings(**fields)
    memory_bytes = settings.memory_bytes or _memory_share(fields["slots"], granted_bytes)
    try:
        await _look_at(settings.url, FIRST_CONTACT_S, linger_s=0)
    except OSError as error:
        raise ClusterError(
            f"node {socket.gethostname()} cannot reach the coordinator at {settings.url} "
            f"({error.strerror or 'no answer'}): pass host= an address of the script's machine that it can"
        ) from None
    working = asyncio.create_task(keep_alive(settings._replace(memory_bytes=memory_bytes), WorkerProcess()))
    watching = asyncio.create_task(_until_orphaned(settings.url, orphan_s))
    try:
        done, _ = await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait([working, watching])


def _memory_share(slots: int, granted_bytes: int | None) -> int:
    """The node is shared: without a grant, a worker's part of the memory is its part of the cores."""
    granted_bytes = granted_bytes or machine.physical_memory_bytes() * slots // (os.cpu_count() or 1)
    return min(machine.default_memory_bytes(), int(granted_bytes * machine.MEMORY_SHARE))


async def _until_orphaned(url: str, orphan_s: float) -> None:
    seen_s = time.monotonic()
    while time.monotonic() - seen_s < orphan_s:
        try:
            await _look_at(url, LOOK_EVERY_S, linger_s=LOOK_EVERY_S)
            seen_s = time.monotonic()
        except ConnectionRefusedError:
            return  # nothing restarts a script's own coordinator
        except OSError:
            await asyncio.sleep(1)


async def _look_at(url: str, timeout_s: float, linger_s: float) -> None:
    """Connect, and stay for a while: a coordinator that ends closes the connection at once."""
    parts = urlsplit(url)
    reader, writer = await asyncio.wait_for(asyncio.open_connection(parts.hostname, parts.port), timeout_s)
    with contextlib.closing(writer), contextlib.suppress(OSError):
        await asyncio.wait_for(reader.read(), linger_s)


def _granted_by_slurm(slots: int) -> int | None:
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    return (per_node or per_cpu * slots) << 20 or None


def main() -> None:
    """The body of a Slurm job. Its settings, with the token, are on stdin."""
    fields = json.load(sys.stdin) | {"name": f"slurm-{os.environ['SLURM_JOB_ID']}"}
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(serve_node(fields, _granted_by_slurm(fields["slots"]), ORPHAN_S))
    except ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
