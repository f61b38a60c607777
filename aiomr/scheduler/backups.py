"""Second attempts at stragglers, once a stage has nothing else for an idle slot to do."""

from statistics import median

from aiomr.scheduler import leases, placement, queues, stages
from aiomr.scheduler.state import Attempt, StageRun, State, Task, Worker

BACKUP_MARGIN = 1.2
WASTE_SHARE = 0.03  # of a job's slot time; once futile backups have taken more, the margin is `WARY_MARGIN`
WARY_MARGIN = 3.0
_STALL_S = 0.6  # without progress: more than two heartbeats
_PATIENCE = 3.0  # each further backup of one task waits this many times longer


def start_backups(s: State) -> None:
    for job in s.active:
        for stage in job.stages:
            if stage.live and stage.timings and job.options.backups and stage.spec.backups:
                _end_futile(s, stage)
                if s.idle and not stage.waiting and stage.spec.output != "commit":
                    _back_up(s, stage)


def estimated_left_s(attempt: Attempt, fresh_s: float, now_s: float) -> float:
    """From its pace if it is moving. One that is not is taken to need as long again as it has had."""
    if not is_moving(attempt, fresh_s, now_s):
        return now_s - attempt.started_s
    whole_s = (attempt.advanced_s - attempt.started_s) / attempt.progress
    return max(attempt.started_s + whole_s - now_s, 0.0)


def is_moving(attempt: Attempt, fresh_s: float, now_s: float) -> bool:
    return attempt.progress > 0 and now_s - attempt.advanced_s < max(_STALL_S, fresh_s / 2)


def gain_s(task: Task, fresh_s: float, margin: float, min_age_s: float, now_s: float) -> float:
    """How much sooner a fresh attempt would probably finish than any that the task has; 0 if not clearly."""
    patience = _PATIENCE ** (len(task.live) - 1)
    # A first report of progress says little: it includes the time to start.
    if now_s - task.live[-1].started_s < max(min_age_s, fresh_s / 2) * patience:
        return 0.0
    left_s = min(estimated_left_s(attempt, fresh_s, now_s) for attempt in task.live)
    return left_s - fresh_s if left_s > max(fresh_s * margin, min_age_s / 2) else 0.0


def _back_up(s: State, stage: StageRun) -> None:
    job = stage.job
    if not stages.may_start(s, stage):
        return
    typical_s = median(seconds for seconds, _ in stage.timings)
    typical_bytes = median(size_bytes for _, size_bytes in stage.timings)
    margin = WARY_MARGIN if job.wasted_s > WASTE_SHARE * job.stats.slot_seconds else BACKUP_MARGIN
    gains = []
    for attempt in stage.live.values():
        task = attempt.task
        if attempt is not task.live[0] or attempt.queued or (task.trouble and task.trouble.no_backups):
            continue
        fresh_s = typical_s * max(1.0, task.size_bytes / typical_bytes) if typical_bytes else typical_s
        if task.trouble and task.trouble.heavy and is_moving(attempt, fresh_s, s.now_s):
            continue
        if gain := gain_s(task, fresh_s, margin, s.settings.backup_min_age_s, s.now_s):
            gains.append((-gain, task.index))
    for _, index in sorted(gains):
        task = stage.tasks[index]
        if not s.idle or not placement.has_room(job):
            return
        if queues.has_its_part(s, task) and (worker := _worker_for(s, task)):
            placement.start(s, task, worker)


def _worker_for(s: State, task: Task) -> Worker | None:
    """Another worker if one is idle; else another slot of the same one, unless that has fallen silent."""
    taken = {attempt.worker.id for attempt in task.live}
    avoid = task.trouble.avoid if task.trouble and task.trouble.must_move else set()
    same = None
    for worker in s.idle.values():
        if worker.id in avoid or (worker.attempts and s.now_s - worker.heard_s > 2 * _STALL_S):
            continue
        if worker.id not in taken:
            return worker
        same = worker
    return same


def _end_futile(s: State, stage: StageRun) -> None:
    """Kill backups that prove no faster than what they back up: the task is heavy, not its attempt slow."""
    for backup in [attempt for attempt in stage.live.values() if attempt.backup]:
        first = backup.task.live[0]
        if first is backup or backup.advanced_s - backup.started_s < s.settings.backup_min_age_s / 2:
            continue
        if not (is_moving(first, 0.0, s.now_s) and is_moving(backup, 0.0, s.now_s)):
            continue
        if estimated_left_s(backup, 0.0, s.now_s) > estimated_left_s(first, 0.0, s.now_s):
            leases.kill(s, backup)
            backup.task.troubles().heavy = True
