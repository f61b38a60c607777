"""A real coordinator and real workers, started from the command line."""

import os
import re
import subprocess
from contextlib import suppress

import psutil

from aiomr.api.cluster import Cluster, connect
from aiomr.clusters.connected import Connected
from tests.support.programs import AIOMR
from tests.support.waiting import wait_until


class Servers:
    """Use it in a `with`, which ends every process that it started. Their output is in `folder/*.log`."""

    def __init__(self, folder, token="a-token-for-tests-only"):
        self.folder = folder
        self.token = token
        self.url = None
        self.coordinator = None
        self.workers = []
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            kill_tree(process)

    @property
    def env(self):
        """What points a script or a command at this cluster."""
        return {"AIOMR_URL": self.url or "", "AIOMR_TOKEN": self.token or ""}

    def start(self, workers=2, slots=1):
        self.start_coordinator()
        for _ in range(workers):
            self.start_worker("--slots", slots, wait=False)
        wait_until(lambda: len(self.listed_workers()) == workers, what="the workers to join")
        return self

    def start_coordinator(self, *flags):
        """Called again after a kill, it takes the same port and state."""
        port = self.url.rpartition(":")[2] if self.url else 0
        self.coordinator, log = self._spawn("coordinator", "--port", port, "--state-dir", "state", *flags)

        def url():
            assert self.coordinator.poll() is None, log.read_text()
            return re.search(r"listening on ([^\s\"]+)[\"\n]", log.read_text())

        self.url = wait_until(url, what="the coordinator to listen")[1]
        return self.coordinator

    def start_worker(self, *flags, wait=True):
        name = f"w{len(self.workers)}"
        process, log = self._spawn("worker", "--name", name, "--work-dir", name, *flags)
        self.workers.append(process)

        def joined():
            assert process.poll() is None, log.read_text()
            return any(worker["pid"] == process.pid for worker in self.listed_workers())

        if wait:
            wait_until(joined, what=f"{name} to join")
        return process

    def connect(self):
        return connect(self.url, self.token)

    def listed_workers(self):
        with Cluster(Connected(self.url, self.token)) as cluster:
            return cluster.workers()

    def _spawn(self, command, *flags):
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / f"{command}-{len(self._processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*AIOMR, command, *map(str, flags)],
                cwd=self.folder,
                env={**os.environ, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        self._processes.append(process)
        return process, log


def kill_tree(process):
    """SIGKILL a `Popen` and all that it started."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for member in [
                psutil.Process(process.pid),
                *psutil.Process(process.pid).children(recursive=True),
            ]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    process.wait()
