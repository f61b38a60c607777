"""Making, and voiding, tasks and their winners."""

from msgspec.structs import replace

from aiomr.protocol.attempts import Done
from aiomr.protocol.jobs import FromParts, FromSplits
from aiomr.scheduler import leases, outputs
from aiomr.scheduler.entries import Won
from aiomr.scheduler.state import Prefix, StageRun, State, Task, Win


def add_task(stage: StageRun, index: int, size_bytes: int = 0) -> Task:
    task = stage.tasks.get(index)
    if task is None:
        if isinstance(stage.spec.input, FromSplits):
            size_bytes = stage.spec.input.splits[index].size_bytes
        task = Task(stage, index, size_bytes, stage.tried.pop(index, 0))
        stage.tasks[index] = stage.unfinished[index] = task
    return task


def same_output(a: Done, b: Done) -> bool:
    return (a.digest, a.receipt, a.tally.records_out) == (b.digest, b.receipt, b.tally.records_out)


def crown(s: State, stage: StageRun, won: Won) -> None:
    """Make an attempt its task's one winner. Its file counts as lost until someone says where it is."""
    task = add_task(stage, won.task)
    before = task.win
    leases.stop_task(s, task)
    outputs.release(s, task)
    if before and stage.job.state == "succeeded":
        task.win = Win(won.attempt, before.done)  # made again: the job's counters stay as they were
    else:
        if before and not same_output(before.done, won.done):
            void_readers(s, task)
        _count(task, won)
    stage.unfinished.pop(task.index, None)
    stage.lost.pop(task.index, None)
    stage.redo.discard(task.index)
    if stage.spec.output == "staged":
        stage.job.receipted.add(won.attempt)
    if outputs.leaves_file(stage) and outputs.has_records(won.done):
        stage.lost[task.index] = task
        if won.owned:
            if earlier := s.outputs.get(won.attempt):
                outputs.disown(s, earlier)
            s.outputs[won.attempt] = task
        for reader in stage.consumers:
            if reader.opened and isinstance(reader.spec.input, FromParts):
                add_task(reader, task.index, won.done.tally.bytes_out)


def _count(task: Task, won: Won) -> None:
    stage = task.stage
    done = won.done
    if task.win:
        stage.total = None
        stage.skipped -= task.win.done.tally.skipped
    else:
        if stage.total:
            outputs.add_tally(stage.total, done.tally)
        for partition, size_bytes in done.largest.items():
            stage.partition_bytes[partition] = stage.partition_bytes.get(partition, 0) + size_bytes
    stage.skipped += done.tally.skipped
    if not won.resumed:
        stage.timings.append((won.seconds, task.size_bytes))
    if done.filled or done.largest:
        # Kept for the stage and not for the task, or the state would grow as maps times partitions.
        stage.filled |= int.from_bytes(done.filled, "little")
        done = replace(done, filled=b"", largest={})
    task.win = Win(won.attempt, done, won.resumed)
    task.tried = max(task.tried, 1)


def void_readers(s: State, task: Task) -> None:
    """Start a new epoch: undo all that was made from this task's output or receipt, however indirectly."""
    job = task.stage.job
    # For each stage that has changed: in one task only, or (None) throughout.
    changed: dict[StageRun, int | None] = {task.stage: task.index}
    for stage in job.stages[task.stage.number :]:
        if stage not in changed:
            continue
        index = changed[stage]
        if stage is not task.stage:
            _void(s, stage, index)
        for reader in stage.consumers:
            changed.setdefault(reader, index)
            if not isinstance(reader.spec.input, FromParts):
                changed[reader] = None
        changed.update(dict.fromkeys(stage.receipt_readers))
    if job.prefix:
        job.prefix = Prefix()
    s.needs_review = True


def _void(s: State, stage: StageRun, index: int | None) -> None:
    if index is None:
        for task in list(stage.tasks.values()):
            _void_task(s, task)
        stage.opened = False
        stage.filled = 0
        stage.partition_bytes.clear()
    elif index in stage.tasks:
        _void_task(s, stage.tasks[index])


def _void_task(s: State, task: Task) -> None:
    stage = task.stage
    leases.stop_task(s, task)
    outputs.release(s, task)
    del stage.tasks[task.index]
    stage.unfinished.pop(task.index, None)
    stage.lost.pop(task.index, None)
    stage.redo.discard(task.index)
    stage.tried[task.index] = task.tried
    if task.win:
        stage.total = None
        stage.skipped -= task.win.done.tally.skipped
        if stage.spec.output == "staged":
            stage.job.discarded.append(task.win.done.receipt)
        task.win = None
