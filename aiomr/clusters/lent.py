"""What Ray and Slurm share: a coordinator on this machine, for workers on nodes that another system lends."""

import math
import time
from abc import abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from aiomr.client.terminal import tell
from aiomr.clusters import folders
from aiomr.clusters.base import Deployment, checked_count
from aiomr.clusters.local import MAX_SLOTS, checked_memory, client_of, locked_folder
from aiomr.clusters.process import HostProcess
from aiomr.protocol.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from aiomr.clusters.embedded import EmbeddedClient

MAX_WORKERS = 4096
QUIET_S = 15.0  # before saying what is being waited for
STRAGGLERS_S = 30.0  # after the first worker, for the others


class Request(NamedTuple):
    workers: int
    slots: int
    memory_bytes: int | None
    host: str | None
    timeout_s: float


def checked_request(
    workers: object, slots: object, memory: object, host: object, timeout_s: object
) -> Request:
    if host is not None and (not isinstance(host, str) or host in ("", "0.0.0.0", "::")):
        raise UsageError(f"host must be an address of this machine that the nodes can reach, not {host!r}")
    if timeout_s is None:
        timeout_s = math.inf
    if not isinstance(timeout_s, int | float) or not timeout_s > 0:
        raise UsageError(f"timeout_s must be a positive number or None, not {timeout_s!r}")
    return Request(
        checked_count(workers, "workers", MAX_WORKERS),
        checked_count(slots, "slots", MAX_SLOTS),
        None if memory is None else checked_memory(memory),
        host,
        timeout_s,
    )


def worker_fields(request: Request) -> dict[str, object]:
    """The `WorkerSettings` that all the workers have in common, but for the URL and the token."""
    return {
        "slots": request.slots,
        "memory_bytes": request.memory_bytes,
        "cluster_slots": request.workers * request.slots,
    }


class Lent(Deployment):
    """`extra` goes to the host process, which outlives a killed script for long enough to clear up."""

    def __init__(self, request: Request, address: str, **extra: object) -> None:
        self.request = request
        # The settings are for whoever opens the folder later, to replay a failed task.
        self._host = HostProcess(locked_folder(None), {"workers": 1, "slots": 1}, address, workers=0, **extra)
        self.url, self.token = self._host.url, self._host.token
        self._client = client_of(self._host)
        self._joined = False
        folders.sweep()

    @abstractmethod
    def awaited(self) -> str:
        """What a worker that has not started is waiting for."""

    def check(self) -> None:
        """Raise if the workers cannot start."""

    def client(self, job: str | None = None) -> "EmbeddedClient":
        return self._client

    def alive(self) -> bool:
        return self._host.alive()

    def close(self) -> None:
        self._client.transport.close()
        self._host.close()

    def wait_for_workers(self) -> None:
        """A busy cluster may never have room for all, so one is enough, after a wait for the others."""
        if self._joined:
            return
        wanted, timeout_s = self.request.workers, self.request.timeout_s
        if not self._wait_for(1, min(QUIET_S, timeout_s)):
            if timeout_s > QUIET_S:
                tell(f"waiting for {self.awaited()}")
            if not self._wait_for(1, timeout_s - QUIET_S):
                raise ClusterError(f"no worker started in {timeout_s:g} s of waiting for {self.awaited()}")
        if not self._wait_for(wanted, STRAGGLERS_S):
            joined = len(self._client.workers())
            tell(f"going on with {joined} of {wanted} workers; the others wait for {self.awaited()}")
        self._joined = True

    def _wait_for(self, count: int, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while len(self._client.workers()) < count:
            self.check()
            if time.monotonic() > deadline_s:
                return False
            time.sleep(0.05)
        return True
