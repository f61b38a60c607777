"""A cluster on this machine, which ends with the program."""

import os
import threading
import time
from typing import TYPE_CHECKING

from aiomr.clusters import folders
from aiomr.clusters.base import Deployment, checked_count
from aiomr.clusters.folders import Folder, Settings
from aiomr.clusters.process import EXIT_S, HostProcess
from aiomr.protocol.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from aiomr.clusters.embedded import EmbeddedClient

MAX_WORKERS = 256
MAX_SLOTS = 4096
MIN_MEMORY_BYTES = 32_000_000
START_S = 120.0


class Local(Deployment):
    """One host of its own, and one more for each earlier process's folder that a job is looked for in."""

    def __init__(
        self,
        workers: int = 1,
        slots: int | None = None,
        memory: int | str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._settings = {"workers": checked_count(workers, "workers", MAX_WORKERS)}
        if slots is not None:
            self._settings["slots"] = checked_count(slots, "slots", MAX_SLOTS)
        if memory is not None:
            self._settings["memory_bytes"] = checked_memory(memory)
        self._host = HostProcess(locked_folder(state_dir), self._settings)
        self.url, self.token = self._host.url, self._host.token
        self._own: EmbeddedClient | None = None
        self._visits: list[Visit] = []
        self._joined = False
        self._lock = threading.Lock()
        folders.sweep()

    def client(self, job: str | None = None) -> "EmbeddedClient":
        with self._lock:
            if job is not None and not self._host.folder.holds(job) and (visit := self._visit(job)):
                return visit.client()
            self._own = self._own or client_of(self._host)
            return self._own

    def wait_for_workers(self) -> None:
        if not self._joined:
            _wait_for_workers(self.client(), self._settings["workers"])
            self._joined = True

    def alive(self) -> bool:
        return self._host.alive()

    def close(self) -> None:
        if self._own:
            self._own.transport.close()
            self._host.close()
        else:
            self._host.discard()
        for visit in self._visits:
            visit.close()

    def _visit(self, job: str) -> "Visit | None":
        for visit in self._visits:
            if visit.folder.holds(job):
                return visit
        if (folder := folders.folder_of(job)) is None:
            return None
        self._visits.append(Visit(folder, self._settings))
        return self._visits[-1]


class Visit(Deployment):
    """The cluster of another process: its own host while that process lives, else a new one on its folder."""

    def __init__(self, folder: Folder, wanted: Settings | None = None) -> None:
        self.folder = folder
        self._host: HostProcess | None = None
        if owner := _lock_or_owner(folder):
            self.url, self.token = owner
            self._client = _guest_client(folder, *owner)
            return
        saved = folder.saved_settings()
        settings = {**saved, **(wanted or {})}
        settings["workers"] = max(settings["workers"], saved["workers"])  # each holds outputs of its own
        self._host = HostProcess(folder, settings)
        self.url, self.token = self._host.url, self._host.token
        self._client = client_of(self._host)
        # Until they have said which outputs they still hold, finished tasks would look lost.
        _wait_for_workers(self._client, settings["workers"])

    def client(self, job: str | None = None) -> "EmbeddedClient":
        return self._client

    def close(self) -> None:
        self._client.transport.close()
        if self._host:
            self._host.close()


def checked_memory(memory: object) -> int:
    from aiomr.client.sizes import size_bytes

    if (count := size_bytes(memory, "memory")) < MIN_MEMORY_BYTES:
        raise UsageError(f'memory={memory!r} is {count:,} bytes, too few for a worker: try "512MB"')
    return count


def locked_folder(state_dir: str | os.PathLike[str] | None) -> Folder:
    if not isinstance(state_dir, str | os.PathLike | None) or state_dir == "":
        raise UsageError(f"state_dir must be the path of a folder, not {state_dir!r}")
    try:
        if state_dir is None:
            folder = folders.new_folder()
        else:
            folder = folders.chosen_folder(os.path.abspath(os.path.expanduser(state_dir)))
        owner = _lock_or_owner(folder)
    except OSError as error:
        setting = "AIOMR_HOME" if state_dir is None else "state_dir"
        raise ClusterError(
            f"cannot keep the cluster's state in {error.filename}: {error.strerror}. "
            f"Set {setting} to a folder that you can write to"
        ) from None
    if owner:
        raise ClusterError(f"{folder.path} is in use by another local cluster, at {owner[0]}")
    return folder


def _lock_or_owner(folder: Folder) -> tuple[str, str] | None:
    """Lock the folder, or else return the URL and token of the cluster that runs on it."""
    deadline_s = time.monotonic() + EXIT_S
    while not folder.lock():
        if owner := folder.owner():
            return owner
        if time.monotonic() > deadline_s:
            raise ClusterError(f"{folder.path} is in use by a process that does not answer")
        time.sleep(0.02)
    return None


def client_of(host: HostProcess) -> "EmbeddedClient":
    from aiomr.client.transport import Transport
    from aiomr.clusters.embedded import EmbeddedClient

    transport = Transport(host.url, host.token, host.check)
    transport.reached = True  # its socket was listening from the start
    transport.patience_s = 10.0  # nothing restarts it
    return EmbeddedClient(transport, host.token, host.folder)


def _guest_client(folder: Folder, url: str, token: str) -> "EmbeddedClient":
    from aiomr.client.transport import Transport
    from aiomr.clusters.embedded import EmbeddedClient

    def check() -> None:
        if folder.owner() != (url, token):
            raise ClusterError("the program whose local cluster held this job has ended: try again")

    return EmbeddedClient(Transport(url, token, check), token, folder)


def _wait_for_workers(client: "EmbeddedClient", count: int) -> None:
    deadline_s = time.monotonic() + START_S
    while (joined := len(client.workers())) < count:
        if time.monotonic() > deadline_s:
            raise ClusterError(f"only {joined} of {count} workers started: see {client.folder.path}/host.log")
        time.sleep(0.005)
