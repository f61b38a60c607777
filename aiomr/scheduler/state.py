"""All that the scheduler knows. The other modules are functions of it."""

from __future__ import annotations

from collections import OrderedDict, deque

from msgspec import Struct, field

from aiomr.protocol.attempts import Assignment, Done, Holder, Tally
from aiomr.protocol.jobs import BlobName, JobState, Options, Plan, Stage, Submission
from aiomr.protocol.sync import Hello, Orders
from aiomr.protocol.views import AttemptView, JobError, Stats
from aiomr.scheduler.entries import Closing
from aiomr.scheduler.events import Command
from aiomr.scheduler.settings import Settings

MAX_LISTED_ATTEMPTS = 5000  # the latest of each job
_TIMED_PEERS = 31


class Node(Struct, eq=False):
    """Compared and hashed by identity."""

    def __repr__(self) -> str:
        # Everything here refers to everything else.
        return f"<{type(self).__name__} {getattr(self, 'name', '')}>"


class Worker(Node):
    hello: Hello
    heard_s: float
    attempts: dict[str, Attempt] = {}  # in the order given, killed ones included until they are gone
    reported: dict[str, None] = {}  # its latest ended attempts, which a late `Sync` may still list
    shares: dict[StageRun, Share] = {}
    unsent: dict[str, Assignment] = {}
    orders: Orders = field(default_factory=Orders)  # without the assignments
    disconnected_s: float | None = None
    draining: bool = False
    aside_until_s: float | None = None
    unreachable: bool = False
    complaints: list[float] = []  # when peers lately failed to reach it
    strikes: int = 0  # tasks in a row that it failed and others finished
    audit_at_s: float = 0.0  # when to ask for another `Hello`

    @property
    def id(self) -> str:
        return self.hello.worker

    @property
    def name(self) -> str:
        return self.hello.name

    @property
    def places(self) -> tuple[str, ...]:
        """The names by which a task may ask for it."""
        return self.hello.worker, self.hello.name, self.hello.host


class Share(Node):
    """The winning outputs of one stage on one worker."""

    digest: int = 0
    tasks: dict[int, Task] = {}


class Attempt(Node):
    id: str
    task: Task
    worker: Worker
    started_s: float
    renewed_s: float
    backup: bool
    queued: bool  # behind others on its worker, as far as is known
    view: AttemptView
    killed_s: float | None = None  # when its worker was last told to stop it. It can no longer win
    progress: float = 0.0
    advanced_s: float = 0.0  # when `progress` last rose
    tally: Tally | None = None


class Stray(Node):
    """An attempt that a worker still runs, though its lease has ended or the coordinator has restarted."""

    worker: Worker
    seen_s: float
    killed_s: float
    writes_for: Job | None  # the job whose sink it may be changing


class Win(Node):
    attempt: str
    done: Done
    resumed: bool = False
    worker: str = ""  # where its file was last known to be


class Trouble(Node):
    """What has gone wrong with one task."""

    failures: int = 0  # those that use up `retries`
    kills: int = 0
    mishaps: int = 0
    failed_on: dict[str, bool] = {}  # worker -> whether the cause seemed to be that worker's
    local_cause: str = ""  # of the latest failure that seemed to be a worker's
    avoid: set[str] = set()
    must_move: bool = False  # better to wait for another worker than to use one in `avoid`
    crashes: dict[int, int] = {}  # by position
    bad: dict[int, str] = {}
    delayed: bool = False
    no_backups: bool = False
    heavy: bool = False  # slow on any worker, so a backup helps only if it stops altogether
    error: JobError | None = None  # held back until it is known whether the job needs this task


class Task(Node):
    stage: StageRun
    index: int
    size_bytes: int = 0
    tried: int = 0
    live: tuple[Attempt, ...] = ()  # the attempts that may still win
    waiting: bool = False
    win: Win | None = None  # stays when its output is lost, to tell whether the next one is the same
    holder: Worker | None = None
    trouble: Trouble | None = None

    @property
    def name(self) -> str:
        return f"{self.stage.spec.name}-{self.index}"

    def troubles(self) -> Trouble:
        self.trouble = self.trouble or Trouble()
        return self.trouble


class StageRun(Node):
    job: Job
    number: int
    spec: Stage
    consumers: list[StageRun] = []  # of its output, in this job
    receipt_readers: list[StageRun] = []

    opened: bool = False  # its tasks exist; for `FromParts`, those whose parts do
    finished: bool = False  # every task has a winner, though some outputs may be lost
    tasks: dict[int, Task] = {}
    unfinished: dict[int, Task] = {}
    lost: dict[int, Task] = {}  # won, but the output is nowhere to be had
    redo: set[int] = set()  # those of `lost` that are needed
    tried: dict[int, int] = {}  # `Task.tried` of voided tasks
    live: dict[str, Attempt] = {}

    # Heaps of (rank, task), cleaned lazily: an entry counts only while its task is `waiting`.
    queue: list[tuple[int, int]] = []
    nearby: dict[str, list[tuple[int, int]]] = {}  # by `Worker.places`
    waiting: int = 0
    no_queueing_until_s: float = 0.0

    shares: dict[Worker, Share] = {}
    holders: list[Holder] | None = None  # `shares` as consumers get it, made once for all of them
    filled: int = 0  # bit set of the partitions that its outputs have put records in
    partition_bytes: dict[int, int] = {}
    boundaries: list[bytes] | None = None
    homes: list[str] = []  # partition p is prefetched by the worker `homes[p % len(homes)]`
    prefetched_for: int = -1  # the `State.roster` that was last told to prefetch it

    total: Tally | None = field(default_factory=Tally)  # of the winners; None when it must be added anew
    skipped: int = 0
    timings: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=_TIMED_PEERS))
    started_s: float | None = None
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return self.spec.name


class Prefix(Node):
    """How far a job with a `Plan.limit` has come."""

    tasks: list[Task] = []
    records: int = 0
    skipped: int = 0
    stages_entered: int = 0
    ahead: deque[Task] = field(default_factory=deque)  # the rest of the current result stage
    admitted: set[Task] = set()
    awake: set[int] = set()  # the stages that the result stages entered so far depend on


class Job(Node):
    submission: Submission
    blobs: list[BlobName]
    submitted_s: float
    serial: int
    planning: StageRun = None  # type: ignore[assignment]  # refers back to the job, so is set just after
    plan: Plan | None = None
    planned_in_boot: int = 0
    stages: list[StageRun] = []
    uses: set[str] = set()
    prefix: Prefix | None = None

    state: JobState = "running"
    error: JobError | None = None
    ended_s: float | None = None
    closing: Closing | None = None
    closing_since_s: float = 0.0
    deleted: bool = False

    staging: bool = False
    staged_before_boot: bool = False
    staged_attempts: int = 0  # that may still be writing
    committing: bool = False
    receipted: set[str] = set()  # the staged attempts whose receipts are known
    discarded: list[bytes] = []

    rebuild_asked: bool = False
    broken: str | None = None  # why its lost records cannot be made again

    live: int = 0
    served: int = 0  # `State.serial` of its latest attempt
    workers: dict[str, None] = {}
    stats: Stats = field(default_factory=Stats)
    wasted_s: float = 0.0  # by backups that did not win
    notes: dict[str, None] = {}
    history: deque[AttemptView] = field(default_factory=lambda: deque(maxlen=MAX_LISTED_ATTEMPTS))

    @property
    def id(self) -> str:
        return self.submission.id

    @property
    def options(self) -> Options:
        return self.submission.options

    @property
    def working(self) -> bool:
        """Whether it still aims at a result."""
        return self.state == "running" and self.closing is None

    @property
    def all_stages(self) -> list[StageRun]:
        return self.stages if self.plan else [self.planning]


class State:
    def __init__(self, boot: int, settings: Settings, now_s: float) -> None:
        self.boot = boot
        self.settings = settings
        self.now_s = now_s
        self.grace_until_s: float | None = None
        self.serial = 0

        self.jobs: dict[str, Job] = {}
        self.active: dict[Job, None] = {}  # running, or making lost records again
        self.doomed: dict[Job, None] = {}  # deleted, but not yet forgotten
        self.attempts: dict[str, Attempt] = {}
        self.queued: dict[str, Attempt] = {}
        self.strays: dict[str, Stray] = {}
        self.outputs: dict[str, Task] = {}  # the files worth having, by attempt, whether held or lost
        self.delayed: deque[tuple[float, Task]] = deque()

        self.workers: dict[str, Worker] = {}
        self.usable: dict[str, Worker] = {}  # those that may be given work
        self.idle: OrderedDict[str, Worker] = OrderedDict()  # usable, with a free slot
        self.places: dict[str, dict[str, Worker]] = {}
        self.slots = 0  # of the usable workers
        self.roster = 0  # rises with each change to `usable`
        self.staffed_s = now_s  # when there last was a usable worker

        # What the current step has yet to see to.
        self.commands: list[Command] = []
        self.touched: dict[Job, None] = {}
        self.woken: dict[str, None] = {}
        self.needs_review = False
