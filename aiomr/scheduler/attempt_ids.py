"""An attempt's id says whose it is, even after its lease has ended or the coordinator has restarted."""

from typing import NamedTuple

from aiomr.scheduler.state import Job, StageRun, State, Task


class Origin(NamedTuple):
    job: Job
    stage: StageRun | None  # None for the planning task, or a plan that a restart has undone
    task: int
    boot: int


def new_id(s: State, task: Task) -> str:
    s.serial += 1
    return f"{task.stage.job.id}_{task.stage.number + 1}_{task.index}_{s.boot}_{s.serial}"


def origin(s: State, attempt: str) -> Origin | None:
    job_id, *numbers = attempt.rsplit("_", 4)
    job = s.jobs.get(job_id)
    if job is None or len(numbers) != 4 or not all(n.isdecimal() and len(n) < 20 for n in numbers):
        return None
    stage, task, boot, _ = map(int, numbers)
    return Origin(job, job.stages[stage - 1] if 0 < stage <= len(job.stages) else None, task, boot)


def running_job(s: State, attempt: str, outputs: tuple[str, ...]) -> Job | None:
    """The attempt's job, if that still runs and the attempt's stage has one of these outputs."""
    found = origin(s, attempt)
    if found and found.stage and found.job.state == "running" and found.stage.spec.output in outputs:
        return found.job
    return None
