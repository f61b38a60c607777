"""What a worker and its coordinator say to each other. Every message is safe to lose, repeat or delay."""

from msgspec import Struct

from aiomr.protocol.attempts import Assignment, Outcome, Tally


class Hello(Struct, frozen=True):
    """Sent at the start, and again whenever `Orders.unknown` says that the coordinator has forgotten us."""

    worker: str  # new at each start of the process
    name: str
    host: str
    url: str
    slots: int
    memory_bytes: int
    pid: int
    protocol: int
    outputs: list[str]  # attempts whose output files it holds, from this process or one before it
    jobs: list[str] = []  # whose blobs it holds, so that a missed `Orders.ended` is made up for


class Running(Struct, frozen=True, omit_defaults=True):
    """Renews the lease of an attempt that the worker holds."""

    attempt: str
    elapsed_s: float | None = None  # None until a runner starts on it
    progress: float = 0.0  # 0 to 1
    tally: Tally | None = None


class Report(Struct, frozen=True):
    attempt: str
    outcome: Outcome
    elapsed_s: float = 0.0


class Log(Struct, frozen=True):
    job: str
    attempt: str
    offset: int  # of `text` in the attempt's log, in characters, so that a repeat adds nothing
    text: str


class Sync(Struct, frozen=True, omit_defaults=True):
    """A worker's heartbeat, reports and request for work, in one.

    A worker keeps one `Sync` with `wait_s` open as a long poll, and sends another without it as soon as
    it has a report. A report is repeated until a `Sync` that carried it is answered; until then its
    attempt counts as held.
    """

    worker: str
    hello: Hello | None = None
    running: list[Running] = []
    reports: list[Report] = []
    logs: list[Log] = []
    wait_s: float = 0.0
    draining: bool = False  # give it nothing new
    leaving: bool = False  # its last message


class Prefetch(Struct, frozen=True):
    """Asks a worker to copy its likely partitions of a stage from its peers while that stage still runs.

    Only a cache: it is never needed for a right result. It replaces an earlier one for the same stage,
    and ends when the worker is assigned a task that reads the stage, or the job ends.
    """

    job: str
    stage: int
    partitions: list[int]
    peers: list[str]  # URLs


class Orders(Struct, omit_defaults=True):
    """The answer to a `Sync`."""

    # There may be more than it has slots, when tasks are short: it queues them, in order.
    assignments: list[Assignment] = []
    kill: list[str] = []  # attempts to stop; each is then reported, as `Stopped` unless it had ended
    drop: list[str] = []  # attempts whose output files are to be deleted
    prefetch: list[Prefetch] = []
    ended: list[str] = []  # jobs whose blobs, prefetched data and loaded code are no longer needed
    unknown: bool = False  # nothing in the `Sync` was taken: send it again with `hello`
    drained: bool = False  # nothing needs this draining worker any longer


class Holding(Struct, frozen=True):
    """The winning outputs of one stage on one worker: what `Holder.digest` stands for."""

    digest: int
    outputs: list[tuple[int, str]]  # (task, attempt)


class WantPermits(Struct, frozen=True, tag=True):
    """Asks for the right to start `count` calls of a step that has a cluster-wide rate."""

    job: str
    step: str
    rate_per_s: float
    count: int


class Permits(Struct, frozen=True, tag=True):
    """Call i of those asked for may start `after_s + i * spacing_s` after this arrives."""

    after_s: float
    spacing_s: float
