"""What a worker's word on an attempt changes: that it runs, or how it ended."""

from msgspec.structs import replace

from aiomr.protocol.attempts import Crashed, Done, Failed, Fault, FetchFailed, Outcome, Planned, Stopped
from aiomr.protocol.sync import Report, Running
from aiomr.scheduler import (
    attempt_ids,
    blame,
    entries,
    epochs,
    jobs,
    leases,
    ledger,
    messages,
    outputs,
    plans,
    stages,
)
from aiomr.scheduler.state import Attempt, Job, State, Stray, Worker

_REMEMBERED_REPORTS = 512
_KILL_AGAIN_S = 1.0  # the order may have been lost


def take_running(s: State, worker: Worker, running: Running) -> None:
    attempt = worker.attempts.get(running.attempt)
    if attempt is None:
        if running.attempt not in worker.reported and running.attempt not in s.outputs:
            _stop_stray(s, worker, running.attempt)
        return
    attempt.renewed_s = s.now_s
    if attempt.killed_s is not None:
        if s.now_s - attempt.killed_s > _KILL_AGAIN_S:
            attempt.killed_s = s.now_s
            leases.order_kill(s, worker, attempt.id)
        return
    if attempt.queued and running.elapsed_s is not None:
        leases.note_start(s, attempt, running.elapsed_s)
    if running.progress >= attempt.progress:  # else it was overtaken by a later message
        attempt.tally = running.tally or attempt.tally
        if running.progress > attempt.progress:
            attempt.progress = running.progress
            attempt.advanced_s = s.now_s


def _stop_stray(s: State, worker: Worker, attempt: str) -> None:
    stray = s.strays.get(attempt)
    if stray is None:
        job = attempt_ids.running_job(s, attempt, ("staged", "commit"))
        stray = s.strays[attempt] = Stray(worker, s.now_s, float("-inf"), job)
    stray.worker, stray.seen_s = worker, s.now_s
    if s.now_s - stray.killed_s > _KILL_AGAIN_S:
        stray.killed_s = s.now_s
        leases.order_kill(s, worker, attempt)


def take_report(s: State, worker: Worker, report: Report) -> None:
    worker.reported[report.attempt] = None
    if len(worker.reported) > 2 * _REMEMBERED_REPORTS:
        worker.reported = dict.fromkeys(list(worker.reported)[-_REMEMBERED_REPORTS:])
    s.strays.pop(report.attempt, None)
    attempt = worker.attempts.get(report.attempt)
    if attempt:
        leases.free(s, attempt)
    if attempt and attempt.killed_s is None:
        # A short attempt's report waits for others, and the wait is no part of its time.
        if attempt.queued or report.elapsed_s < s.settings.short_task_s:
            leases.note_start(s, attempt, report.elapsed_s)
        _settle(s, attempt, report.outcome)
    elif isinstance(report.outcome, Done):
        _discard(s, worker, report.attempt, report.outcome)


def _discard(s: State, worker: Worker, attempt: str, done: Done) -> None:
    """Clear up after a loser. This may also be a winner's report, repeated."""
    if job := attempt_ids.running_job(s, attempt, ("staged",)):
        if _is_news(job, attempt):
            ledger.record(s, job.id, entries.Discarded(attempt, done.receipt))
    elif attempt not in s.outputs:
        worker.orders.drop.append(attempt)


def _is_news(job: Job, attempt: str) -> bool:
    return attempt not in job.receipted


def _settle(s: State, attempt: Attempt, outcome: Outcome) -> None:
    task = attempt.task
    job = task.stage.job
    if isinstance(outcome, Done | Planned):
        leases.retire(s, attempt, "won")
        blame.succeeded(s, attempt)
    else:
        leases.retire(s, attempt, "failed" if isinstance(outcome, Failed | Crashed) else "lost")
    if job.closing and not _was_cut_short(outcome):
        jobs.end_abort(s, job, _trouble_in(outcome))
        return
    match outcome:
        case Done():
            _win(s, attempt, outcome)
        case Planned():
            plans.accept(s, job, outcome)
        case Failed():
            blame.failed(s, attempt, outcome)
        case Crashed():
            blame.crashed(s, attempt, outcome)
        case FetchFailed():
            blame.fetch_failed(s, attempt, outcome)
        case Stopped():
            blame.mishap(s, task, f"worker {attempt.worker.name} handed it back")


def _was_cut_short(outcome: Outcome) -> bool:
    return isinstance(outcome, Stopped) or (isinstance(outcome, Crashed) and outcome.killed)


def _trouble_in(outcome: Outcome) -> str | None:
    if isinstance(outcome, Failed):
        return outcome.fault.error or outcome.fault.summary
    return outcome.cause if isinstance(outcome, Crashed) else None


def _win(s: State, attempt: Attempt, done: Done) -> None:
    task, worker = attempt.task, attempt.worker
    stage = task.stage
    job = stage.job
    if job.state == "succeeded" and task.win and not epochs.same_output(task.win.done, done):
        worker.orders.drop.append(attempt.id)
        summary = f"{task.name} gave other records than the first time. Run the job again"
        jobs.fail(s, job, messages.job_error(job, Fault(summary), task))
        return
    seconds = s.now_s - attempt.started_s  # with its fetching, which a backup would also have to do
    if done.samples:
        done = replace(done, samples=stages.thinned(done.samples, task.index, len(stage.tasks)))
    ledger.record(s, job.id, entries.Won(stage.number, task.index, attempt.id, done, seconds))
    for warning in done.warnings:
        ledger.note(s, job, warning)
    if attempt.id not in s.outputs:
        if outputs.leaves_file(stage):
            worker.orders.drop.append(attempt.id)
    elif worker.unreachable and task.win:
        task.win.worker = worker.id
        s.needs_review = True
    else:
        outputs.hold(s, task, worker)
    if job.state == "succeeded" and not stage.redo:
        s.needs_review = True
