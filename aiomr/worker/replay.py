"""Gets what an assignment needs onto this machine, to run it by hand."""

import asyncio
import contextlib
import os

from aiomr.protocol.attempts import Assignment
from aiomr.protocol.errors import ClusterError
from aiomr.protocol.work import Work
from aiomr.worker import machine
from aiomr.worker.calls import Caller, Refused, Unreachable
from aiomr.worker.fetch import REQUESTS_PER_PEER, Fetcher
from aiomr.worker.holder import Unavailable
from aiomr.worker.line import Line

SILENCE_S = 10.0


def prepare(url: str, token: str, assignment: Assignment, folder: str, tls_ca: str | None = None) -> Work:
    """Fetch the job's blobs and the task's input into `folder`, which the caller removes."""
    try:
        return asyncio.run(_prepare(url, token, assignment, os.path.abspath(folder), tls_ca))
    except (Unreachable, Refused) as error:
        raise ClusterError(f"cannot get the job's code from {url}: {error}") from None
    except Unavailable as error:
        detail = error.outcome.detail or "the outputs that it reads have changed"
        raise ClusterError(f"cannot get the task's input: {detail}") from None


async def _prepare(url: str, token: str, assignment: Assignment, folder: str, tls_ca: str | None) -> Work:
    job_dir, scratch = os.path.join(folder, "job"), os.path.join(folder, "scratch")
    for path in (job_dir, scratch):
        os.makedirs(path, 0o700, exist_ok=True)
    async with contextlib.aclosing(Caller(token, tls_ca, SILENCE_S, REQUESTS_PER_PEER)) as caller:
        for name in assignment.blobs:
            await Line(caller, url).download(assignment.job, name, os.path.join(job_dir, name))
        pieces = await Fetcher(caller, scratch).fetch(assignment, [])
    budget_bytes = machine.budget_bytes(machine.default_memory_bytes(), machine.usable_cores())
    return Work(assignment, pieces, job_dir, os.path.join(folder, "output"), scratch, budget_bytes, "replay")
