"""The process behind a local cluster. It lives until its stdin closes.

A single worker shares this process with the coordinator, which saves time and memory. Several workers each
get a process, so that any of them can die and be replaced.
"""

import json
import os
import sys

from aiomr.worker.forks import ForkServer, WorkerProcess
from aiomr.worker.loading import for_loopback


def main() -> None:
    line = json.loads(sys.stdin.buffer.readline())
    # Before anything slow is imported, so that they load while this process does.
    if line["workers"] == 1:
        workers: ForkServer | list[WorkerProcess] = ForkServer()
    else:
        workers = [WorkerProcess() for _ in range(line["workers"])]
    with for_loopback():
        import uvloop

        from aiomr.clusters.hosting import host
        from aiomr.protocol.errors import Error

    status = 0
    try:
        uvloop.run(host(line, workers))
    except Error as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # the script is waiting, and the interpreter's own clean-up is slow


if __name__ == "__main__":
    main()
