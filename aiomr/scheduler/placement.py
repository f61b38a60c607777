"""Which job gets the next slot, and which worker gets which task."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from aiomr.scheduler import assignments, attempt_ids, entries, leases, ledger, queues, stages
from aiomr.scheduler.state import Job, StageRun, State, Task, Worker

_QUEUE_S = 0.04  # of work queued for each slot
_MAX_QUEUED_PER_SLOT = 32
_QUEUEING_PAUSE_S = 1.0


def fill_slots(s: State) -> None:
    """Give each free slot to the job that has the fewest, or else has gone longest without one."""
    if not s.idle:
        return
    turns = [(job.live, job.served, job.serial, job) for job in s.active]
    heapify(turns)
    while turns and s.idle:
        job = heappop(turns)[-1]
        if has_room(job) and (task := _next_task(s, job)):
            start(s, *_match(s, task))
            heappush(turns, (job.live, job.served, job.serial, job))


def has_room(job: Job) -> bool:
    return job.options.max_slots is None or job.live < job.options.max_slots


def start(s: State, task: Task, worker: Worker) -> None:
    job = task.stage.job
    output = task.stage.spec.output
    if output == "staged" and not job.staging:
        ledger.record(s, job.id, entries.Staging())
    elif output == "commit" and job.working and not job.committing:
        ledger.record(s, job.id, entries.Committing())
    attempt_id = attempt_ids.new_id(s, task)
    worker.unsent[attempt_id] = assignments.assignment(s, task, attempt_id)
    s.woken[worker.id] = None
    leases.grant(s, task, worker, attempt_id)


def _next_task(s: State, job: Job) -> Task | None:
    for stage in job.all_stages:
        if stage.waiting and stages.may_start(s, stage) and (task := queues.first(s, stage)):
            return task
    return None


def _match(s: State, task: Task) -> tuple[Task, Worker]:
    """A worker for the first task in line, or else a task that suits the first idle worker better."""
    if task.trouble and task.trouble.avoid:
        return task, _other_worker(s, task.trouble.avoid, task.trouble.must_move)
    for place in queues.places_of(s, task):
        for worker in s.places.get(place, {}).values():
            if worker.id in s.idle:
                return task, worker
    worker = next(iter(s.idle.values()))
    return _task_for(s, worker, task), worker


def _task_for(s: State, worker: Worker, first: Task) -> Task:
    near = queues.first_near(s, first.stage, worker)
    return near if near and near.trouble is None else first


def _other_worker(s: State, avoid: set[str], must_move: bool) -> Worker:
    for worker in s.idle.values():
        if worker.id not in avoid:
            return worker
    busy = [worker for worker in s.usable.values() if worker.id not in avoid] if must_move else []
    if busy:
        return min(busy, key=lambda worker: len(worker.attempts) / worker.hello.slots)
    return next(iter(s.idle.values()))


def queue_short_tasks(s: State, worker: Worker) -> None:
    """Hand a busy worker its next tasks in a batch, where a round trip would cost as much as a task."""
    if worker.id not in s.usable or worker.id in s.idle:
        return
    waiting = _at_most_one(s, s.active)
    if waiting is None:
        return
    stage = waiting.stage
    slots = worker.hello.slots
    depth = _queue_depth(s, stage) * slots
    queued = len(worker.attempts) - slots
    if queued * 2 > depth:
        return
    for _ in range(depth - queued):
        task = queues.first(s, stage)
        if task is None or (task.trouble and task.trouble.avoid):
            break
        start(s, _task_for(s, worker, task), worker)


def _at_most_one(s: State, jobs: Iterable[Job]) -> Task | None:
    """The next task of the only job that has one. A queue would keep slots from a second job."""
    found = None
    for job in jobs:
        if task := _next_task(s, job):
            if found:
                return None
            found = task
    return found


def _queue_depth(s: State, stage: StageRun) -> int:
    """How many attempts may wait behind each slot."""
    if stage.job.options.max_slots is not None or s.now_s < stage.no_queueing_until_s:
        return 0
    # A stage without backups must not have a task run twice, as one that is taken back may.
    if len(stage.timings) < 2 or not stage.spec.backups:
        return 0
    typical_s = sorted(stage.timings)[len(stage.timings) // 2][0]
    if typical_s >= s.settings.short_task_s:
        return 0
    share = -(-stage.waiting // (2 * s.slots))  # shrinks towards the end, so that workers finish together
    return min(_MAX_QUEUED_PER_SLOT, int(_QUEUE_S / max(typical_s, 1e-6)), share)


def recall_stuck(s: State) -> None:
    """Take back queued attempts that wait behind slow ones, if their turn could come sooner elsewhere."""
    overdue_s = s.now_s - s.settings.queue_patience_s
    for attempt in list(s.queued.values()):
        if attempt.started_s > overdue_s:
            break
        task, worker = attempt.task, attempt.worker
        if attempt.id in list(worker.attempts)[: worker.hello.slots]:
            leases.note_start(s, attempt, 0.0)
        elif task.trouble and task.trouble.must_move and worker.id in s.usable:
            if any(other not in task.trouble.avoid for other in s.idle):
                _recall(s, attempt.id)
        elif s.idle or len(s.active) > 1 or worker.id not in s.usable:
            _recall(s, attempt.id)


def _recall(s: State, attempt_id: str) -> None:
    attempt = s.attempts[attempt_id]
    task = attempt.task
    leases.kill(s, attempt)
    task.tried -= 1
    task.stage.job.stats.attempts -= 1
    task.stage.no_queueing_until_s = s.now_s + _QUEUEING_PAUSE_S
    queues.offer(s, task)
