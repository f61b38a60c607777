"""Jobs that want only their first records: run the result's tasks in order, and no more than needed."""

from collections import deque
from itertools import islice

from aiomr.scheduler import ledger, queues
from aiomr.scheduler.state import Job, Prefix, StageRun, State

_RAMP = 3  # tasks let loose for each one that was not enough


def extend(s: State, job: Job) -> bool:
    """Add finished tasks to the job's prefix and admit the next ones. True once the prefix is complete."""
    prefix, plan = job.prefix, job.plan
    assert prefix and plan and plan.limit is not None
    while prefix.records < plan.limit:
        if not prefix.ahead:
            if prefix.stages_entered == len(plan.result):
                return True
            if not _enter(prefix, job.stages[plan.result[prefix.stages_entered]]):
                return False
        elif win := prefix.ahead[0].win:
            prefix.tasks.append(prefix.ahead.popleft())
            prefix.records += win.done.tally.records_out
            prefix.skipped += win.done.tally.skipped
        else:
            for task in islice(prefix.ahead, max(1, min(_RAMP * len(prefix.tasks), 2 * s.slots))):
                if task not in prefix.admitted:
                    prefix.admitted.add(task)
                    queues.offer(s, task)
            return False
    return True


def _enter(prefix: Prefix, stage: StageRun) -> bool:
    """Wake what a result stage depends on, and line up its tasks once they are all known."""
    stages = stage.job.stages
    asleep = [stage.number]
    while asleep:
        if (number := asleep.pop()) not in prefix.awake:
            prefix.awake.add(number)
            asleep += [*ledger.inputs_of(stages[number].spec), *stages[number].spec.receipts_of]
    if not stage.opened or not all(stages[number].finished for number in ledger.inputs_of(stage.spec)):
        return False
    prefix.ahead = deque(stage.tasks[index] for index in sorted(stage.tasks))
    prefix.stages_entered += 1
    return True
