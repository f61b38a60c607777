"""What this machine, or its container, lets a worker use."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMORY_SHARE = 0.6
# Proportional set sizes when idle, rounded up.
BASE_BYTES = 96 << 20  # the worker and its fork server
RUNNER_BYTES = 12 << 20
MIN_BUDGET_BYTES = 4 << 20


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for folder in _cgroups(root, "cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def physical_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def default_memory_bytes(root: Path = Path("/")) -> int:
    limits = [physical_memory_bytes()]
    for folder in _cgroups(root, "memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return int(min(limits) * MEMORY_SHARE)


def budget_bytes(memory_bytes: int, slots: int) -> int:
    return max((memory_bytes - BASE_BYTES) // slots - RUNNER_BYTES, MIN_BUDGET_BYTES)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, any of which may set the limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for level in (own, *own.parents):
                yield root / "sys/fs/cgroup" / controllers / level


def _numbers(folder: Path, *names: str) -> list[int]:
    """No limit is written as "max" or -1, and so left out."""
    return [int(word) for name in names for word in _read(folder / name).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
