"""A job's failure, as its user reads it."""

from aiomr.protocol.attempts import PLAN_STAGE, Fault
from aiomr.protocol.jobs import JOB_FILE_LOADER
from aiomr.protocol.streaming import STREAMING_LOADER
from aiomr.protocol.views import JobError
from aiomr.scheduler.state import Job, Task


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def option(job: Job, name: str, value: str | int) -> str:
    """An option as the job's user would write it."""
    if _is_command(job):
        return f"--{name.replace('_', '-')} {value}"
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


def skipped_note(job: Job, count: int) -> str:
    return f"skipped {counted(count, 'bad record')}{'' if _is_command(job) else ', listed in job.skipped'}"


def finished_tasks(job: Job) -> int:
    """How many tasks `resume` would keep."""
    kept = (stage for stage in job.stages if stage.spec.output not in ("staged", "commit"))
    return sum(len(stage.tasks) - len(stage.unfinished) - len(stage.lost) for stage in kept)


def job_error(
    job: Job, fault: Fault, task: Task | None = None, *, usage: bool = False, replay: bool = True
) -> JobError:
    """`replay` is whether running the task again under a debugger would show the cause."""
    finished = finished_tasks(job)
    lines = [fault.summary]
    if fault.record is not None:
        lines.append(f"  record: {fault.record}")
    lines += [text.rstrip("\n") for text in (fault.traceback, fault.error) if text]
    if task and task.stage.number != PLAN_STAGE and not usage and job.state == "running":
        if replay and task.stage.spec.output != "commit":
            debugger = "" if job.submission.loader == STREAMING_LOADER else " --pdb"
            lines.append(f"Debug it:  aiomr replay {job.id} {task.name}{debugger}")
        lines.append(f"Go on:     {'; '.join(_ways_on(job, fault, finished))}")
    return JobError(fault, task.name if task else None, finished, usage, "\n".join(lines))


def _ways_on(job: Job, fault: Fault, finished: int) -> list[str]:
    ways = [f"{option(job, 'resume', job.id)} keeps {counted(finished, 'finished task')}"]
    if fault.record is not None and job.submission.loader != STREAMING_LOADER:
        allowance = option(job, "skip_bad_records", max(10, 10 * job.options.skip_bad_records))
        ways.append(f"{allowance} passes over such {'lines' if fault.line else 'records'}")
    return ways


def _is_command(job: Job) -> bool:
    return job.submission.loader in (JOB_FILE_LOADER, STREAMING_LOADER)
