"""What a fault costs, against the same job when nothing goes wrong."""

import os
import signal
import threading
import time
from functools import partial

import psutil
import pyarrow.compute as pc

import aiomr
from benchmarks import steps
from benchmarks.inputs import SMALL_LOG, Input, log
from benchmarks.spec import Job, Suite, Target
from benchmarks.suites.main import AGG

MAPS, SLOTS = 32, 8


def sleepy_maps(run, *, workers, stalled=None, kill=False):
    map_s = min(1, max(0.1, run.scale))

    def sleep(index, _):
        time.sleep(map_s * (20 if index == stalled and aiomr.task().attempt == 0 else 1))
        yield index, None

    with aiomr.local(workers=workers, slots=SLOTS // workers) as cluster:
        wait_for_every_slot(cluster, workers)
        # The first worker shares its process with the coordinator.
        victims = [w["pid"] for w in cluster.workers() if psutil.Process(w["pid"]).ppid() != os.getpid()]
        with run.clock():
            if kill:
                threading.Timer(1.5 * map_s, os.kill, [victims[0], signal.SIGKILL]).start()
            return [
                str(index) for index, _ in aiomr.from_items(range(MAPS), splits=MAPS).map(sleep).collect()
            ]


def wait_for_every_slot(cluster, workers):
    while len(cluster.workers()) < workers:
        time.sleep(0.05)
    aiomr.from_items(range(SLOTS), splits=SLOTS).map(lambda *_: time.sleep(0.3)).count()


def sleepy_job(name, about, bound, workers, **fault):
    healthy = partial(sleepy_maps, workers=workers)
    functions = {"aiomr/healthy": healthy, "aiomr/faulty": partial(healthy, **fault)}
    return Job(name, about, [], functions, [slowdown(bound)], warm_up=0, session=False)


def slowdown(bound):
    return Target(f"at most {bound}x", bound, "aiomr/faulty", ["aiomr/healthy"])


def log_with_bad_lines(rng, numbers, rows):
    lines = log(rng, numbers, rows)
    return pc.if_else(rng.random(len(numbers)) < 0.01, "truncated", lines)


def skipping(which, run):
    records = steps.on_aiomr([AGG], aiomr.read_text(str(run.inputs[which])))
    records.write_text(run.out, skip_bad_records=10**6)


def good_lines_alone(run, column):
    lines = steps.loop_lines(run.files(column == "aiomr/faulty"))
    return steps.rendered(steps.on_loop([AGG], (line for line in lines if line != "truncated")))


SUITE = Suite(
    "Faults",
    f"The first three are {MAPS} one-second maps on {SLOTS} slots, with default settings. "
    "A stall lasts 20 s.",
    [
        sleepy_job("stall", "one worker; the sixth map stalls", 1.35, workers=1, stalled=5),
        sleepy_job("last-stall", "four workers; the last map stalls", 1.35, workers=4, stalled=MAPS - 1),
        sleepy_job(
            "killed-worker", "one of four is killed after 1.5 s, and replaced", 1.3, workers=4, kill=True
        ),
        Job(
            "bad-records",
            "1 M log lines, 1% of them bad, with `skip_bad_records`",
            [SMALL_LOG, Input(log_with_bad_lines, 1_000_000)],
            {"aiomr/healthy": partial(skipping, 0), "aiomr/faulty": partial(skipping, 1)},
            [slowdown(2)],
            expect=good_lines_alone,
        ),
    ],
    rank=6,
)
