"""The effect of each journal entry: the same when it is first written and when it is replayed."""

from msgspec.structs import replace

from aiomr.protocol.attempts import PLAN_STAGE
from aiomr.protocol.jobs import FromParts, FromReceipts, FromShuffle, Stage
from aiomr.scheduler import entries, epochs, leases, outputs
from aiomr.scheduler.entries import Entry
from aiomr.scheduler.events import Journal
from aiomr.scheduler.state import Job, Prefix, StageRun, State

MAX_NOTES = 100
_PLANNING = Stage("plan", FromReceipts(), "nothing", backups=False)


def record(s: State, job: str, entry: Entry) -> None:
    s.commands.append(Journal(job, entry))
    apply(s, job, entry)


def note(s: State, job: Job, text: str) -> None:
    if text not in job.notes and len(job.notes) < MAX_NOTES:
        record(s, job.id, entries.Noted(text))


def apply(s: State, job_id: str, entry: Entry) -> None:
    if isinstance(entry, entries.Submitted):
        _add_job(s, entry)
    job = s.jobs.get(job_id)
    if job is None:
        return
    s.touched[job] = None
    match entry:
        case entries.Won():
            epochs.crown(s, job.stages[entry.stage], entry)
        case entries.PlanMade():
            _add_stages(s, job, entry)
        case entries.Noted():
            job.notes[entry.note] = None
        case entries.Bounded():
            job.stages[entry.stage].boundaries = entry.boundaries
        case entries.Resumed():
            job.stats.tasks_resumed = entry.tasks
        case entries.Discarded():
            job.staging = True
            job.receipted.add(entry.attempt)
            job.discarded.append(entry.receipt)
        case entries.Staging():
            job.staging = True
        case entries.Committing():
            job.committing = True
            for stage in job.stages[:-1]:
                leases.stop_stage(s, stage)
        case entries.Closing():
            _close(s, job, entry)
        case entries.Finished():
            _finish(s, job, entry)
        case entries.Deleted():
            job.deleted = True
            s.doomed[job] = None


def _add_job(s: State, entry: entries.Submitted) -> None:
    s.serial += 1
    job = Job(entry.submission, list(entry.blobs), entry.at_s, s.serial, uses=set(entry.submission.uses))
    job.planning = StageRun(job, PLAN_STAGE, _PLANNING)
    s.jobs[job.id] = job
    s.active[job] = None


def _add_stages(s: State, job: Job, entry: entries.PlanMade) -> None:
    leases.stop_stage(s, job.planning)
    job.plan, job.planned_in_boot = entry.plan, entry.boot
    if entry.has_code and "code" not in job.blobs:
        job.blobs = [*job.blobs, "code"]
    if entry.plan.limit is not None:
        job.prefix = Prefix()
    for number, spec in enumerate(entry.plan.stages):
        stage = StageRun(job, number, spec)
        job.stages.append(stage)
        for read in inputs_of(spec):
            job.stages[read].consumers.append(stage)
        for read in spec.receipts_of:
            job.stages[read].receipt_readers.append(stage)
        if isinstance(spec.input, FromParts) and spec.input.job is not None:
            job.uses.add(spec.input.job)
    s.needs_review = s.needs_review or bool(job.uses)


def inputs_of(spec: Stage) -> list[int]:
    """The stages of its own job whose output a stage reads."""
    if isinstance(spec.input, FromShuffle):
        return spec.input.stages
    if isinstance(spec.input, FromParts) and spec.input.job is None:
        return [spec.input.stage]
    return []


def _close(s: State, job: Job, entry: entries.Closing) -> None:
    job.closing = entry
    job.closing_since_s = s.now_s
    for stage in job.all_stages:
        leases.stop_stage(s, stage)
    job.stages[-1].opened = False
    s.needs_review = True


def _finish(s: State, job: Job, entry: entries.Finished) -> None:
    for stage in job.all_stages:
        leases.stop_stage(s, stage)
    job.state = entry.state
    job.error = entry.error
    job.ended_s = entry.at_s
    job.stats = replace(entry.stats)
    for stage, seconds in zip(job.stages, entry.stage_seconds, strict=True):
        stage.seconds = seconds
    if job.prefix:
        job.prefix = Prefix([job.stages[stage].tasks[task] for stage, task in entry.prefix])
    job.receipted.clear()
    s.active.pop(job, None)
    if entry.state == "succeeded":
        outputs.release_all_but_result(s, job)
