"""What goes into the scheduler, and what comes out. A worker's `Sync` is an event too."""

from msgspec import Struct

from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.sync import Sync


class Submit(Struct, frozen=True):
    """Ignored if the id is known."""

    submission: Submission
    blobs: list[BlobName]


class Cancel(Struct, frozen=True):
    job: str


class Delete(Struct, frozen=True):
    """Cancel the job if it runs, then forget it and free its outputs."""

    job: str


class Rebuild(Struct, frozen=True):
    """Make the job's lost kept records again. The outputs of the `damaged` attempts count as lost."""

    job: str
    damaged: list[str] = []
    unreachable: str | None = None  # a worker from which the coordinator cannot fetch them


class Disconnected(Struct, frozen=True):
    """The worker's long poll was closed from its side."""

    worker: str


class Tick(Struct, frozen=True):
    """Time has passed. Sent every `Settings.tick_s`."""


Event = Submit | Cancel | Delete | Rebuild | Sync | Disconnected | Tick


class Journal(Struct, frozen=True):
    """Store `entry` (a `scheduler.entries.Entry`) under its job, in order, to be replayed after a restart."""

    job: str
    entry: object


class StoreCode(Struct, frozen=True):
    """Store the job's `code` blob, no later than the journal entries that follow."""

    job: str
    code: bytes


class Forget(Struct, frozen=True):
    """Remove the job's entries, blobs and logs."""

    job: str


class Wake(Struct, frozen=True):
    """`Scheduler.orders` has something for this worker."""

    worker: str


class Ended(Struct, frozen=True):
    """The job has left the state "running"."""

    job: str


Command = Journal | StoreCode | Forget | Wake | Ended
