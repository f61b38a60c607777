"""Workers as Slurm batch jobs, one each. The host process submits, replaces and cancels them."""

import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress

from aiomr.clusters.lent import Lent, checked_request, worker_fields
from aiomr.clusters.slurm_jobs import slurm
from aiomr.protocol.errors import ClusterError, UsageError

# With these, sbatch would not hand back one job that runs one worker on this cluster.
_REFUSED = ("--array", "-a", "--clusters", "-M", "--test-only", "--wait", "-W", "--wrap")
_NODES_TRIED = 16


class OnSlurm(Lent):
    def __init__(
        self,
        workers: int,
        slots: int,
        sbatch_args: Iterable[str],
        memory: int | str | None,
        host: str | None,
        timeout_s: float | None,
    ) -> None:
        request = checked_request(workers, slots, memory, host, timeout_s)
        order = {"count": workers, "args": _checked_args(sbatch_args), "fields": worker_fields(request)}
        super().__init__(request, host or _address_for_nodes(), slurm=order)

    def awaited(self) -> str:
        return "their turn in Slurm's queue (see `squeue --me`)"


def _checked_args(given: object) -> list[str]:
    args = list(given) if isinstance(given, Iterable) and not isinstance(given, str | dict) else [None]
    if not all(isinstance(arg, str) for arg in args):
        raise UsageError(f'sbatch_args is a list of str such as ["--time=2:00:00"], not {given!r}')
    for arg in map(str, args):
        if (flag := arg.partition("=")[0] if arg.startswith("--") else arg[:2]) in _REFUSED:
            raise UsageError(f"sbatch_args cannot have {flag}: aiomr submits one plain job for each worker")
    return list(map(str, args))


def _address_for_nodes() -> str:
    """This machine's address on the route to the compute nodes: loopback only if it is the sole one."""
    nodes = list(dict.fromkeys(slurm("sinfo", "--Node", "--noheader", "--format=%o").split()))
    address = None
    for node in nodes[:_NODES_TRIED]:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((node, 1))  # picks the route, and sends nothing
            address = str(probe.getsockname()[0])
            if not ipaddress.ip_address(address).is_loopback:
                break
    if address is None:
        raise ClusterError("found no route to Slurm's nodes: pass host= an address of this machine")
    return address
