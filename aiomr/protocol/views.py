"""Jobs and workers as clients, the command line and the dashboard see them."""

from typing import Literal

from msgspec import Struct

from aiomr.protocol.attempts import Fault
from aiomr.protocol.jobs import JobState


class StageView(Struct):
    name: str
    tasks: int  # that have something to do, as far as is known yet
    done: int
    running: int
    progress: float  # 0 to 1, running attempts included
    records_in: int
    records_out: int
    bytes_in: int
    bytes_out: int
    seconds: float
    left_s: float | None


class Stats(Struct):
    attempts: int = 0
    backups_started: int = 0
    backups_won: int = 0
    shuffle_bytes: int = 0
    spilled_bytes: int = 0
    seconds: float = 0.0
    slot_seconds: float = 0.0
    backup_seconds: float = 0.0  # the part of `slot_seconds` that backups took
    tasks_resumed: int = 0


class JobError(Struct):
    fault: Fault
    task: str | None = None  # "map-12"
    finished_tasks: int = 0  # that `resume` would keep
    usage: bool = False
    message: str = ""  # all of it as one text, ending with how to replay and resume


class JobView(Struct):
    id: str
    name: str
    state: JobState
    submitted_at: float  # Unix time
    stages: list[StageView]
    # The user's, and "<stage>.records_in", ".records_out", ".bytes_in" and ".bytes_out". Exact once the job
    # has succeeded; while it runs they include each running task's furthest attempt.
    counters: dict[str, int | float]
    stats: Stats
    error: JobError | None = None
    records: int = 0  # in the result
    kept: bool = False  # whether its records can be fetched
    skipped: int = 0
    files: list[str] = []
    notes: list[str] = []  # for stderr: warnings, what was resumed. The list only grows.


class AttemptView(Struct):
    id: str
    task: str
    worker: str  # its name
    started_s: float  # after the job's submission
    ended_s: float | None
    state: Literal["running", "won", "lost", "failed", "killed"]
    backup: bool


class PartitionView(Struct):
    task: str
    size_bytes: int
    records: int
    hot_keys: list[tuple[str, int]]


class LogView(Struct):
    task: str
    attempt: str
    worker: str
    text: str


class WorkerView(Struct):
    id: str
    name: str
    host: str
    url: str
    pid: int
    slots: int
    running: int
    memory_bytes: int
    state: Literal["ready", "draining", "set aside"]
