"""Workers come, speak, fall silent and go."""

from msgspec.structs import replace

from aiomr.protocol.jobs import FromSplits
from aiomr.protocol.sync import Hello, Orders, Sync
from aiomr.scheduler import attempt_ids, blame, leases, outputs, queues, recovery, reports, roster
from aiomr.scheduler.state import State, Worker

_ROUTINE_AUDIT = 20  # times `audit_s`, with no cause for doubt: the last `Hello` may have been an old one


def sync(s: State, message: Sync) -> None:
    if message.hello:
        _greet(s, message.hello, message)
    worker = s.workers.get(message.worker)
    if worker is None:
        return
    worker.heard_s = s.now_s
    if worker.disconnected_s is not None or (message.draining and not worker.draining):
        worker.disconnected_s = None
        worker.draining = worker.draining or message.draining
        roster.update(s, worker)
    for report in message.reports:
        reports.take_report(s, worker, report)
    for running in message.running:
        reports.take_running(s, worker, running)
    if message.leaving:
        lose(s, worker)
    else:
        _end_lapsed_leases(s, worker)


def _greet(s: State, hello: Hello, message: Sync) -> None:
    worker = s.workers.get(hello.worker)
    if worker is None:
        for other in s.workers.values() if len(s.workers) > len(s.usable) else ():
            if other.disconnected_s is not None and (other.name, other.hello.host) == (
                hello.name,
                hello.host,
            ):
                lose(s, other)  # this is its successor
                break
        worker = s.workers[hello.worker] = Worker(replace(hello, outputs=[]), s.now_s)
        roster.update(s, worker)
    worker.orders.unknown = False
    worker.audit_at_s = s.now_s + _ROUTINE_AUDIT * s.settings.audit_s
    for job_id in hello.jobs:
        if (job := s.jobs.get(job_id)) and job in s.active:
            job.workers[worker.id] = None
        elif job_id not in worker.orders.ended:
            worker.orders.ended.append(job_id)
    if s.grace_until_s is not None:
        for report in message.reports:
            _take_on(s, worker, report.attempt, report.elapsed_s)
        for running in message.running:
            _take_on(s, worker, running.attempt, running.elapsed_s or 0.0)
    for attempt in hello.outputs:
        _claim(s, worker, attempt)


def _take_on(s: State, worker: Worker, attempt: str, elapsed_s: float) -> None:
    """Let an attempt from before the restart go on, if all that it reads is a split of the same plan.

    Any other may have read an epoch that the journal lost, and is killed as a stray.
    """
    origin = attempt_ids.origin(s, attempt)
    if origin is None or origin.stage is None or not origin.job.planned_in_boot <= origin.boot < s.boot:
        return
    spec, task = origin.stage.spec, origin.stage.unfinished.get(origin.task)
    if not isinstance(spec.input, FromSplits) or spec.receipts_of or spec.output == "staged":
        return
    if task is None or attempt in s.attempts or attempt in worker.reported or not queues.is_wanted(task):
        return
    leases.stop_task(s, task)  # whatever has been started since is further behind
    leases.grant(s, task, worker, attempt)
    s.attempts[attempt].started_s -= elapsed_s


def _claim(s: State, worker: Worker, attempt: str) -> None:
    """Take back an output that is still wanted, or have it dropped."""
    task = s.outputs.get(attempt)
    if task is None:
        if attempt not in worker.attempts:
            worker.orders.drop.append(attempt)
    elif task.holder is not worker and not worker.unreachable:
        leases.stop_task(s, task)
        outputs.hold(s, task, worker)
        s.needs_review = True


def _end_lapsed_leases(s: State, worker: Worker) -> None:
    """Only a worker that speaks can show that it lacks an attempt; a silent one is timed out whole."""
    lapsed_s = s.now_s - s.settings.lease_s
    for attempt in [attempt for attempt in worker.attempts.values() if attempt.renewed_s < lapsed_s]:
        if attempt.id in worker.unsent or attempt.id not in worker.attempts:
            continue
        leases.free(s, attempt)
        if attempt.killed_s is None:
            leases.retire(s, attempt, "lost")
            blame.mishap(s, attempt.task, f"it did not reach worker {worker.name}")


def disconnected(s: State, worker: Worker) -> None:
    if worker.disconnected_s is None:
        worker.disconnected_s = worker.audit_at_s = s.now_s  # an answer may have gone with the connection
        roster.update(s, worker)


def lose(s: State, worker: Worker) -> None:
    del s.workers[worker.id]
    roster.update(s, worker)
    outputs.lose_all(s, worker)
    while worker.attempts:
        attempt = next(iter(worker.attempts.values()))
        attempt.queued = attempt.queued or attempt.id in worker.unsent
        leases.free(s, attempt)
        if attempt.killed_s is None:
            leases.retire(s, attempt, "lost")
            blame.worker_lost(s, attempt)
    s.woken[worker.id] = None  # so that a long poll that is still open learns to say hello


def check(s: State) -> None:
    """Act on the time that has passed."""
    settings = s.settings
    for worker in list(s.workers.values()):
        cut_off = worker.disconnected_s is not None and s.now_s - worker.disconnected_s > settings.reconnect_s
        if cut_off or s.now_s - worker.heard_s > settings.worker_timeout_s:
            lose(s, worker)
            continue
        if worker.aside_until_s is not None:
            roster.reinstate_if_due(s, worker)
        if s.now_s >= worker.audit_at_s:
            # Orders to drop can be lost, and a `Hello` is how a worker says what it holds.
            worker.audit_at_s = s.now_s + settings.audit_s
            worker.orders.unknown = True
        if worker.orders.drop or worker.orders.unknown or (worker.draining and _is_drained(s, worker)):
            s.woken[worker.id] = None
    for attempt, stray in list(s.strays.items()):
        if (
            s.workers.get(stray.worker.id) is not stray.worker
            or stray.worker.heard_s - stray.seen_s > settings.lease_s
        ):
            del s.strays[attempt]


def _is_drained(s: State, worker: Worker) -> bool:
    return not worker.attempts and not any(recovery.is_needed(s, stage) for stage in worker.shares)


def take_orders(s: State, worker: Worker) -> Orders:
    if worker.orders.unknown:
        worker.orders.unknown = False
        return Orders(unknown=True)
    orders, worker.orders = worker.orders, Orders()
    if worker.unsent:
        orders.assignments = list(worker.unsent.values())
        for attempt in worker.unsent:
            worker.attempts[attempt].renewed_s = s.now_s
        worker.unsent.clear()
    if orders.drop or orders.ended:
        worker.audit_at_s = min(worker.audit_at_s, s.now_s + s.settings.audit_s)
    orders.drained = worker.draining and _is_drained(s, worker)
    return orders
