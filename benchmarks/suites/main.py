"""The five main jobs, with Python functions called for each record."""

import re

from benchmarks.inputs import LOG, SORTABLE, WORDS
from benchmarks.spec import Job, Suite, Target, faster
from benchmarks.steps import Step, columns

PATTERN = re.compile(r"q[aeiou]\w*z")
SORT_KEY = slice(0, 10)


def each_word(_, line):
    for word in line.split():
        yield word, 1


def matching(_, line):
    if PATTERN.search(line):
        yield line, None


def size_by_client(_, line):
    fields = line.split()
    yield fields[0], int(fields[4])


def total(_, sizes):
    return sum(sizes)


def client_by_page(_, line):
    fields = line.split()
    yield fields[2], fields[0]


def distinct(_, clients):
    return len(set(clients))


def keyed(_, line):
    yield line[:10], line[11:]


WC = Step(each_word, summed=True)
GREP = Step(matching)
AGG = Step(size_by_client, total, summed=True)
INDEX = Step(client_by_page, distinct)
SORT = Step(keyed, sort=True)

TARGETS = [
    faster(3, "the faster of PySpark and Dask", "spark", "dask"),
    faster(2, "Ray Data", "ray"),
    faster(1, "the plain loop", "loop"),
    Target("worker per core at most 1.15x", 1.15, "aiomr-http", ["aiomr"]),
    Target("backups under 5% of slot time", 5, figure="backup_percent"),
]


def job(name, about, source, step):
    engines = ["aiomr", "aiomr-http", "spark", "dask", "ray", "loop", "floor"]
    functions = columns(step, engines=engines, backup_share=True)
    order = SORT_KEY if step.sort else None
    return Job(name, about, [source], functions, TARGETS, sorted_by=order, repeat=3, limit_s=30)


SUITE = Suite(
    "Main jobs",
    "Python functions called for each record. Medians of three runs. Dask Bag has no sort.",
    [
        job("wc", "count the words of 150 MB, about 600,000 distinct", WORDS, WC),
        job("grep", "a regular expression on each line of the same", WORDS, GREP),
        job("agg", "sum by client over 4 M log lines, 1 M clients", LOG, AGG),
        job("index", "distinct clients for each page of the same; no combiner", LOG, INDEX),
        job("sort", "3 M lines of 100 bytes, by a 10-character key", SORTABLE, SORT),
    ],
    rank=0,
    mean_speedup=4.5,
)
