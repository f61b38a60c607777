"""The scheduler's time-outs and caps. The defaults tolerate a badly loaded machine."""

from msgspec import Struct


class Settings(Struct, frozen=True):
    tick_s: float = 0.05
    lease_s: float = 3.0  # an attempt that its worker has not mentioned for this long never reached it
    worker_timeout_s: float = 10.0  # of silence
    reconnect_s: float = 0.5  # for a worker whose connection closed
    grace_s: float = 6.0  # after a restart, for workers to come back with their outputs
    abort_timeout_s: float = 30.0  # for a failed job to remove what it staged
    no_workers_note_s: float = 5.0
    audit_s: float = 30.0  # after telling a worker to drop files, until asking what it still holds

    backup_min_age_s: float = 1.0
    short_task_s: float = 0.02  # shorter tasks are queued on workers, to save round trips
    queue_patience_s: float = 0.25  # a queued attempt that waits longer is taken back

    prefetch_min_bytes: int = 4 << 20
    prefetch_max_workers: int = 64  # each polls all the others, so larger clusters fetch on demand

    max_kills: int = 25  # runners or workers that one task may lose at no cost
    max_mishaps: int = 100  # failed fetches and lapsed leases of one task
    unreachable_s: float = 2.0  # how long peers must fail to reach a worker before it is set aside
    set_aside_s: float = 60.0
