"""Ten times the input, the keys, the files and the tasks, at one setting of `memory`."""

from dataclasses import replace
from functools import partial

import aiomr
from benchmarks import steps
from benchmarks.inputs import TINY_FILES, Input, sortable, unique
from benchmarks.pss import bounded_worker
from benchmarks.spec import Job, Suite, Target
from benchmarks.steps import Step
from benchmarks.suites.main import AGG, SORT, SORT_KEY
from benchmarks.suites.shapes import line_as_key

MEMORY_MB = 512
COLUMNS = ["aiomr/1x", "aiomr/10x"]
TARGETS = [
    Target("at most 12x the time", 12, COLUMNS[1], COLUMNS[:1]),
    Target("the same peak, within 10%", 1.1, COLUMNS[1], COLUMNS[:1], figure="peak_mb"),
    Target(f"peak under {MEMORY_MB} MB", MEMORY_MB, COLUMNS[1], figure="peak_mb"),
]


def over_files(step, which, run):
    with bounded_worker(run, f"{MEMORY_MB}MB"):
        steps.on_aiomr([step], aiomr.read_text(str(run.inputs[which]))).write_text(run.out)


def task_count(run, which):
    return max(2, round(1000 * run.scale)) * 10**which


def over_tasks(which, run):
    items = aiomr.from_items(range(task_count(run, which)), splits=task_count(run, which))
    with bounded_worker(run, f"{MEMORY_MB}MB"):
        items.map(lambda _, number: [(number % 100, 1)]).reduce(aiomr.Sum()).write_text(run.out)


def task_counts(run, column):
    pairs = ((number % 100, 1) for number in range(task_count(run, COLUMNS.index(column))))
    return steps.rendered(steps.loop_sum(pairs))


def job(name, about, inputs, function, expect, **more):
    functions = {column: partial(function, which) for which, column in enumerate(COLUMNS)}
    return Job(name, about, inputs, functions, TARGETS, expect, warm_up=0, session=False, **more)


def file_job(name, about, larger, step, **more):
    def expect(run, column):
        lines = steps.loop_lines(run.files(COLUMNS.index(column)))
        return steps.rendered(steps.on_loop([replace(step, sort=False)], lines))

    smaller = replace(larger, rows=larger.rows // 10, files=max(4, larger.files // 10))
    return job(name, about, [smaller, larger], partial(over_files, step), expect, **more)


SUITE = Suite(
    "Growth",
    f'With `memory="{MEMORY_MB}MB"`. The peak is the summed PSS of the worker, which here holds the '
    "coordinator too, its fork server and its runners, sampled ten times a second.",
    [
        file_job(
            "more-input", "sort 100 MB, and 1 GB", Input(sortable, 10_000_000), SORT, sorted_by=SORT_KEY
        ),
        file_job(
            "more-keys", "count 1 M keys, and 10 M", Input(unique, 10_000_000), Step(line_as_key, summed=True)
        ),
        file_job("more-files", "sum over 5,000 tiny files, and 50,000", TINY_FILES, AGG),
        job("more-tasks", "sum over 1,000 maps, and 10,000", [], over_tasks, task_counts),
    ],
    rank=8,
)
