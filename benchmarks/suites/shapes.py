"""One simple job over inputs of every shape."""

import datetime
from dataclasses import replace

import numpy as np

import aiomr
from benchmarks import steps
from benchmarks.engines import CORES
from benchmarks.inputs import SMALL_LOG, TINY_FILES, Input, joined, log, random_text, sortable, unique, words
from benchmarks.spec import TWICE_THE_PEERS, WARM_UP, Job, Suite, Target
from benchmarks.steps import Step
from benchmarks.suites.main import AGG, SORT, SORT_KEY, WC, distinct, size_by_client, total

ENGINES = ["aiomr", "spark", "dask", "ray", "loop", "floor"]
EPOCH = datetime.date(2000, 1, 1).toordinal()


def repeating_numbers(rng, numbers, rows):
    return joined("", rng.integers(0, rows // 10 + 1, len(numbers)))


def long_keys(rng, numbers, rows):
    return joined("/", "https://example.com" + "/section" * 22, rng.integers(0, rows // 5 + 1, len(numbers)))


def non_ascii_keys(rng, numbers, rows):
    stems = np.array(["größe", "слово", "単語", "λέξη", "🙂"])
    return joined("", rng.choice(stems, len(numbers)), rng.integers(0, rows // 50 + 1, len(numbers)))


def large_lines(rng, numbers, rows):
    return random_text(rng, np.full(len(numbers), 100_000))


def ten_keys(_, line):
    yield line[-1], 1


def line_as_key(_, line):
    yield line, 1


def integer_key(_, line):
    yield int(line), 1


def float_key(_, line):
    yield int(line) / 8, 1


def date_key(_, line):
    yield datetime.date.fromordinal(EPOCH + int(line) % 10_000), 1


def large_value(_, line):
    yield line[:2], line


def total_length(_, values):
    return sum(map(len, values))


def mostly_one_key(_, line):
    fields = line.split()
    yield (fields[2] if fields[4][-1] == "0" else "hot"), fields[0]


def rekeyed(key, value):
    yield key[1:] + key[0], value + 1


def spill_aiomr(run):
    with aiomr.local(slots=CORES, memory="256MB"):
        aiomr.from_items(range(100), splits=4 * CORES).sort().count()
        with run.clock():
            done = steps.on_aiomr([SORT], aiomr.read_text(run.input)).write_text(run.out)
        run.figures["spilled_mb"] = done.stats["spilled_bytes"] / 1e6


SIZES = [Step(size_by_client)]
COLLECT = {
    "aiomr": lambda run: steps.rendered(steps.on_aiomr(SIZES, aiomr.read_text(run.input)).collect()),
    "spark": lambda run: steps.rendered(steps.on_spark(SIZES, steps.spark_lines(run)).collect()),
    "dask": lambda run: steps.rendered(steps.on_dask(SIZES, steps.dask_lines(run)).compute()),
    "loop": lambda run: steps.rendered(list(steps.on_loop(SIZES, steps.loop_lines(run.files())))),
}


def spark_tiny_files(run):
    lines = steps.spark_files(run, lambda path: steps.loop_lines([path]))
    steps.spark_write(steps.on_spark([AGG], lines), run)


def job(name, about, source, *chain, own=None, targets=(), warm_up=0, **more):
    functions = steps.columns(*chain, engines=ENGINES) if chain else {}
    targets = [TWICE_THE_PEERS, *targets]
    return Job(name, about, [source], functions | (own or {}), targets, warm_up=warm_up, **more)


def counted(mapper):
    return Step(mapper, summed=True)


NUMBERS = Input(repeating_numbers, 2_000_000)

SUITE = Suite(
    "Shapes of data",
    "Only aiomr is short of memory in `spill`. Dask's `foldby` leaves one partition, so the rest of `chain` "
    "runs there with no shuffle.",
    [
        job(
            "ten-keys",
            "count 4 M lines by ten keys",
            Input(log, 4_000_000),
            counted(ten_keys),
            warm_up=WARM_UP,
        ),
        job("long-keys", "count 500,000 keys of 200 bytes", Input(long_keys, 500_000), counted(line_as_key)),
        job("non-ascii-keys", "count 2 M such keys", Input(non_ascii_keys, 2_000_000), counted(line_as_key)),
        job("integer-keys", "count 2 M, 200,000 distinct", NUMBERS, counted(integer_key)),
        job("float-keys", "count 2 M, 200,000 distinct", NUMBERS, counted(float_key)),
        job("date-keys", "count 2 M, 10,000 distinct", NUMBERS, counted(date_key)),
        job(
            "large-values", "group 2,000 of 100 kB", Input(large_lines, 2000), Step(large_value, total_length)
        ),
        job("skew", "90% of 1 M values on one key; no combiner", SMALL_LOG, Step(mostly_one_key, distinct)),
        job(
            "spill",
            'sort 150 MB with `memory="256MB"`',
            Input(sortable, 1_500_000),
            SORT,
            own={"aiomr": spill_aiomr},
            sorted_by=SORT_KEY,
        ),
        job("gzip", "count the words of 30 MB, gzipped", Input(words, 400_000, suffix=".txt.gz"), WC),
        job("collect", "bring 2 M pairs to the client", Input(log, 2_000_000), own=COLLECT),
        job(
            "chain",
            "ten shuffles of about 50,000 keys",
            Input(log, 200_000),
            AGG,
            *[Step(rekeyed, total, summed=True)] * 9,
        ),
        # Peers are likeliest to be stopped in these, and a stopped peer has to start again.
        job(
            "tiny-files",
            "sum by client over 50,000 files of five lines",
            TINY_FILES,
            AGG,
            own={"spark": spark_tiny_files},
            targets=[Target("at most 2x the plain loop", 2, against=["loop"])],
        ),
        job(
            "partitions",
            "sum by client over 200,000 lines, into 2,000 partitions",
            Input(log, 200_000),
            replace(AGG, partitions=2000),
        ),
        job(
            "ten-million-keys",
            "count 10 M distinct",
            Input(unique, 10_000_000),
            counted(line_as_key),
            limit_s=25,
        ),
    ],
    rank=2,
)
