"""How to run a worker. Importing this is quick, so that its fork server and aiohttp can load at once."""

from typing import NamedTuple

from aiomr.worker.forks import ForkServer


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


async def run(settings: WorkerSettings, forks: ForkServer | None = None) -> None:
    """Work until drained. SIGTERM or SIGINT drains, and a second signal ends the worker at once."""
    forks = forks or ForkServer()
    try:
        import asyncio
        import signal

        from aiomr.worker.worker import Worker

        async with Worker.open(settings, forks) as worker:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, worker.drain)
            await worker.run()
    finally:
        forks.close()
