"""Carrying out one assignment, and saying how it went."""

import errno
import gc
import traceback
from collections.abc import Callable
from typing import Any

import msgspec

from aiomr.plan import context
from aiomr.plan.stages import Params
from aiomr.protocol.attempts import PLAN_STAGE, Done, Failed, Fault, Outcome, Tally
from aiomr.protocol.errors import MissingPath, UsageError
from aiomr.protocol.work import NO_POSITION, Link, Work
from aiomr.records.keys import BadKey
from aiomr.records.pickling import dumps
from aiomr.runner import endings, join, planning
from aiomr.runner.faults import Lines, TaskFailure, fault_of
from aiomr.runner.loaded import LoadedJob
from aiomr.runner.pieces import InputLost
from aiomr.runner.pipeline import Pipeline
from aiomr.runner.state import Attempt, Lessons, Restart
from aiomr.runner.units import crash

MAX_LOADED_JOBS = 32
# A block's rows are alive together, and the default of 700 would have them scanned again and again.
GC_THRESHOLD = 50_000

_jobs: dict[str, LoadedJob] = {}  # the most recently used last
_running: Attempt | None = None


def execute(
    work: Work,
    link: Link,
    *,
    in_place: bool = False,
    on_error: Callable[[BaseException], object] | None = None,
) -> Outcome:
    """`in_place` uses this process's modules as they are. `on_error` is called where user code failed."""
    global _running
    lines: Lines = {}
    outer, thresholds = context.current, gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        if work.assignment.stage == PLAN_STAGE:
            return planning.plan(work, in_place)
        job = _loaded(work, in_place)
        lines = job.lines
        with job.entered():
            return _passes(work, link, job, on_error)
    except InputLost as lost:
        return lost.outcome
    except TaskFailure as failure:
        return Failed(failure.fault, failure.final)
    except (Exception, SystemExit) as error:
        if on_error:
            on_error(error)
        return _failed(work, error, lines)
    finally:
        _running, context.current, link.position[0] = None, outer, NO_POSITION
        if in_place:
            gc.set_threshold(*thresholds)


def progress() -> tuple[float, Tally] | None:
    """Of the running attempt. May be called from another thread."""
    attempt = _running
    return attempt.progress() if attempt else None


def forget(job_id: str) -> None:
    if job := _jobs.pop(job_id, None):
        job.close()


def _loaded(work: Work, in_place: bool) -> LoadedJob:
    job_id = work.assignment.job
    _jobs[job_id] = _jobs.pop(job_id) if job_id in _jobs else LoadedJob.of(work, in_place)
    if len(_jobs) > MAX_LOADED_JOBS:
        forget(next(iter(_jobs)))
    return _jobs[job_id]


def _passes(
    work: Work, link: Link, job: LoadedJob, on_error: Callable[[BaseException], object] | None
) -> Outcome:
    global _running
    assignment, options = work.assignment, work.assignment.options
    suspect = assignment.attempt or assignment.bad or not options.retries
    lessons = Lessons(careful=bool(suspect or options.skip_bad_records or options.record_timeout_s))
    task = context.Task(assignment.job, assignment.task, assignment.attempt, work.worker)
    while True:
        context.current = context.Context(task, job.computed_once)
        _running = Attempt(work, link, job, context.current, lessons, on_error)
        try:
            return _outcome(_running)
        except Restart:
            pass
        except BadKey:
            if lessons.careful:
                raise
            lessons.careful = True  # to find the record that gave it


def _outcome(attempt: Attempt) -> Outcome:
    assignment = attempt.work.assignment
    params = msgspec.msgpack.decode(assignment.params, type=Params)
    found: dict[str, Any]
    match params.role:
        case "records":
            attempt.job.load_classes()
            found = endings.finish(attempt, params, Pipeline(attempt, params).blocks())
        case "agree":
            found = endings.agree(attempt)
        case "match":
            found = {
                "warnings": join.unmatched_warning([one for stage in assignment.receipts for one in stage])
            }
        case "commit":
            found = endings.commit(attempt)
    if assignment.bad and not attempt.may_skip:  # user code was left out, and the record did not come up
        return Failed(Fault("a task failed", crash(next(iter(assignment.bad.values())))), final=True)
    attempt.tally.counters = {name: _sendable(count) for name, count in attempt.context.counters.items()}
    skips = sorted(attempt.skips, key=lambda skip: (skip.path or "", skip.line or 0))
    receipt = dumps(attempt.receipt) if attempt.receipt else b""
    return Done(attempt.tally, hot_keys=attempt.hot_keys, receipt=receipt, skips=skips, **found)


def _sendable(count: int | float) -> int | float:
    if abs(count) >= 2**63 and isinstance(count, int):
        raise UsageError("a counter holds integers below 2**63: for larger sums, use .reduce(Sum())")
    return count


def _failed(work: Work, error: BaseException, lines: Lines) -> Failed:
    """A failure that is no one record's."""
    planning = work.assignment.stage == PLAN_STAGE
    if isinstance(error, MissingPath):
        fault = fault_of(f"{error} (on worker {work.worker})", "", lines)
        return Failed(fault, final=True, usage=planning, local=True)
    if isinstance(error, UsageError):
        return Failed(fault_of(str(error), "", lines), final=True, usage=planning)
    if isinstance(error, ModuleNotFoundError):
        summary = f"the job needs the package {error.name!r}, which is not installed on worker {work.worker}"
        return Failed(fault_of(summary, error, lines), local=True)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failed(fault_of(f"the disk is full on worker {work.worker}", error, lines), local=True)
    fault = fault_of("the job could not be planned" if planning else "a task failed", error, lines)
    if not fault.traceback and not isinstance(error, OSError):  # not in user code, so ours is what helps
        fault = msgspec.structs.replace(
            fault, traceback="".join(traceback.format_tb(error.__traceback__)[-4:]).rstrip()
        )
    return Failed(fault, local=isinstance(error, OSError))
