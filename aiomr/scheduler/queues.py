"""Which tasks wait for a slot, and in what order."""

from heapq import heappop, heappush

from aiomr.protocol.jobs import FromParts, FromShuffle, FromSplits
from aiomr.scheduler.state import StageRun, State, Task, Worker


def source_of(s: State, stage: StageRun) -> StageRun | None:
    """The stage whose parts this one reads, unless it reads none or their job has been deleted."""
    source = stage.spec.input
    if not isinstance(source, FromParts):
        return None
    job = stage.job if source.job is None else s.jobs.get(source.job)
    return job.stages[source.stage] if job else None


def part_of(s: State, task: Task) -> Task | None:
    source = source_of(s, task.stage)
    return source.tasks.get(task.index) if source else None


def is_wanted(task: Task) -> bool:
    stage = task.stage
    job = stage.job
    if task.trouble and (task.trouble.delayed or task.trouble.error):
        return False
    if job.closing or job.committing:
        settled = stage.spec.output != "commit" or task.win is not None
        if job.state == "running":
            return not settled
    if task.win:
        return task.index in stage.redo
    if job.state != "running" or stage.tasks.get(task.index) is not task:
        return False
    if job.prefix and job.plan and stage.number in job.plan.result:
        return task in job.prefix.admitted
    return True


def offer(s: State, task: Task) -> None:
    """Queue the task, if it is wanted and has no attempt."""
    if task.waiting or task.live or not is_wanted(task):
        return
    stage = task.stage
    task.waiting = True
    stage.waiting += 1
    # Largest first, so that no large task is left for last; but a limit wants the first tasks first.
    entry = (0 if stage.job.prefix else -task.size_bytes, task.index)
    heappush(stage.queue, entry)
    for place in places_of(s, task):
        heappush(stage.nearby.setdefault(place, []), entry)


def withdraw(task: Task) -> None:
    if task.waiting:
        task.waiting = False
        stage = task.stage
        stage.waiting -= 1
        if not stage.waiting:
            stage.queue.clear()
            stage.nearby.clear()


def places_of(s: State, task: Task) -> tuple[str, ...]:
    """Where the task's input is cheap to read, as `Worker.places`."""
    stage = task.stage
    source = stage.spec.input
    if isinstance(source, FromSplits):
        return source.splits[task.index].hosts
    if isinstance(source, FromShuffle):
        return (stage.homes[task.index % len(stage.homes)],) if stage.homes else ()
    part = part_of(s, task)
    return (part.holder.id,) if part and part.holder else ()


def first(s: State, stage: StageRun) -> Task | None:
    return _first_in(s, stage, stage.queue)


def first_near(s: State, stage: StageRun, worker: Worker) -> Task | None:
    if stage.nearby:
        for place in worker.places:
            if (heap := stage.nearby.get(place)) and (task := _first_in(s, stage, heap)):
                return task
    return None


def _first_in(s: State, stage: StageRun, heap: list[tuple[int, int]]) -> Task | None:
    while heap:
        task = stage.tasks.get(heap[0][1])
        if task and task.waiting and is_wanted(task) and has_its_part(s, task):
            return task
        heappop(heap)
        if task:
            withdraw(task)  # it is offered again when its part is back
    return None


def has_its_part(s: State, task: Task) -> bool:
    if not isinstance(task.stage.spec.input, FromParts):
        return True
    part = part_of(s, task)
    return part is not None and part.holder is not None


def offer_readers(s: State, part: Task) -> None:
    """Queue the tasks that were waiting for this part."""
    stage = part.stage
    if stage.spec.output != "parts":
        return
    readers = stage.consumers
    if stage.job.state == "succeeded":
        readers = [r for job in s.active for r in job.stages if source_of(s, r) is stage]
    for reader in readers:
        if task := reader.tasks.get(part.index):
            offer(s, task)
