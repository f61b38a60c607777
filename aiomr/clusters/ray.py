"""Workers as Ray tasks. Ray reruns one whose process or node dies, and ends them all with their driver."""

import math
import os
from typing import Any

from aiomr.clusters.lent import Lent, checked_request, worker_fields
from aiomr.protocol.errors import ClusterError, UsageError

try:
    import ray
except ModuleNotFoundError:
    raise UsageError("on_ray needs Ray: install aiomr with its `ray` extra") from None

PARTING_S = 5.0  # for workers to remove their files


class OnRay(Lent):
    def __init__(
        self,
        workers: int | None,
        slots: int | None,
        address: str | None,
        memory: int | str | None,
        host: str | None,
        timeout_s: float | None,
    ) -> None:
        request = checked_request(
            1 if workers is None else workers, 1 if slots is None else slots, memory, host, timeout_s
        )
        self._tasks: list[Any] = []
        self._connected_here = _connect(address)
        try:
            cpus = _cpus_of_nodes()
            workers = workers or max(1, sum(count // (slots or count) for count in cpus))
            slots = slots or max(1, min(cpus, default=1) // math.ceil(workers / max(1, len(cpus))))
            request = request._replace(workers=workers, slots=slots)
            super().__init__(request, host or ray.util.get_node_ip_address())
        except BaseException:
            self._disconnect()
            raise
        fields = worker_fields(request) | {"url": self.url, "token": self.token}
        task = ray.remote(
            num_cpus=slots,
            memory=request.memory_bytes,
            max_retries=-1,
            max_calls=1,
            scheduling_strategy="SPREAD",
        )(aiomr_worker)
        self._tasks = [task.remote(fields | {"name": f"ray-{number}"}) for number in range(workers)]

    def awaited(self) -> str:
        largest = max(_cpus_of_nodes(), default=0)
        return f"a Ray node with {self.request.slots} free CPUs (the largest has {largest} in all)"

    def check(self) -> None:
        for ended in ray.wait(self._tasks, timeout=0)[0]:
            try:
                ray.get(ended)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                ours = isinstance(cause, ClusterError)
                advice = "Ray's logs on that node have more" if ours else "Is aiomr installed on every node?"
                raise ClusterError(f"a worker could not start on Ray: {cause}\n{advice}") from None

    def close(self) -> None:
        super().close()
        tasks, self._tasks = self._tasks, []
        if tasks and ray.is_initialized():  # else any call would start a new Ray
            for task in ray.wait(tasks, num_returns=len(tasks), timeout=PARTING_S)[1]:
                ray.cancel(task, force=True)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connected_here:
            self._connected_here = False
            ray.shutdown()


def aiomr_worker(fields: dict[str, Any]) -> None:
    """Runs on a node, and has this name in Ray's lists."""
    import asyncio

    from aiomr.clusters.keeping import serve_node

    if os.environ.get("OMP_NUM_THREADS") == str(fields["slots"]):
        del os.environ["OMP_NUM_THREADS"]  # Ray's figure is for the whole task, and a runner has one slot
    asyncio.run(serve_node(fields, granted_bytes=None, orphan_s=math.inf))


def _connect(address: str | None) -> bool:
    """Say whether the connection is new. The script's own is used as it is, with its runtime_env."""
    if not isinstance(address, str | None):
        raise UsageError(f'address is a str such as "head:6379", not {address!r}')
    if ray.is_initialized():
        current = ray.get_runtime_context().gcs_address
        if address not in (None, "auto", current):
            raise UsageError(f"this program is already connected to Ray at {current}: leave out address=")
        return False
    try:
        ray.init(address or "auto", log_to_driver=False, logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise ClusterError(
            f"cannot connect to Ray: {error}\nPass address=, or call ray.init() first to start one here"
        ) from None
    return True


def _cpus_of_nodes() -> list[int]:
    counts = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    return [count for count in counts if count]
