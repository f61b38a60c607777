"""One attempt at a task: what it is given, and how it ends."""

from msgspec import Struct

from aiomr.protocol.jobs import BlobName, Kept, Options, Plan

PLAN_STAGE = -1  # the stage number of a job's planning task, whose name is "plan-0"
MAX_LISTED_SKIPS = 10_000  # in one task; the rest are only counted
MAX_COUNTERS = 1000  # distinct names in one task


class Range(Struct, frozen=True, array_like=True):
    """The frames of an output whose labels reach into [low, high). No `high` means no upper end."""

    low: bytes = b""
    high: bytes | None = None


def partition_label(partition: int) -> bytes:
    return partition.to_bytes(4, "big")


def partition_range(partition: int) -> Range:
    return Range(partition_label(partition), partition_label(partition + 1))


class Holder(Struct, frozen=True, array_like=True):
    """A worker that holds winning outputs of a stage.

    `digest` stands for the exact set of them. The holder turns it back into a list by asking the
    coordinator, once, so that no message has an entry for each map and each reducer.
    """

    worker: str
    url: str
    digest: int


class ShuffleInput(Struct, frozen=True, tag=True):
    stage: int
    range: Range
    holders: list[Holder]


class PartInput(Struct, frozen=True, tag=True):
    """The whole output of one attempt, of this job or an earlier one."""

    attempt: str
    worker: str
    url: str


class Assignment(Struct, frozen=True, omit_defaults=True):
    id: str  # of the attempt: unique across jobs and coordinator boots, and safe as a file name
    job: str
    stage: int
    task: int
    attempt: int  # how many attempts this task had before
    loader: str
    options: Options
    blobs: list[BlobName]
    params: bytes = b""
    split: bytes = b""
    inputs: list[ShuffleInput | PartInput] = []  # in the order of `FromShuffle.stages`
    receipts: list[list[bytes]] = []  # for each of `Stage.receipts_of`, its winners' in task order
    # Commit stage only: the receipts of staged attempts that did not win. With `abort`, the job has failed
    # or is cancelled: these are all the receipts, and the task removes what was staged.
    discarded: list[bytes] = []
    abort: bool = False
    # Records that killed their runner, by position, with the cause. They are not tried again: they are
    # skipped if `skip_bad_records` allows, and otherwise the attempt fails at once, naming the record.
    bad: dict[int, str] = {}
    limit: int | None = None  # stop after this many records
    # Planning task only:
    cluster_slots: int = 0
    kept: dict[str, Kept] = {}


class Fault(Struct, frozen=True, omit_defaults=True):
    """A failure in the user's terms. All of it is users' text: escape it wherever it is shown."""

    summary: str  # "mapper failed on logs/may.log, line 8899"
    error: str = ""  # "IndexError: list index out of range"
    traceback: str = ""  # the user's own frames, without the `error` line
    path: str | None = None
    line: int | None = None
    record: str | None = None  # a bounded repr of the record, or of the reduce key


class Tally(Struct, omit_defaults=True):
    """What one attempt has counted. A task's tally is its winner's: replaced, never added to."""

    records_in: int = 0
    records_out: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    spilled_bytes: int = 0
    skipped: int = 0
    counters: dict[str, int | float] = {}  # the user's


class Done(Struct, frozen=True, tag=True, omit_defaults=True):
    tally: Tally
    digest: int = 0  # of the output file: a rerun with another digest starts a new epoch
    filled: bytes = b""  # hash shuffle: little-endian bit set of the partitions that hold records
    largest: dict[int, int] = {}  # hash shuffle: bytes in the largest few partitions
    samples: list[tuple[bytes, int]] = []  # ranged shuffle: (label, the bytes that it stands for)
    hot_keys: list[tuple[str, int]] = []  # reduce: (repr, number of values) of the largest groups
    receipt: bytes = b""
    skips: list[Fault] = []
    warnings: list[str] = []
    files: list[str] = []  # commit task: the published files


class Planned(Struct, frozen=True, tag=True):
    plan: Plan
    code: bytes = b""  # becomes the job's `code` blob unless empty
    notes: list[str] = []  # for the user, such as which steps a job file holds


class Failed(Struct, frozen=True, tag=True, omit_defaults=True):
    """The task's own failure. It uses up a retry; a `final` one would only recur, and fails the job."""

    fault: Fault
    final: bool = False
    usage: bool = False  # the job was asked for wrongly (a missing path, an existing output)
    local: bool = False  # the cause may be this worker's alone (a missing path or package, a full disk)


class Crashed(Struct, frozen=True, tag=True):
    """The runner died, or was killed for overrunning `record_timeout_s`."""

    cause: str  # "SIGSEGV (segmentation fault)", "exit status 3", "no answer within record_timeout_s=2"
    position: int | None = None  # of the record that user code was working on, if known
    killed: bool = False  # by SIGKILL, SIGTERM or SIGSTOP from outside, which costs no retry, up to a cap


class FetchFailed(Struct, frozen=True, tag=True):
    """Input on `worker` could not be had.

    With `attempts`, those outputs are missing or damaged. With `stale`, the holder's digest has moved on
    and nobody is to blame. With neither, the worker could not be reached.
    """

    worker: str
    attempts: list[str] = []
    stale: bool = False
    detail: str = ""


class Stopped(Struct, frozen=True, tag=True):
    """The attempt was killed on request, or handed back by a draining worker. Its process is gone."""


Outcome = Done | Planned | Failed | Crashed | FetchFailed | Stopped
