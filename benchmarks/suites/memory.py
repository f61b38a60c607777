"""Jobs many times larger than the worker's memory."""

from functools import partial
from zlib import crc32

import aiomr
from benchmarks.inputs import Input, sortable
from benchmarks.pss import bounded_worker
from benchmarks.spec import Job, Suite, Target
from benchmarks.steps import loop_lines
from benchmarks.suites.main import SORT_KEY, keyed

MEMORY_MB = 512
FIVE_FILES = Input(sortable, 50_000_000, files=5)  # of 1 GB each; no key comes twice


def sorted_lines(files):
    return aiomr.read_text(files).map(keyed).sort()


def halves(key, sides):
    yield key, sides[0][:44] + sides[1][44:]


def joined_lines(files):
    """The sides have the second file in common, so the result is that file."""
    return aiomr.read_text(files[:2]).map(keyed).join(aiomr.read_text(files[1:3]).map(keyed)).map(halves)


def running_checksum(_, lines):
    checksum = 0
    for line in lines:
        checksum = crc32(line.encode(), checksum)
    return checksum


def one_key(files):
    return aiomr.read_text(files[:2]).map(lambda _, line: [("hot", line)]).reduce(running_checksum)


def bounded(pipeline, run):
    with bounded_worker(run, f"{MEMORY_MB}MB"):
        done = pipeline(run.files()).write_text(run.out)
        run.figures["spilled_mb"] = done.stats["spilled_bytes"] / 1e6


def job(name, about, pipeline, expect, **more):
    return Job(
        name,
        about,
        [FIVE_FILES],
        {"aiomr": partial(bounded, pipeline)},
        [Target(f"peak under {MEMORY_MB} MB", MEMORY_MB, figure="peak_mb")],
        lambda run, _: expect(run.files()),
        warm_up=0,
        session=False,
        **more,
    )


SUITE = Suite(
    "Beyond memory",
    f'With `memory="{MEMORY_MB}MB"`, and the peak measured as for growth.',
    [
        job("big-sort", "sort 5 GB", sorted_lines, loop_lines, sorted_by=SORT_KEY),
        job("big-join", "join two sides of 2 GB", joined_lines, lambda files: loop_lines(files[1:2])),
        job(
            "big-key",
            "one key with 2 GB of values, in input order",
            one_key,
            lambda files: [f"hot\t{running_checksum(None, loop_lines(files[:2]))}"],
        ),
    ],
    rank=9,
)
