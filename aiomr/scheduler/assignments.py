"""What an attempt is told."""

from aiomr.protocol.attempts import PLAN_STAGE, Assignment, PartInput, Range, ShuffleInput, partition_range
from aiomr.protocol.errors import Error
from aiomr.protocol.jobs import FromParts, FromShuffle, FromSplits, Kept
from aiomr.scheduler import outputs, queues
from aiomr.scheduler.state import Job, StageRun, State, Task


def assignment(s: State, task: Task, attempt: str) -> Assignment:
    stage = task.stage
    job = stage.job
    source = stage.spec.input
    planning = stage.number == PLAN_STAGE
    commit = stage.spec.output == "commit"
    abort = commit and job.closing is not None
    return Assignment(
        id=attempt,
        job=job.id,
        stage=stage.number,
        task=task.index,
        attempt=task.tried,
        loader=job.submission.loader,
        options=job.options,
        blobs=[name for name in job.blobs if name != ("code" if planning else "data")],
        params=stage.spec.params,
        split=source.splits[task.index].data if isinstance(source, FromSplits) else b"",
        inputs=_inputs(s, task),
        receipts=[[] if abort else _receipts(job.stages[number]) for number in stage.spec.receipts_of],
        discarded=_discarded(job, abort) if commit else [],
        abort=abort,
        bad=dict(task.trouble.bad) if task.trouble else {},
        limit=job.plan.limit if job.plan and stage.number in job.plan.result else None,
        cluster_slots=max(s.slots, 1) if planning else 0,
        kept=_kept(s, job) if planning else {},
    )


def part_input(part: Task) -> PartInput | None:
    if part.win is None or part.holder is None:
        return None
    return PartInput(part.win.attempt, part.holder.id, part.holder.hello.url)


def _inputs(s: State, task: Task) -> list[ShuffleInput | PartInput]:
    stage = task.stage
    source = stage.spec.input
    gone = f"the input of {task.name} is no longer on the workers"
    if isinstance(source, FromParts):
        part = queues.part_of(s, task)
        if part is None or (found := part_input(part)) is None:
            raise Error(gone)
        return [found]
    if not isinstance(source, FromShuffle):
        return []
    inputs = [stage.job.stages[number] for number in source.stages]
    if any(other.lost for other in inputs):
        raise Error(gone)
    wanted = _range(stage, source, task.index)
    return [ShuffleInput(other.number, wanted, outputs.holders(other)) for other in inputs]


def _range(stage: StageRun, source: FromShuffle, index: int) -> Range:
    if not source.ranged:
        return partition_range(index)
    boundaries = stage.boundaries or []
    if source.reverse:
        index = len(boundaries) - index
    return Range(
        boundaries[index - 1] if index else b"", boundaries[index] if index < len(boundaries) else None
    )


def _receipts(stage: StageRun) -> list[bytes]:
    return [win.done.receipt for index in sorted(stage.tasks) if (win := stage.tasks[index].win)]


def _discarded(job: Job, abort: bool) -> list[bytes]:
    staged = [stage for stage in job.stages if abort and stage.spec.output == "staged"]
    return [*job.discarded, *(receipt for stage in staged for receipt in _receipts(stage))]


def _kept(s: State, job: Job) -> dict[str, Kept]:
    used = (s.jobs[other] for other in job.submission.uses if other in s.jobs)
    return {other.id: Kept(other.plan.result, other.plan.meta) for other in used if other.plan}
