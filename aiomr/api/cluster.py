"""Clusters, and which one is current. Cheap to import, so that a host can start before anything heavy."""

import atexit
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from aiomr.clusters.base import Deployment
from aiomr.protocol.errors import Error, JobFailed, UsageError

if TYPE_CHECKING:
    from aiomr.api.job import Job
    from aiomr.client.base import Client
    from aiomr.protocol.jobs import BlobName, Submission


class Cluster:
    """Where jobs run. It is current from when it is opened until `close`, or the end of its `with`."""

    __module__ = "aiomr"

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.url = deployment.url
        self.token = deployment.token
        self._pid = os.getpid()
        self._unwaited: list[Job] = []
        _unclosed.add(self)

    def __repr__(self) -> str:
        return f"<aiomr.Cluster {self.url}>"

    def __enter__(self) -> Self:
        _make_current(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait=kind is None)

    @contextmanager
    def as_current(self) -> Iterator[Self]:
        """Make the cluster current for a block, and leave it running."""
        _make_current(self)
        try:
            yield self
        finally:
            _open.pop(self, None)

    def close(self, wait: bool = True) -> None:
        """End a cluster that this program started, after its running jobs if `wait`; leave any other."""
        _open.pop(self, None)
        _unclosed.discard(self)
        if self._pid != os.getpid():
            return
        unwaited, self._unwaited = self._unwaited, []
        try:
            for job in unwaited if wait else ():
                _see_out(job)
        finally:
            self.deployment.close()

    def job(self, id: str) -> "Job":
        from aiomr.api.job import Job

        if not isinstance(id, str) or not id:
            raise UsageError(f'a job\'s id is a str such as "j-7f3a09c2d41e", not {id!r}')
        client = self.deployment.client(id)
        return Job(client, client.job(id))

    def jobs(self) -> "list[Job]":
        """Oldest first."""
        from aiomr.api.job import Job

        client = self.deployment.client()
        return [Job(client, view) for view in sorted(client.jobs(), key=lambda view: view.submitted_at)]

    def workers(self) -> list[dict[str, Any]]:
        from msgspec.structs import asdict

        self.deployment.wait_for_workers()
        return [asdict(worker) for worker in self.deployment.client().workers()]

    def submit(
        self,
        submission: "Submission",
        blobs: "dict[BlobName, bytes]",
        *,
        wait: bool = True,
        progress: bool | None = None,
    ) -> "Job":
        """Start a job. If `wait`, return it once it has succeeded, or raise `JobFailed`."""
        from aiomr.api.job import Job, interrupt

        client = self._client_for(submission)
        try:
            job = Job(client, client.submit(submission, blobs), progress)
        except KeyboardInterrupt:
            interrupt(client, submission.id)
            raise
        if wait:
            return job.wait()
        if self.deployment.ends_with_program:
            self._unwaited = [*(earlier for earlier in self._unwaited if not earlier.settled), job]
        return job

    def _client_for(self, submission: "Submission") -> "Client":
        """A job runs where the job that it resumes or reads is kept."""
        return self.deployment.client(submission.options.resume or next(iter(submission.uses), None))


_open: dict[Cluster, int] = {}  # the thread that opened each, latest last
_unclosed: set[Cluster] = set()
_defaults: dict[tuple[str, str], Cluster] = {}  # by AIOMR_URL and AIOMR_TOKEN
_lock = threading.Lock()


def current() -> Cluster:
    """The latest cluster that this thread opened, else that any did, else the default one."""
    _refuse_in_task()
    if clusters := list(_open.items()):
        mine = [cluster for cluster, thread in clusters if thread == threading.get_ident()]
        return mine[-1] if mine else clusters[-1][0]
    url = os.environ.get("AIOMR_URL", "")
    key = (url, os.environ.get("AIOMR_TOKEN", "") if url else "")
    with _lock:
        cluster = _defaults.get(key)
        if cluster not in _unclosed or cluster is None or not cluster.deployment.alive():
            cluster = _defaults[key] = Cluster(_default_deployment(url))
        return cluster


def local(
    workers: int = 1,
    slots: int | None = None,
    memory: int | str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
) -> Cluster:
    """A cluster on this machine. `slots` (default: usable cores) and `memory` ("512MB") are per worker."""
    from aiomr.clusters.local import Local

    _refuse_in_task()
    return opened(Local(workers, slots, memory, state_dir))


def inline() -> Cluster:
    """Run tasks in this process, in order: for `pdb` and unit tests."""
    _refuse_in_task()
    from aiomr.clusters.inline import Inline

    return opened(Inline())


def connect(url: str, token: str | None = None) -> Cluster:
    """A running coordinator. Without a `token`: AIOMR_TOKEN, or the one stored for that URL."""
    from aiomr.clusters.connected import Connected

    _refuse_in_task()
    return opened(Connected(url, token))


def on_ray(
    workers: int | None = None,
    slots: int | None = None,
    address: str | None = None,
    *,
    memory: int | str | None = None,
    host: str | None = None,
    timeout_s: float | None = 600.0,
) -> Cluster:
    """Workers on a running Ray cluster: by default one for each node, with a slot for each CPU.

    The coordinator runs on this machine, at `host`. `timeout_s` bounds the wait for the first worker.
    """
    _refuse_in_task()
    from aiomr.clusters.ray import OnRay

    atexit.register(_close_all)  # again, so that running jobs end before Ray's own exit takes their workers
    return opened(OnRay(workers, slots, address, memory, host, timeout_s))


def on_slurm(
    workers: int = 1,
    slots: int = 1,
    sbatch_args: Iterable[str] = (),
    *,
    memory: int | str | None = None,
    host: str | None = None,
    timeout_s: float | None = None,
) -> Cluster:
    """Workers as Slurm jobs of `slots` CPUs each, submitted with `sbatch_args`.

    The coordinator runs on this machine, at `host`. `timeout_s` bounds the wait for the first worker.
    """
    from aiomr.clusters.slurm import OnSlurm

    _refuse_in_task()
    return opened(OnSlurm(workers, slots, sbatch_args, memory, host, timeout_s))


def opened(deployment: Deployment) -> Cluster:
    """Make a deployment the current cluster, once its workers have joined."""
    cluster = Cluster(deployment)
    try:
        deployment.wait_for_workers()
    except BaseException:
        cluster.close()
        raise
    _make_current(cluster)
    return cluster


def _default_deployment(url: str) -> Deployment:
    if url:
        from aiomr.clusters.connected import Connected

        return Connected(url)
    from aiomr.clusters.local import Local

    return Local()


def _make_current(cluster: Cluster) -> None:
    _open.pop(cluster, None)
    _open[cluster] = threading.get_ident()


def _refuse_in_task() -> None:
    if os.environ.get("AIOMR_RUNNER"):
        raise UsageError(
            "a task cannot run a job or start a cluster. If this is a module that tasks import, "
            'put its own jobs under `if __name__ == "__main__":`'
        )


def _see_out(job: "Job") -> None:
    """Wait for a job that nobody else did, and let no failure pass in silence."""
    from aiomr.client.base import NotFound
    from aiomr.client.terminal import tell

    if job.settled:
        return
    try:
        job.wait()
    except NotFound:
        pass
    except JobFailed as failure:
        if job.state == "failed":
            tell(f"job {job.id} failed: {failure}")
    except Error as error:
        tell(f"job {job.id} did not finish: {error}")


@atexit.register
def _close_all() -> None:
    # The interpreter leaves an uncaught exception in sys.last_value. At a prompt, any earlier one is there.
    crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    with suppress(KeyboardInterrupt):
        for cluster in list(_unclosed):
            cluster.close(wait=not crashed)


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
