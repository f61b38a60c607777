"""An attempt's life, from its start until its worker is known to be rid of it."""

from typing import Literal

from aiomr.protocol.views import AttemptView
from aiomr.scheduler import queues
from aiomr.scheduler.state import Attempt, StageRun, State, Task, Worker

Ending = Literal["won", "lost", "failed", "killed"]


def grant(s: State, task: Task, worker: Worker, attempt_id: str) -> None:
    stage = task.stage
    job = stage.job
    backup = bool(task.live)
    queued = len(worker.attempts) >= worker.hello.slots
    view = AttemptView(attempt_id, task.name, worker.name, s.now_s - job.submitted_s, None, "running", backup)
    attempt = Attempt(attempt_id, task, worker, s.now_s, s.now_s, backup, queued, view)
    queues.withdraw(task)
    task.tried += 1
    task.live += (attempt,)
    s.attempts[attempt.id] = stage.live[attempt.id] = worker.attempts[attempt.id] = attempt
    if queued:
        s.queued[attempt.id] = attempt
    if stage.started_s is None:
        stage.started_s = s.now_s
    job.live += 1
    job.served = s.serial
    job.staged_attempts += stage.spec.output == "staged"
    job.stats.attempts += 1
    job.stats.backups_started += backup
    job.history.append(view)
    job.workers[worker.id] = None
    if job.id in worker.orders.ended:
        worker.orders.ended.remove(job.id)
    if len(worker.attempts) >= worker.hello.slots:
        s.idle.pop(worker.id, None)
    elif worker.id in s.idle:
        s.idle.move_to_end(worker.id)  # so that work spreads over the workers


def note_start(s: State, attempt: Attempt, elapsed_s: float) -> None:
    """A queued attempt has reached a runner."""
    attempt.queued = False
    s.queued.pop(attempt.id, None)
    attempt.started_s = max(attempt.started_s, s.now_s - elapsed_s)
    attempt.view.started_s = attempt.started_s - attempt.task.stage.job.submitted_s


def retire(s: State, attempt: Attempt, ending: Ending) -> None:
    """The attempt can no longer win."""
    task = attempt.task
    job = task.stage.job
    task.live = tuple(other for other in task.live if other is not attempt)
    del task.stage.live[attempt.id]
    s.queued.pop(attempt.id, None)
    job.live -= 1
    attempt.view.state = ending
    attempt.view.ended_s = s.now_s - job.submitted_s
    seconds = 0.0 if attempt.queued else s.now_s - attempt.started_s
    job.stats.slot_seconds += seconds
    if attempt.backup:
        job.stats.backup_seconds += seconds
        if ending == "won":
            job.stats.backups_won += 1
        else:
            job.wasted_s += seconds


def free(s: State, attempt: Attempt) -> None:
    """The attempt no longer takes up a slot."""
    worker = attempt.worker
    stage = attempt.task.stage
    del s.attempts[attempt.id], worker.attempts[attempt.id]
    worker.unsent.pop(attempt.id, None)
    stage.job.staged_attempts -= stage.spec.output == "staged"
    s.touched[stage.job] = None
    if len(worker.attempts) < worker.hello.slots and worker.id in s.usable:
        s.idle[worker.id] = worker


def kill(s: State, attempt: Attempt) -> None:
    retire(s, attempt, "killed")
    if attempt.id in attempt.worker.unsent:
        free(s, attempt)
    else:
        attempt.killed_s = s.now_s
        order_kill(s, attempt.worker, attempt.id)


def order_kill(s: State, worker: Worker, attempt: str) -> None:
    worker.orders.kill.append(attempt)
    s.woken[worker.id] = None


def stop_task(s: State, task: Task) -> None:
    queues.withdraw(task)
    for attempt in task.live:
        kill(s, attempt)


def stop_stage(s: State, stage: StageRun) -> None:
    for attempt in list(stage.live.values()):
        kill(s, attempt)
    for _, index in list(stage.queue):
        if task := stage.tasks.get(index):
            queues.withdraw(task)
    stage.redo.clear()
