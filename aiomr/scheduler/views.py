"""The scheduler's state as clients see it. Each raises `KeyError` for an unknown job or task."""

from heapq import nlargest

from msgspec.structs import replace

from aiomr.protocol.attempts import PLAN_STAGE, Assignment, Fault, PartInput, Tally
from aiomr.protocol.errors import Error
from aiomr.protocol.jobs import FromShuffle, JobState
from aiomr.protocol.sync import Holding
from aiomr.protocol.views import AttemptView, JobView, PartitionView, StageView, WorkerView
from aiomr.scheduler import assignments, attempt_ids, outputs
from aiomr.scheduler.state import Job, StageRun, State, Task

LISTED_PARTITIONS = 20


def _find(s: State, job_id: str) -> Job:
    found = s.jobs[job_id]
    if found.deleted:
        raise KeyError(job_id)
    return found


def job_ids(s: State) -> list[str]:
    """Oldest first."""
    return [found.id for found in s.jobs.values() if not found.deleted and not found.submission.hidden]


def state(s: State, job_id: str) -> JobState:
    return _find(s, job_id).state


def ended_at(s: State, job_id: str) -> float | None:
    return _find(s, job_id).ended_s


def job(s: State, job_id: str, now_s: float) -> JobView:
    found = _find(s, job_id)
    stats = replace(found.stats, seconds=(found.ended_s or now_s) - found.submitted_s)
    counters: dict[str, int | float] = {}
    whole = Tally()
    stages = []
    for stage in found.stages:
        tally, view = _stage(stage, now_s)
        stages.append(view)
        outputs.add_tally(whole, tally)
        for name in ("records_in", "records_out", "bytes_in", "bytes_out"):
            counters[f"{stage.name}.{name}"] = getattr(tally, name)
        if stage.spec.output == "shuffle":
            stats.shuffle_bytes += tally.bytes_out
    stats.spilled_bytes = whole.spilled_bytes
    commit = outputs.commit_stage(found)
    return JobView(
        id=found.id,
        name=found.options.name,
        state=found.state,
        submitted_at=found.submitted_s,
        stages=stages,
        counters=counters | whole.counters,
        stats=stats,
        error=found.error,
        records=_records(found),
        kept=found.state == "succeeded" and outputs.is_kept(found),
        skipped=sum(stage.skipped for stage in found.stages),
        files=[f for task in commit.tasks.values() if task.win for f in task.win.done.files]
        if commit
        else [],
        notes=list(found.notes),
    )


def _records(found: Job) -> int:
    if found.plan is None:
        return 0
    if found.prefix and found.plan.limit is not None:
        held = sum(task.win.done.tally.records_out for task in found.prefix.tasks if task.win)
        return min(held, found.plan.limit)
    return sum(outputs.total(found.stages[number]).records_out for number in found.plan.result)


def _stage(stage: StageRun, now_s: float) -> tuple[Tally, StageView]:
    tally = Tally()
    outputs.add_tally(tally, outputs.total(stage))
    running = {attempt.task: None for attempt in stage.live.values() if not attempt.queued}
    under_way = 0.0
    for task in running:
        furthest = max(task.live, key=lambda attempt: attempt.progress)
        under_way += furthest.progress
        if furthest.tally and task.win is None:
            outputs.add_tally(tally, furthest.tally)
    state = stage.job.state
    done = len(stage.tasks) - len(stage.unfinished)
    tasks = len(stage.tasks)
    if state == "succeeded":
        tasks, progress = done, 1.0
    else:
        done -= len(stage.redo)
        progress = min((done + under_way) / tasks, 1.0) if tasks else float(stage.finished)
    seconds, left_s = stage.seconds, None
    if state == "running" and stage.started_s is not None and not stage.finished:
        seconds = now_s - stage.started_s
        left_s = seconds * (1 - progress) / progress if progress else None
    return tally, StageView(
        name=stage.name,
        tasks=tasks,
        done=done,
        running=len(running),
        progress=progress,
        records_in=tally.records_in,
        records_out=tally.records_out,
        bytes_in=tally.bytes_in,
        bytes_out=tally.bytes_out,
        seconds=seconds,
        left_s=left_s,
    )


def attempts(s: State, job_id: str, now_s: float) -> list[AttemptView]:
    """The job's latest attempts since the coordinator started, oldest first."""
    return [replace(view) for view in _find(s, job_id).history]


def partitions(s: State, job_id: str) -> dict[str, list[PartitionView]]:
    """The largest partitions of each stage that reads a shuffle."""
    return {
        stage.name: nlargest(
            LISTED_PARTITIONS, map(_partition, stage.tasks.values()), key=lambda p: (p.size_bytes, p.records)
        )
        for stage in _find(s, job_id).stages
        if isinstance(stage.spec.input, FromShuffle) and stage.tasks
    }


def _partition(task: Task) -> PartitionView:
    if task.win is None:
        return PartitionView(task.name, task.size_bytes, 0, [])
    done = task.win.done
    return PartitionView(task.name, done.tally.bytes_in, done.tally.records_in, done.hot_keys)


def skipped(s: State, job_id: str) -> list[Fault]:
    stages = (stage for stage in _find(s, job_id).stages if stage.skipped)
    wins = (stage.tasks[index].win for stage in stages for index in sorted(stage.tasks))
    return [fault for win in wins if win for fault in win.done.skips]


def workers(s: State) -> list[WorkerView]:
    return [
        WorkerView(
            id=worker.id,
            name=worker.name,
            host=worker.hello.host,
            url=worker.hello.url,
            pid=worker.hello.pid,
            slots=worker.hello.slots,
            running=min(len(worker.attempts), worker.hello.slots),
            memory_bytes=worker.hello.memory_bytes,
            state="draining" if worker.draining else "ready" if worker.aside_until_s is None else "set aside",
        )
        for worker in s.workers.values()
    ]


def holding(s: State, job_id: str, stage: int, worker: str) -> Holding:
    stages = s.jobs[job_id].stages  # also of a deleted job, which a running one may be making again
    if not 0 <= stage < len(stages):
        raise KeyError(stage)
    share = s.workers[worker].shares.get(stages[stage]) if worker in s.workers else None
    if share is None:
        return Holding(0, [])
    return Holding(share.digest, sorted((i, task.win.attempt) for i, task in share.tasks.items() if task.win))


def result(s: State, job_id: str) -> list[PartInput] | None:
    """The parts of a succeeded job that hold records, in order, or None while some are lost."""
    found = _find(s, job_id)
    if found.state != "succeeded" or not outputs.is_kept(found):
        raise Error(f"job {job_id} has no kept records")
    parts = []
    for task in outputs.result_tasks(found):
        if part := assignments.part_input(task):
            parts.append(part)
        elif task.index in task.stage.lost:
            if found.broken:
                raise Error(found.broken)
            return None
    return parts


def kept_bytes(s: State, job_id: str) -> int:
    """The size of the files that workers hold for the job."""
    shares = (share for stage in _find(s, job_id).stages for share in stage.shares.values())
    return sum(task.win.done.tally.bytes_out for share in shares for task in share.tasks.values() if task.win)


def assignment(s: State, job_id: str, task_name: str) -> Assignment:
    """What it takes to run a task again elsewhere. Raises `Error` if its input is gone."""
    found = _find(s, job_id)
    stage_name, _, index = task_name.rpartition("-")
    for stage in (*found.stages, found.planning):
        if stage.name != stage_name or not index.isdecimal() or len(index) > 9:
            continue
        # A blank task, so that the record that crashed it is tried and not merely named.
        task = Task(stage, int(index))
        if task.index in stage.tasks or (stage.number == PLAN_STAGE and task.index == 0):
            return assignments.assignment(s, task, f"{job_id}_replay")
    raise KeyError(task_name)


def attempt_label(s: State, attempt_id: str) -> tuple[str, str] | None:
    """The names of an attempt's task and worker."""
    if attempt := s.attempts.get(attempt_id):
        return attempt.view.task, attempt.view.worker
    found = attempt_ids.origin(s, attempt_id)
    for view in reversed(found.job.history) if found else ():
        if view.id == attempt_id:
            return view.task, view.worker
    return None
