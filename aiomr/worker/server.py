"""How to run a worker. Importing this is quick, so that its fork server and aiohttp can load at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from aiomr.worker.forks import ForkServer

if TYPE_CHECKING:
    from aiomr.worker.calls import Caller
    from aiomr.worker.line import Line


class WorkerSettings(NamedTuple):
    url: str
    token: str
    slots: int | None = None  # None: the usable cores
    memory_bytes: int | None = None  # None: 60% of the machine's, or of the cgroup's limit
    work_dir: str | None = None  # None: a temporary folder
    name: str | None = None
    advertise: str | None = None
    port: int = 0
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None
    drain_s: float = 25.0  # inside the 30 s that Kubernetes and Slurm allow after SIGTERM
    silence_s: float = 10.0  # a peer or coordinator that sends nothing for so long is unreachable
    cluster_slots: int = 0  # that the cluster is known to have, even before its workers have registered


async def run(
    settings: WorkerSettings,
    forks: ForkServer | None = None,
    line_of: "Callable[[Caller, str], Line] | None" = None,
) -> int | None:
    """Work until drained. SIGTERM or SIGINT drains, and a second ends it at once. Returns the last."""
    forks = forks or ForkServer()
    try:
        import asyncio
        import signal

        from aiomr.worker.line import Line
        from aiomr.worker.worker import Worker

        async with Worker.open(settings, forks, line_of or Line) as worker:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, worker.drain, number)
            await worker.run()
        return worker.signal_number
    finally:
        forks.close()
