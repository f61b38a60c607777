"""Fixed costs: starting, a tiny job, empty tasks, and memory at rest."""

import operator
import statistics
import subprocess
import sys
import time
from functools import partial

import aiomr
from benchmarks.engines import CORES
from benchmarks.pss import borrowed_bytes, tree_bytes
from benchmarks.spec import Job, Suite, Target, faster
from benchmarks.steps import dask_sum, rendered

LINES = ["a b", "b", "a c"]
TINY_JOBS = 15

# Each script leaves its answer in `counts`, on a cluster of two slots.
SCRIPTS = {
    "aiomr": """
import aiomr
with aiomr.local(slots=2):
    words = aiomr.from_items(LINES).map(lambda _, line: [(word, 1) for word in line.split()])
    finish(words.reduce(aiomr.Sum()).collect())
""",
    "spark": """
from pyspark import SparkConf, SparkContext
with SparkContext("local[2]", "tiny", conf=SparkConf().set("spark.ui.enabled", "false")) as context:
    words = context.parallelize(LINES).flatMap(lambda line: [(word, 1) for word in line.split()])
    finish(words.reduceByKey(lambda a, b: a + b).collect())
""",
    "dask": """
import dask.bag, distributed
with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
    finish(dask.bag.from_sequence(LINES).map(str.split).flatten().frequencies().compute())
""",
    "ray": """
import collections, ray
with ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1"):
    count = ray.remote(lambda line: collections.Counter(line.split()))
    finish(sum(ray.get([count.remote(line) for line in LINES]), collections.Counter()).items())
""",
}
PRELUDE = f"""
LINES = {LINES}
def finish(counts):
    print("result", sorted(counts), flush=True)
    input()
"""


def cold(script, run):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with run.clock():
        process = subprocess.Popen([sys.executable, "-c", PRELUDE + script], **pipes)
        result = next(line for line in process.stdout if line.startswith("result"))
    time.sleep(1)  # let it come to rest
    run.figures["idle_mib"] = (tree_bytes(process.pid) + borrowed_bytes(process.pid)) / 2**20
    process.communicate("\n")
    return [result]


def ones(line):
    return [(word, 1) for word in line.split()]


def tiny_aiomr(run):
    return aiomr.from_items(LINES).map(lambda _, line: ones(line)).reduce(aiomr.Sum()).collect()


def tiny_spark(run):
    return run.session.sparkContext.parallelize(LINES).flatMap(ones).reduceByKey(operator.add).collect()


def tiny_dask(run):
    import dask.bag

    return dask_sum(dask.bag.from_sequence(LINES, npartitions=2).map(ones).flatten()).compute()


def tiny_ray(run):
    import ray.data

    words = ray.data.from_items(LINES).flat_map(lambda row: [{"word": w} for w, _ in ones(row["item"])])
    return [tuple(row.values()) for row in words.groupby("word").count().take_all()]


def typical(tiny, run):
    times_s = []
    while len(times_s) < TINY_JOBS and sum(times_s) < 2:
        started = time.perf_counter()
        counts = tiny(run)
        times_s.append(time.perf_counter() - started)
    run.seconds = statistics.median(times_s)
    return rendered(counts)


def tasks(run):
    return max(2, round(1000 * run.scale))


def empty_aiomr(run):
    items = aiomr.from_items(range(tasks(run)), splits=tasks(run))
    return [str(items.map(lambda key, value: [(key, value)]).count())]


def empty_spark(run):
    return [str(run.session.sparkContext.parallelize(range(tasks(run)), tasks(run)).map(abs).count())]


def empty_dask(run):
    return [str(len(run.session.gather(run.session.map(abs, range(tasks(run)), pure=False))))]


def empty_ray(run):
    import ray

    task = ray.remote(lambda number: number)
    return [str(len(ray.get([task.remote(number) for number in range(tasks(run))])))]


def distributed_client():
    import distributed

    return distributed.Client(n_workers=CORES, threads_per_worker=1, dashboard_address=None)


PEERS = ("spark", "dask", "ray")
TINY = {"aiomr": tiny_aiomr, "spark": tiny_spark, "dask": tiny_dask, "ray": tiny_ray}

SUITE = Suite(
    "Latency",
    "pandas is installed. Idle memory is the summed PSS of the script and its two-slot cluster. Ray runs "
    "`cold` and `empty-tasks` as plain tasks, which is faster than Ray Data.",
    [
        Job(
            "cold",
            "from the script's start to a tiny job's result",
            [],
            {name: partial(cold, script) for name, script in SCRIPTS.items()},
            [faster(5, "the fastest peer", *PEERS), Target("idle at most 200 MiB", 200, figure="idle_mib")],
            limit_s=60,
            warm_up=0,
            session=False,
        ),
        Job(
            "warm",
            f"a tiny job on a running cluster; median of up to {TINY_JOBS}",
            [],
            {name: partial(typical, tiny) for name, tiny in TINY.items()},
            [faster(2, "the fastest peer", *PEERS)],
        ),
        Job(
            "empty-tasks",
            "1,000 tasks that do nothing",
            [],
            {"aiomr": empty_aiomr, "spark": empty_spark, "dask": empty_dask, "ray": empty_ray},
            [faster(2, "the fastest peer", *PEERS)],
            limit_s=10,
        ),
    ],
    rank=5,
    starts={"dask": distributed_client},
    labels={"dask": "Dask distributed", "ray": "Ray"},
)
