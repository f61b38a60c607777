"""Which lost outputs are made again: those still needed, back through earlier stages and earlier jobs."""

from heapq import heapify, heappop, heappush

from aiomr.protocol.attempts import Fault
from aiomr.protocol.jobs import FromParts
from aiomr.scheduler import jobs, leases, ledger, messages, outputs, queues
from aiomr.scheduler.state import Job, StageRun, State, Task

Needs = dict[StageRun, set[int]]


def rebuild(s: State, job: Job, damaged: list[str]) -> None:
    if job.state != "succeeded":
        return
    for attempt in damaged:
        if (task := s.outputs.get(attempt)) and task.stage.job is job:
            outputs.release(s, task)
    job.rebuild_asked = True
    s.active[job] = None
    s.needs_review = True


def review(s: State) -> None:
    """Work out afresh what must run again. The cost follows the active stages and the lost outputs."""
    needs: Needs = {}
    seen = dict(s.active)
    newest_first = [(-job.serial, job) for job in seen]
    heapify(newest_first)
    while newest_first:
        job = heappop(newest_first)[1]
        _review_job(s, job, needs)
        for stage in job.stages:
            source = queues.source_of(s, stage)
            if source and needs.get(source) and source.job not in seen:
                seen[source.job] = None
                heappush(newest_first, (-source.job.serial, source.job))


def _review_job(s: State, job: Job, needs: Needs) -> None:
    if job.plan is None or (job.state == "running" and (job.closing or job.committing)):
        return
    if job.state == "running":
        for number in job.plan.result:
            needs.setdefault(job.stages[number], set()).update(job.stages[number].lost)
    elif job.rebuild_asked:
        for task in outputs.result_tasks(job):
            if task.index in task.stage.lost:
                needs.setdefault(task.stage, set()).add(task.index)
    for stage in reversed(job.stages):
        if job.state != "succeeded" and not job.working:
            return  # it has just failed, for want of an input
        _set_redo(s, stage, set() if job.broken else needs.get(stage, set()))
        _pass_on(s, stage, needs)
    if job.state == "succeeded":
        _note_rebuilding(s, job)


def _set_redo(s: State, stage: StageRun, needed: set[int]) -> None:
    spared = stage.redo - needed
    stage.redo = needed
    for index in sorted(spared):
        leases.stop_task(s, stage.tasks[index])
    for index in sorted(needed):
        if not _may_come_back(s, stage.tasks[index]):
            queues.offer(s, stage.tasks[index])


def _may_come_back(s: State, task: Task) -> bool:
    """Whether the output's worker may simply not have reconnected since the restart."""
    win = task.win
    return s.grace_until_s is not None and win is not None and not win.worker and win.attempt in s.outputs


def _pass_on(s: State, stage: StageRun, needs: Needs) -> None:
    """Add the lost outputs that this stage has yet to read."""
    job = stage.job
    running = job.state == "running"
    if not (stage.redo or (running and (stage.unfinished or not stage.opened))):
        return
    if not isinstance(stage.spec.input, FromParts):
        for number in ledger.inputs_of(stage.spec):
            needs.setdefault(job.stages[number], set()).update(job.stages[number].lost)
        return
    source = queues.source_of(s, stage)
    if source is None:
        reason = f"job {stage.spec.input.job}, whose records it reads, has been deleted"
        jobs.fail(s, job, messages.job_error(job, Fault(reason)))
        return
    wanted = {
        index
        for index in source.lost
        if index in stage.redo or (running and (index in stage.unfinished or not stage.opened))
    }
    if wanted and source.job.broken:
        jobs.fail(s, job, messages.job_error(job, Fault(source.job.broken)))
    else:
        needs.setdefault(source, set()).update(wanted)


def _note_rebuilding(s: State, job: Job) -> None:
    if any(stage.redo for stage in job.stages):
        s.active[job] = None
    elif job in s.active:
        del s.active[job]
        job.rebuild_asked = False
        outputs.release_all_but_result(s, job)
        jobs.dismiss_workers(s, job)


def is_needed(s: State, stage: StageRun) -> bool:
    """Whether a job at work has yet to read the stage's outputs, or to end with them."""
    job = stage.job
    if any(job.id in other.uses for other in s.active):
        return True
    if job not in s.active or job.plan is None or job.closing:
        return False
    return stage.number in job.plan.result or any(not r.finished or r.redo for r in stage.consumers)
