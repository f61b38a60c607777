"""A worker that belongs to another aiomr process: see `WorkerProcess`."""

import os
import socket
import sys

from aiomr.worker.forks import ForkServer
from aiomr.worker.loading import for_loopback


def main() -> None:
    owner = socket.socket(fileno=int(sys.argv.pop()))
    forks = ForkServer()
    with for_loopback():
        import asyncio
        import json

        import uvloop

        import aiomr.worker.worker  # noqa: F401 (loaded now, to be frozen with the rest)
        from aiomr.protocol.errors import Error
        from aiomr.worker.server import WorkerSettings, run

    async def work(settings: WorkerSettings) -> None:
        loop, working = asyncio.get_running_loop(), asyncio.create_task(run(settings, forks))
        loop.add_reader(owner.fileno(), lambda: (loop.remove_reader(owner.fileno()), working.cancel()))
        await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    try:
        if line := owner.makefile().readline():
            uvloop.run(work(WorkerSettings(**json.loads(line))))
    except Error as error:
        print(f"aiomr: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
