"""What the scheduler writes down. Replaying the entries in order restores all that must outlive it."""

from msgspec import Struct

from aiomr.protocol.attempts import Done
from aiomr.protocol.jobs import BlobName, JobState, Plan, Submission
from aiomr.protocol.views import JobError, Stats

JOURNAL_VERSION = 1


class Submitted(Struct, frozen=True, tag=True):
    submission: Submission
    blobs: list[BlobName]
    at_s: float


class PlanMade(Struct, frozen=True, tag=True):
    plan: Plan
    has_code: bool
    boot: int = 0


class Noted(Struct, frozen=True, tag=True):
    note: str


class Bounded(Struct, frozen=True, tag=True):
    """The boundaries between the ranges of a sort."""

    stage: int
    boundaries: list[bytes]


class Won(Struct, frozen=True, tag=True, omit_defaults=True):
    """A task's winner. It replaces any earlier one, and starts a new epoch if its output differs."""

    stage: int
    task: int
    attempt: str
    done: Done
    seconds: float = 0.0
    resumed: bool = False  # taken over from an earlier job
    owned: bool = True  # whether its output file, if it has one, is this job's to use


class Resumed(Struct, frozen=True, tag=True):
    tasks: int  # that were taken over with their outputs


class Discarded(Struct, frozen=True, tag=True):
    """The receipt of a staged attempt that did not win."""

    attempt: str
    receipt: bytes


class Staging(Struct, frozen=True, tag=True):
    """The first staged attempt starts: from here on, the sink may need clearing up."""


class Committing(Struct, frozen=True, tag=True):
    """The commit task starts: from here on, the winners are settled."""


class Closing(Struct, frozen=True, tag=True):
    """The job has failed or is cancelled, and has yet to remove what it staged."""

    state: JobState
    error: JobError | None


class Finished(Struct, frozen=True, tag=True):
    state: JobState
    error: JobError | None
    at_s: float
    stats: Stats
    stage_seconds: list[float]
    prefix: list[tuple[int, int]]  # with `Plan.limit`, the (stage, task) that make up the result


class Deleted(Struct, frozen=True, tag=True):
    """The job is to be forgotten as soon as it has ended and no running job reads it."""


Entry = (
    Submitted
    | PlanMade
    | Noted
    | Bounded
    | Won
    | Resumed
    | Discarded
    | Staging
    | Committing
    | Closing
    | Finished
    | Deleted
)
