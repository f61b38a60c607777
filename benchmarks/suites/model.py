"""The rest of the programming model: tuple keys, dict values, a join, and iteration."""

import operator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import aiomr
from benchmarks import steps
from benchmarks.engines import CORES
from benchmarks.inputs import SMALL_LOG, Input, joined, log, random_text, zipf
from benchmarks.spec import TWICE_THE_PEERS, Job, Suite
from benchmarks.steps import Step
from benchmarks.suites.main import size_by_client

ENGINES = ["aiomr", "spark", "dask", "loop", "floor"]


def size_by_page_and_status(_, line):
    fields = line.split()
    yield (fields[2], int(fields[3])), int(fields[4])


def flat_key(key, value):
    yield f"{key[0]} {key[1]}", value


def request_by_page(_, line):
    client, time, page, status, size = line.split()
    yield page, {"client": client, "time": int(time), "ok": status == "200", "size": int(size)}


def served_size(_, requests):
    return sum(request["size"] for request in requests if request["ok"])


# A join


def clients(rng, numbers, rows):
    address = joined(".", "10", numbers >> 16, numbers >> 8 & 255, numbers & 255)
    return joined(" ", address, random_text(rng, np.full(len(numbers), 12)))


def name_by_client(_, line):
    yield tuple(line.split())


def joined_line(client, sides):
    yield client, f"{sides[0]} {sides[1]}"


SIZES, NAMES, JOINED = Step(size_by_client), Step(name_by_client), Step(joined_line)


def join_aiomr(run):
    sizes, names = map(aiomr.read_text, map(str, run.inputs))
    sizes.map(size_by_client).join(names.map(name_by_client)).map(joined_line).write_text(run.out)


def join_spark(run):
    sizes = steps.spark_lines(run, 0).mapPartitions(SIZES.mapped_values)
    names = steps.spark_lines(run, 1).mapPartitions(NAMES.mapped_values)
    steps.spark_write(sizes.join(names, CORES).mapPartitions(JOINED.mapped), run)


def looked_up(sizes, names):
    return JOINED.mapped((client, (size, names[client])) for client, size in sizes if client in names)


def join_dask(run):
    """`Bag.join` too needs one side in memory; a dict that is built once is faster."""
    import dask

    names = dask.delayed(dict)(steps.dask_lines(run, 1).map_partitions(NAMES.mapped_values))
    sizes = steps.dask_lines(run, 0).map_partitions(SIZES.mapped_values)
    steps.dask_write(sizes.map_partitions(looked_up, names), run)


def join_loop(run):
    names = dict(NAMES.mapped_values(steps.loop_lines(run.files(1))))
    steps.loop_write(looked_up(SIZES.mapped_values(steps.loop_lines(run.files(0))), names), run)


# PageRank. Ranks are integers, so that every order of adding gives the same answer.

ROUNDS = 10
ONE = 10**9


def graph(rng, numbers, rows):
    """A vertex and its eight out-neighbours."""
    targets = pc.cast(pa.array(zipf(rng, 8 * len(numbers), rows + 1)), pa.string())
    lists = pa.ListArray.from_arrays(np.arange(0, len(targets) + 1, 8), targets)
    return joined(" ", numbers, pc.binary_join(lists, " "))


def links_of(_, line):
    vertex, *targets = map(int, line.split())
    yield vertex, targets


def first_rank(vertex, _):
    yield vertex, ONE


def shares(vertex, links_and_rank):
    targets, rank = links_and_rank
    yield vertex, ONE * 15 // 100
    share = rank * 85 // (100 * len(targets))
    for target in targets:
        yield target, share


LINKS, FIRST_RANKS, SHARES = Step(links_of), Step(first_rank), Step(shares)


def pagerank_aiomr(run):
    links = aiomr.read_text(run.input).map(links_of).run().dataset()
    ranks = links.map(first_rank)
    for _ in range(ROUNDS):
        ranks = links.join(ranks).map(shares).reduce(aiomr.Sum()).run().dataset()
    ranks.write_text(run.out)


def pagerank_spark(run):
    links = steps.spark_lines(run).mapPartitions(LINKS.mapped_values).partitionBy(CORES).cache()
    ranks = links.mapPartitions(FIRST_RANKS.mapped, preservesPartitioning=True)
    for _ in range(ROUNDS):
        ranks = links.join(ranks, CORES).mapPartitions(SHARES.mapped).reduceByKey(operator.add, CORES)
    steps.spark_write(ranks, run)


def shares_given(links, ranks):
    return SHARES.mapped((vertex, (targets, ranks[vertex])) for vertex, targets in links)


def pagerank_dask(run):
    import dask

    links = steps.dask_lines(run).map_partitions(LINKS.mapped_values).persist()
    ranks = links.map_partitions(FIRST_RANKS.mapped)
    for _ in range(ROUNDS):
        ranks = steps.dask_sum(links.map_partitions(shares_given, dask.delayed(dict)(ranks)))
    steps.dask_write(ranks, run)


def pagerank_loop(run):
    links = list(LINKS.mapped_values(steps.loop_lines(run.files())))
    ranks = FIRST_RANKS.mapped(links)
    for _ in range(ROUNDS):
        ranks = steps.loop_sum(shares_given(links, dict(ranks)))
    steps.loop_write(ranks, run)


job = partial(Job, targets=[TWICE_THE_PEERS])

SUITE = Suite(
    "Keys, values, joins and iteration",
    "Dask holds one side of a join in memory; aiomr and PySpark shuffle both.",
    [
        job(
            "tuple-keys",
            "sum by page and status over 1 M log lines",
            [SMALL_LOG],
            steps.columns(Step(size_by_page_and_status, summed=True), Step(flat_key), engines=ENGINES),
        ),
        job(
            "dict-values",
            "500,000 dicts of four fields to a Python reducer",
            [Input(log, 500_000)],
            steps.columns(Step(request_by_page, served_size), engines=ENGINES),
        ),
        job(
            "join",
            "1 M log lines with 250,000 clients",
            [SMALL_LOG, Input(clients, 250_000)],
            {"aiomr": join_aiomr, "spark": join_spark, "dask": join_dask, "loop": join_loop},
        ),
        job(
            "pagerank",
            "ten rounds over 50,000 vertices and 400,000 edges",
            [Input(graph, 50_000)],
            {"aiomr": pagerank_aiomr, "spark": pagerank_spark, "dask": pagerank_dask, "loop": pagerank_loop},
            warm_up=0,
        ),
    ],
    rank=1,
)
