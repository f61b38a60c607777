"""Memory of a tree of processes, as summed proportional set size: a shared page counts once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

import aiomr
from benchmarks.engines import CORES
from benchmarks.spec import Run

SAMPLE_EVERY_S = 0.1


def tree_bytes(pid: int) -> int:
    root = psutil.Process(pid)
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


@contextmanager
def bounded_worker(run: Run, memory: str) -> Iterator[None]:
    """Time the block on a new, warm worker with this `memory`, and note the peak of it and its children."""
    with aiomr.local(slots=CORES, memory=memory) as cluster:
        warm = aiomr.from_items(range(100), splits=4 * CORES).map(lambda _, n: [(str(n), n)])
        warm.reduce(aiomr.Sum()).count()
        (worker,) = cluster.workers()
        samples = [tree_bytes(worker.pid)]
        done = threading.Event()

        def sample() -> None:
            while not done.wait(SAMPLE_EVERY_S):
                samples.append(tree_bytes(worker.pid))

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            with run.clock():
                yield
        finally:
            done.set()
            sampler.join()
        run.figures["peak_mb"] = max(samples) / 1e6
