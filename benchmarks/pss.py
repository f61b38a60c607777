"""Memory of a tree of processes, as summed proportional set size: a shared page counts once."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

import aiomr
from benchmarks.engines import CORES
from benchmarks.spec import Run

SAMPLE_EVERY_S = 0.1


def tree(pid: int) -> list[psutil.Process]:
    return [root := psutil.Process(pid), *root.children(recursive=True)]


def tree_bytes(pid: int) -> int:
    total = 0
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def borrowed_bytes(pid: int) -> int:
    """The part of the tree's libraries that PSS charges to other processes, such as the harness."""
    copies = defaultdict(list)
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            for mapping in process.memory_maps(grouped=False):
                if mapping.path.startswith("/") and not mapping.anonymous:
                    copies[mapping.path, mapping.perms, mapping.size].append(mapping)
    return sum(max(0, max(m.rss for m in same) - sum(m.pss for m in same)) for same in copies.values())


@contextmanager
def bounded_worker(run: Run, memory: str) -> Iterator[None]:
    """Time the block on a new, warm worker with this `memory`, and note the peak of it and its children."""
    with aiomr.local(slots=CORES, memory=memory) as cluster:
        warm = aiomr.from_items(range(100), splits=4 * CORES).map(lambda _, n: [(str(n), n)])
        warm.reduce(aiomr.Sum()).count()
        pid = cluster.workers()[0]["pid"]
        samples = [tree_bytes(pid)]
        done = threading.Event()

        def sample() -> None:
            while not done.wait(SAMPLE_EVERY_S):
                samples.append(tree_bytes(pid))

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            with run.clock():
                yield
        finally:
            done.set()
            sampler.join()
        run.figures["peak_mb"] = (max(samples) + borrowed_bytes(pid)) / 1e6
