"""Which ended jobs are deleted, so that a coordinator can run for months."""

from collections.abc import Iterable
from typing import NamedTuple

from aiomr.protocol.limits import Limits


class EndedJob(NamedTuple):
    used_at_s: float  # when it ended, or its records were last read
    id: str
    kept_bytes: int
    in_use: bool = False


def expired(jobs: Iterable[EndedJob], limits: Limits, now_s: float) -> list[tuple[str, str]]:
    """The jobs to delete, each with the name of the limit that it is past."""
    by_age = sorted(jobs)
    count, kept_bytes = len(by_age), sum(job.kept_bytes for job in by_age)
    # The newest result stays even if it alone is over the budget: its owner has yet to read it.
    newest_result = next((job for job in reversed(by_age) if job.kept_bytes), None)
    doomed = []
    for job in by_age:
        if job.in_use:
            continue
        if now_s - job.used_at_s > limits.keep_s:
            doomed.append((job.id, "keep_s"))
        elif count > limits.ended_jobs:
            doomed.append((job.id, "ended_jobs"))
        elif kept_bytes > limits.kept_bytes and job.kept_bytes and job is not newest_result:
            doomed.append((job.id, "kept_bytes"))
        else:
            continue
        count -= 1
        kept_bytes -= job.kept_bytes
    return doomed
