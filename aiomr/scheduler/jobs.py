"""A job's life: from submission to its end, and on to deletion."""

from msgspec.structs import replace

from aiomr.protocol.attempts import Fault
from aiomr.protocol.jobs import JobState
from aiomr.protocol.views import JobError
from aiomr.scheduler import entries, epochs, leases, ledger, limits, messages, outputs, queues, stages
from aiomr.scheduler.events import Ended, Forget, Submit
from aiomr.scheduler.state import Job, State, Task


def submit(s: State, event: Submit) -> None:
    submission = event.submission
    if submission.id in s.jobs:
        return
    ledger.record(s, submission.id, entries.Submitted(submission, event.blobs, s.now_s))
    for used in submission.uses:
        if reason := why_unreadable(s.jobs.get(used), used):
            refuse(s, s.jobs[submission.id], reason)


def why_unreadable(job: Job | None, job_id: str) -> str | None:
    if job is None or job.deleted:
        return f"the records of job {job_id} cannot be read: it has been deleted, or ran on another cluster"
    if job.state != "succeeded":
        state = {"running": "is still running", "failed": "failed", "cancelled": "was cancelled"}[job.state]
        return f"the records of job {job_id} cannot be read: it {state}"
    if not outputs.is_kept(job) or job.prefix:
        return f"job {job_id} kept no records to read: only .run() keeps them"
    return None


def refuse(s: State, job: Job, reason: str) -> None:
    fail(s, job, messages.job_error(job, Fault(reason), usage=True))


def fail(s: State, job: Job, error: JobError) -> None:
    if job.state == "succeeded":
        job.broken = f"the kept records of job {job.id} were lost and cannot be made again: {error.message}"
        s.needs_review = True
    elif job.working:
        _close(s, job, "failed", error)


def fail_task(s: State, task: Task, error: JobError) -> None:
    """Fail the task's job, or with a limit, do so if it comes to need this task."""
    job = task.stage.job
    if job.working and job.prefix and job.plan and task.stage.number in job.plan.result and not task.win:
        task.troubles().error = error
        leases.stop_task(s, task)
        s.touched[job] = None
    else:
        fail(s, job, error)


def cancel(s: State, job: Job) -> None:
    if job.working and not job.committing:
        _close(s, job, "cancelled", None)


def delete(s: State, job: Job) -> None:
    cancel(s, job)
    if not job.deleted:
        ledger.record(s, job.id, entries.Deleted())


def advance(s: State, job: Job) -> None:
    """Do whatever the job's latest changes allow."""
    if job.state != "running":
        return
    if job.closing:
        _advance_abort(s, job)
    elif job.plan is None:
        if not job.planning.opened and not _awaits_resumed_outputs(s, job):
            stages.open_stage(s, job.planning)
    else:
        stages.advance(s, job)
        complete = limits.extend(s, job) if job.prefix else all(stage.finished for stage in job.stages)
        if error := _held_back_error(job, complete) or _too_many_skips(job):
            fail(s, job, error)
        elif complete and _holds_its_result(job):
            _succeed(s, job)


def check(s: State) -> None:
    """Act on the time that has passed."""
    if s.usable:
        s.staffed_s = s.now_s
    for job in s.active:
        if job.closing:
            s.touched[job] = None
        elif s.now_s - max(s.staffed_s, job.submitted_s) > s.settings.no_workers_note_s:
            ledger.note(s, job, "waiting for a worker: start one with `aiomr worker --url URL`")


def _awaits_resumed_outputs(s: State, job: Job) -> bool:
    old = s.jobs.get(job.options.resume or "")
    return s.grace_until_s is not None and old is not None and any(stage.lost for stage in old.stages)


def _holds_its_result(job: Job) -> bool:
    assert job.plan
    if job.prefix:
        return not any(task.index in task.stage.lost for task in job.prefix.tasks)
    return not any(job.stages[number].lost for number in job.plan.result)


def _held_back_error(job: Job, complete: bool) -> JobError | None:
    if complete or job.prefix is None or not job.prefix.ahead:
        return None
    trouble = job.prefix.ahead[0].trouble
    return trouble.error if trouble else None


def _too_many_skips(job: Job) -> JobError | None:
    assert job.plan
    counted = [stage for stage in job.stages if not (job.prefix and stage.number in job.plan.result)]
    allowed = job.options.skip_bad_records
    if sum(stage.skipped for stage in counted) + (job.prefix.skipped if job.prefix else 0) <= allowed:
        return None
    tasks = [task for stage in counted for task in stage.tasks.values()]
    tasks += job.prefix.tasks if job.prefix else []
    task, skips = [(t, t.win.done.skips) for t in tasks if t.win and t.win.done.tally.skipped][-1]
    fault = skips[-1] if skips else Fault(f"{task.name} met a bad record")
    summary = f"{fault.summary}, and {messages.option(job, 'skip_bad_records', allowed)} is used up"
    return messages.job_error(job, replace(fault, summary=summary), task)


def _succeed(s: State, job: Job) -> None:
    if skipped := sum(stage.skipped for stage in job.stages):
        ledger.note(s, job, messages.skipped_note(job, skipped))
    _finish(s, job, "succeeded", None)


def _close(s: State, job: Job, state: JobState, error: JobError | None) -> None:
    if job.staging and outputs.commit_stage(job):
        ledger.record(s, job.id, entries.Closing(state, error))
    else:
        _finish(s, job, state, error)


def _advance_abort(s: State, job: Job) -> None:
    stage = job.stages[-1]
    if s.now_s - job.closing_since_s > s.settings.abort_timeout_s:
        end_abort(s, job, "no worker did so in time")
    elif not stage.opened:
        stage.opened = True
        queues.offer(s, epochs.add_task(stage, 0))


def end_abort(s: State, job: Job, trouble: str | None = None) -> None:
    assert job.closing
    if trouble:
        ledger.note(s, job, f"the job's unfinished output may not have been removed: {trouble}")
    _finish(s, job, job.closing.state, job.closing.error)


def _finish(s: State, job: Job, state: JobState, error: JobError | None) -> None:
    for stage in job.all_stages:
        leases.stop_stage(s, stage)  # first, so that their time is in the stats
    prefix = [(task.stage.number, task.index) for task in job.prefix.tasks] if job.prefix else []
    seconds = [stage.seconds for stage in job.stages]
    ledger.record(s, job.id, entries.Finished(state, error, s.now_s, replace(job.stats), seconds, prefix))
    s.commands.append(Ended(job.id))
    dismiss_workers(s, job)
    s.needs_review = s.needs_review or bool(job.uses)


def dismiss_workers(s: State, job: Job) -> None:
    for worker_id in job.workers:
        if worker := s.workers.get(worker_id):
            worker.orders.ended.append(job.id)
            s.woken[worker_id] = None
    job.workers.clear()


def forget_deleted(s: State) -> None:
    """Free the deleted jobs that have ended, and that no job at work reads."""
    for job in list(s.doomed):
        if job.state == "running" or any(job.id in other.uses for other in s.active):
            continue
        for stage in job.stages:
            leases.stop_stage(s, stage)
            s.woken.update(dict.fromkeys(worker.id for worker in stage.shares))
            for task in stage.tasks.values():
                outputs.release(s, task)
        dismiss_workers(s, job)
        job.rebuild_asked = False
        s.active.pop(job, None)
        del s.doomed[job], s.jobs[job.id]
        s.commands.append(Forget(job.id))
        s.needs_review = s.needs_review or bool(job.uses)
