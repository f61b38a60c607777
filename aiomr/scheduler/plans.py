"""Accepting the plan that a job's planning task made, and taking over an earlier job's work for `resume`."""

from msgspec.structs import replace

from aiomr.protocol.attempts import Planned
from aiomr.protocol.jobs import FromParts, FromShuffle, Plan
from aiomr.scheduler import entries, jobs, ledger, messages, outputs, stages
from aiomr.scheduler.events import StoreCode
from aiomr.scheduler.state import Job, StageRun, State, Task


def accept(s: State, job: Job, planned: Planned) -> None:
    plan = planned.plan
    old = s.jobs.get(job.options.resume or "")
    reason = _why_not_resumable(old, job.options.resume, plan) if job.options.resume else None
    if old and old.plan and not reason:
        pairs = zip(plan.stages, old.plan.stages, strict=True)
        plan = replace(plan, stages=[replace(new, input=was.input, params=was.params) for new, was in pairs])
    if reason := reason or _why_invalid(s, job, plan):
        jobs.refuse(s, job, reason)
        return
    if planned.code:
        s.commands.append(StoreCode(job.id, planned.code))
    ledger.record(s, job.id, entries.PlanMade(plan, bool(planned.code), s.boot))
    for note in planned.notes:
        ledger.note(s, job, note)
    if old:
        _take_over(s, job, old)


def _why_invalid(s: State, job: Job, plan: Plan) -> str | None:
    for number, stage in enumerate(plan.stages):
        if not all(0 <= read < number for read in (*ledger.inputs_of(stage), *stage.receipts_of)):
            return f"the job's plan is wrong: stage {stage.name} reads a stage that does not come before it"
        if isinstance(stage.input, FromParts) and (used := stage.input.job) is not None:
            other = s.jobs.get(used)
            # One that was named at submission has been held for this job, even if deleted since.
            if (other is None or used not in job.uses) and (reason := jobs.why_unreadable(other, used)):
                return reason
            if other and other.plan and stage.input.stage not in other.plan.result:
                return f"the job's plan is wrong: stage {stage.name} reads what job {used} did not keep"
    if not all(0 <= number < len(plan.stages) for number in plan.result):
        return "the job's plan is wrong: its result is not among its stages"
    return None


def _why_not_resumable(old: Job | None, old_id: str, plan: Plan) -> str | None:
    if old is None or old.deleted:
        return f"cannot resume {old_id}: this cluster knows no such job"
    if old.state not in ("failed", "cancelled"):
        state = "is still running" if old.state == "running" else "succeeded"
        return f"cannot resume {old_id}: it {state}, and only a failed or cancelled job can be resumed"
    if old.plan is None:
        return None
    before, now = old.plan.fingerprints, plan.fingerprints
    differing = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    if not differing and _shape(old.plan) != _shape(plan):
        differing = ["steps"]
    if differing:
        what = " and ".join(differing)
        return f"cannot resume {old_id}: this job differs from it in its {what}. Run it without resume"
    return None


def _shape(plan: Plan) -> object:
    return plan.result, plan.limit, [(type(stage.input), stage.output) for stage in plan.stages]


def _take_over(s: State, job: Job, old: Job) -> None:
    # With a smaller allowance, the tasks that skipped records get another chance with the new code.
    keep_skips = sum(stage.skipped for stage in old.stages) <= job.options.skip_bad_records
    for stage, was in zip(job.stages, old.stages, strict=False):
        if was.boundaries is not None:
            ledger.record(s, job.id, entries.Bounded(stage.number, was.boundaries))
    for stage, was in zip(job.stages, old.stages, strict=False):
        stages.advance(s, job)
        if stage.opened and stage.spec.output not in ("staged", "commit"):
            _take_over_stage(s, stage, was, keep_skips)
    kept = messages.finished_tasks(job)
    tasks = messages.counted(kept, "finished task")
    keep = "keeps" if kept == 1 else "keep"
    ledger.note(s, job, f"resuming {old.id}: {tasks} {keep} the earlier code's results")
    ledger.record(s, job.id, entries.Resumed(kept))
    s.needs_review = True


def _take_over_stage(s: State, stage: StageRun, was: StageRun, keep_skips: bool) -> None:
    """Lost outputs are taken too: their digests tell whether what was made from them is still good."""
    hashed = any(isinstance(reader.spec.input, FromShuffle) for reader in stage.consumers)
    filled = was.filled.to_bytes((was.filled.bit_length() + 7) // 8, "little") if hashed else b""
    for task in list(stage.tasks.values()):
        earlier = was.tasks.get(task.index)
        if earlier is None or earlier.win is None or (earlier.win.done.tally.skipped and not keep_skips):
            continue
        attempt, done = earlier.win.attempt, replace(earlier.win.done, filled=filled)
        filled = b""  # once is enough, as it is kept for the whole stage
        owner = _spare_owner(s, attempt)
        holder = owner.holder if owner else None
        won = entries.Won(stage.number, task.index, attempt, done, resumed=True, owned=owner is not None)
        ledger.record(s, stage.job.id, won)
        if holder:
            outputs.hold(s, task, holder)


def _spare_owner(s: State, attempt: str) -> Task | None:
    """The task that has this output, unless its job still needs it: a job can be resumed twice."""
    owner = s.outputs.get(attempt)
    return owner if owner and owner.stage.job.state in ("failed", "cancelled") else None
