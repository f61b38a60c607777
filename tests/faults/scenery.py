"""What the fault tests share: finding a cluster's processes and files, and gates that tasks wait at."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_until


def gate_in(folder):
    """`gate(name)`, for tasks: leaves a mark with their pid, then waits until the test calls `open_gate`."""
    folder = str(folder)

    def gate(name):
        Path(folder, f"at-{name}-{os.getpid()}").touch()
        while not os.path.exists(f"{folder}/open-{name}"):
            time.sleep(0.01)

    return gate


def tally_in(folder):
    """`tally(word)`, for tasks: adds a line to `folder/tally`, to show how often each really ran."""
    path = str(folder / "tally")

    def tally(word):
        time.sleep(0.03)  # a shorter task may be queued on a worker, taken back, and so run twice
        with open(path, "a") as file:
            print(word, file=file)

    return tally


def tallied(folder):
    return (folder / "tally").read_text().split()


def open_gate(folder, name):
    (folder / f"open-{name}").touch()


def waiting_at(folder, name, count=1):
    """The pids of the live runners that have reached a gate, once there are `count`."""

    def pids():
        marked = [int(path.name.rpartition("-")[2]) for path in folder.glob(f"at-{name}-*")]
        found = [pid for pid in marked if is_alive(pid)]
        return found if len(found) >= count else None

    return wait_until(pids, what=f"{count} attempts at the gate {name!r}")


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def children(pid, recursive=False):
    with suppress(psutil.NoSuchProcess):
        return [child.pid for child in psutil.Process(pid).children(recursive)]
    return []


def runners_of(worker_pid):
    return [runner for fork_server in children(worker_pid) for runner in children(fork_server)]


def worker_of(runner_pid):
    return psutil.Process(runner_pid).parent().ppid()


def wait_for_death(pids):
    wait_until(lambda: not any(map(is_alive, pids)), what=f"the end of {pids}")


def files_in(folder, kind):
    """Of all workers under `folder`: their "outputs", or their "scratch" files."""
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        if f"/aiomr-work/{kind}" in parent
        for name in names
    )


def delete(path):
    path.unlink()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path, where=0.3):
    with path.open("r+b") as file:
        offset = int(path.stat().st_size * where)
        byte = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes(value ^ 4 for value in byte), offset)
