"""What an attempt's failure costs, and whom: the task, its record, a worker or nobody."""

from aiomr.protocol.attempts import Crashed, Failed, Fault, FetchFailed
from aiomr.scheduler import jobs, ledger, messages, outputs, queues, roster
from aiomr.scheduler.state import Attempt, Job, State, Task, Worker

_WORKERS_TRIED = 4  # before a failure that seems local is taken to be the same everywhere
_STRIKES = 5
_COMPLAINTS = 3
_COMPLAINT_MEMORY_S = 120.0
_REFETCH_S = 0.5
_FREE_CRASHES = 100  # of one task, on records that did not crash again


def failed(s: State, attempt: Attempt, outcome: Failed) -> None:
    task = attempt.task
    trouble = task.troubles()
    _mark(attempt, local=outcome.local)
    if outcome.local:
        trouble.local_cause = outcome.fault.summary
    if outcome.local and len(trouble.failed_on) < _WORKERS_TRIED and s.usable.keys() - trouble.avoid:
        trouble.must_move = True
        queues.offer(s, task)
    elif outcome.final or not _use_retry(s, task):
        error = messages.job_error(task.stage.job, outcome.fault, task, usage=outcome.usage)
        jobs.fail_task(s, task, error)


def crashed(s: State, attempt: Attempt, outcome: Crashed) -> None:
    task = attempt.task
    trouble = task.troubles()
    skipping = task.stage.job.options.skip_bad_records > 0
    position = outcome.position
    if outcome.killed and trouble.kills < s.settings.max_kills:
        trouble.kills += 1
    elif skipping and position is not None and _may_crash_freely(task, position):
        trouble.crashes[position] = trouble.crashes.get(position, 0) + 1
        if trouble.crashes[position] >= 2:
            trouble.bad[position] = outcome.cause
    else:
        _mark(attempt, local=False)
        if _use_retry(s, task):
            return
        if skipping or position is None or trouble.bad:
            _give_up(s, task, f"{task.name} crashed: {outcome.cause}", replay=True)
            return
        trouble.bad[position] = outcome.cause  # one more attempt, only to name the record
    queues.offer(s, task)


def _may_crash_freely(task: Task, position: int) -> bool:
    trouble = task.troubles()
    return position not in trouble.bad and len(trouble.crashes) - len(trouble.bad) < _FREE_CRASHES


def _mark(attempt: Attempt, *, local: bool) -> None:
    trouble = attempt.task.troubles()
    trouble.failed_on[attempt.worker.id] = local
    trouble.avoid.add(attempt.worker.id)


def _use_retry(s: State, task: Task) -> bool:
    """Count a failure, and say whether the task goes on."""
    trouble = task.troubles()
    retries = task.stage.job.options.retries
    trouble.failures += 1
    if trouble.failures > retries:
        trouble.no_backups = True
        return bool(task.live)  # its twin may yet finish
    # The last retry must not go to a worker that may be the cause.
    trouble.must_move = trouble.must_move or trouble.failures == retries
    queues.offer(s, task)
    return True


def succeeded(s: State, attempt: Attempt) -> None:
    """Hold it against the workers that failed what this attempt has finished."""
    attempt.worker.strikes = 0
    task = attempt.task
    if task.trouble is None:
        return
    for worker_id, local in task.trouble.failed_on.items():
        worker = s.usable.get(worker_id)
        if worker and worker is not attempt.worker:
            worker.strikes += _STRIKES if local else 1
            if worker.strikes >= _STRIKES and roster.set_aside(s, worker):
                text = f"worker {worker.name} is set aside: it failed tasks that other workers finish"
                ledger.note(s, task.stage.job, f"{text}: {task.trouble.local_cause}" if local else text)
    task.trouble.failed_on.clear()
    task.trouble.failures = 0


def fetch_failed(s: State, attempt: Attempt, outcome: FetchFailed) -> None:
    task = attempt.task
    holder = s.workers.get(outcome.worker)
    name = holder.name if holder else outcome.worker
    cause = f"its input could not be fetched from worker {name}"
    for damaged in outcome.attempts:
        source = s.outputs.get(damaged)
        if source and source.win and source.win.worker == outcome.worker:
            outputs.release(s, source)
            s.needs_review = True
    if holder and not outcome.attempts and not outcome.stale:
        cause = f"worker {attempt.worker.name} cannot reach worker {name} at {holder.hello.url}"
        _complain(s, attempt, holder, outcome.detail)
    mishap(s, task, f"{cause}: {outcome.detail}" if outcome.detail else cause)


def _complain(s: State, attempt: Attempt, holder: Worker, detail: str) -> None:
    """Either end may be at fault, or the holder may have just died: pause, then try from elsewhere."""
    trouble = attempt.task.troubles()
    trouble.avoid.add(attempt.worker.id)
    trouble.delayed = True
    s.delayed.append((s.now_s + _REFETCH_S, attempt.task))
    if holder.unreachable:
        return
    if holder.complaints and s.now_s - holder.complaints[-1] > _COMPLAINT_MEMORY_S:
        holder.complaints.clear()
    holder.complaints.append(s.now_s)
    lasting = s.now_s - holder.complaints[0] >= s.settings.unreachable_s
    if lasting and len(holder.complaints) >= _COMPLAINTS:
        unreachable(s, attempt.task.stage.job, holder, "its peers", detail)


def unreachable(s: State, job: Job, holder: Worker, who: str, detail: str = "") -> None:
    if not holder.unreachable and roster.set_aside(s, holder, unreachable=True):
        text = f"worker {holder.name} is set aside: {who} cannot reach {holder.hello.url}"
        ledger.note(s, job, f"{text} ({detail or 'no answer'}). Check its --advertise")


def end_delays(s: State) -> None:
    while s.delayed and s.delayed[0][0] <= s.now_s:
        task = s.delayed.popleft()[1]
        task.troubles().delayed = False
        queues.offer(s, task)


def mishap(s: State, task: Task, cause: str) -> None:
    """Nobody's fault, and free, but it must not go on for ever."""
    trouble = task.troubles()
    trouble.mishaps += 1
    if trouble.mishaps > s.settings.max_mishaps and not task.live:
        _give_up(s, task, f"{task.name} was given up after {trouble.mishaps} attempts: {cause}")
    else:
        queues.offer(s, task)


def worker_lost(s: State, attempt: Attempt) -> None:
    task = attempt.task
    if not attempt.queued:
        trouble = task.troubles()
        trouble.kills += 1
        if trouble.kills > s.settings.max_kills and not task.live:
            summary = f"{task.name} lost its worker {trouble.kills} times: it may use too much memory"
            _give_up(s, task, summary, replay=True)
            return
    queues.offer(s, task)


def _give_up(s: State, task: Task, summary: str, *, replay: bool = False) -> None:
    jobs.fail_task(s, task, messages.job_error(task.stage.job, Fault(summary), task, replay=replay))
