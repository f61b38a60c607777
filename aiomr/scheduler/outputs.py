"""Where the winners' output files are, and what they add up to."""

from collections.abc import Iterator

import xxhash

from aiomr.protocol.attempts import Done, Holder, Tally
from aiomr.scheduler import queues
from aiomr.scheduler.state import Job, Share, StageRun, State, Task, Worker


def has_records(done: Done) -> bool:
    return done.tally.records_out > 0


def leaves_file(stage: StageRun) -> bool:
    return stage.spec.output in ("shuffle", "parts")


def hold(s: State, task: Task, worker: Worker) -> None:
    """Note that `worker` has the file of the task's winner."""
    assert task.win
    if task.holder:
        _unshare(task, task.holder)
    stage = task.stage
    share = stage.shares.get(worker)
    if share is None:
        share = stage.shares[worker] = worker.shares[stage] = Share()
    share.tasks[task.index] = task
    share.digest ^= _mark(task.win.attempt)
    stage.holders = None
    task.holder = worker
    task.win.worker = worker.id
    stage.lost.pop(task.index, None)
    stage.redo.discard(task.index)
    s.touched[stage.job] = None
    queues.offer_readers(s, task)


def lose(s: State, task: Task) -> None:
    """The file is out of reach. It is taken back if it turns up before the task has run again."""
    if task.holder:
        _unshare(task, task.holder)
        task.stage.lost[task.index] = task
        s.needs_review = True


def lose_all(s: State, worker: Worker) -> None:
    for share in list(worker.shares.values()):
        for task in list(share.tasks.values()):
            lose(s, task)


def disown(s: State, task: Task) -> bool:
    """Give up the task's claim on its file, and say whether it had one."""
    if task.win is None or s.outputs.get(task.win.attempt) is not task:
        return False
    del s.outputs[task.win.attempt]
    if task.holder:
        _unshare(task, task.holder)
    task.stage.lost[task.index] = task
    return True


def release(s: State, task: Task) -> None:
    """Have the task's file deleted."""
    if disown(s, task) and task.win and (worker := s.workers.get(task.win.worker)):
        worker.orders.drop.append(task.win.attempt)


def holders(stage: StageRun) -> list[Holder]:
    if stage.holders is None:
        stage.holders = [Holder(w.id, w.hello.url, share.digest) for w, share in stage.shares.items()]
    return stage.holders


def is_kept(job: Job) -> bool:
    """Whether the job's result is records that stay on the workers."""
    plan = job.plan
    return plan is not None and all(
        [*(plan.stages[n].output == "parts" for n in plan.result), commit_stage(job) is None]
    )


def commit_stage(job: Job) -> StageRun | None:
    return job.stages[-1] if job.stages and job.stages[-1].spec.output == "commit" else None


def result_tasks(job: Job) -> Iterator[Task]:
    """The tasks whose records are the job's, in order."""
    if job.prefix:
        yield from job.prefix.tasks
    elif job.plan:
        for number in job.plan.result:
            tasks = job.stages[number].tasks
            yield from (tasks[index] for index in sorted(tasks))


def release_all_but_result(s: State, job: Job) -> None:
    kept = set(result_tasks(job))
    for stage in filter(leaves_file, job.stages):
        for task in stage.tasks.values():
            if task not in kept:
                release(s, task)


def total(stage: StageRun) -> Tally:
    if stage.total is None:
        stage.total = Tally()
        for task in stage.tasks.values():
            if task.win:
                add_tally(stage.total, task.win.done.tally)
    return stage.total


def add_tally(into: Tally, tally: Tally) -> None:
    into.records_in += tally.records_in
    into.records_out += tally.records_out
    into.bytes_in += tally.bytes_in
    into.bytes_out += tally.bytes_out
    into.spilled_bytes += tally.spilled_bytes
    into.skipped += tally.skipped
    for name, value in tally.counters.items():
        into.counters[name] = into.counters.get(name, 0) + value


def _mark(attempt: str) -> int:
    return xxhash.xxh3_64_intdigest(attempt.encode()) >> 1


def _unshare(task: Task, worker: Worker) -> None:
    assert task.win
    stage = task.stage
    share = stage.shares[worker]
    del share.tasks[task.index]
    share.digest ^= _mark(task.win.attempt)
    if not share.tasks:
        del stage.shares[worker], worker.shares[stage]
    stage.holders = None
    task.holder = None
