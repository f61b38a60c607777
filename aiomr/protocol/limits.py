"""What a coordinator accepts and keeps. The limits within one task are in `attempts` and `jobs`."""

from msgspec import Struct

MIB = 1 << 20
GIB = 1 << 30
DAY_S = 86_400.0

MAX_JSON_DEPTH = 100
MAX_PAGE_ITEMS = 1000
MAX_WAIT_S = 3600.0


class Limits(Struct, frozen=True):
    request_bytes: int = 32 * MIB  # a JSON request
    submission_bytes: int = GIB  # a job from Python, with its code, side files and records; a worker's sync
    running_jobs: int = 10_000  # those that wait for a slot included
    job_log_bytes: int = 16 * MIB  # all the attempts of one job together
    # Past any of these, the ended jobs that were used longest ago are deleted.
    keep_s: float = 7 * DAY_S
    ended_jobs: int = 10_000
    kept_bytes: int = 200 * GIB  # of records kept on the workers' disks
