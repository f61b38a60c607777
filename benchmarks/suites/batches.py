"""The main jobs with no Python for each record, against engines built on columns."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import aiomr
from benchmarks import steps
from benchmarks.engines import CORES
from benchmarks.inputs import LOG, SORTABLE, WORDS
from benchmarks.spec import Job, Suite, Target, faster
from benchmarks.suites.main import SORT_KEY

# Arrow functions, for aiomr and Ray Data


def words_of(batch):
    words = pc.list_flatten(pc.split_pattern(batch["value"], " "))
    return pa.table({"key": words, "value": np.ones(len(words), np.int64)})


def sizes_of(batch):
    fields = pc.split_pattern(batch["value"], " ")
    return pa.table({"key": pc.list_element(fields, 0), "value": pc.list_element(fields, 4).cast(pa.int64())})


def keys_of(batch):
    fields = pc.split_pattern(batch["value"], "\t")
    return pa.table({"key": pc.list_element(fields, 0), "value": pc.list_element(fields, 1)})


def on_aiomr(function, run):
    records = aiomr.read_text(run.input).map_batches(function)
    (records.sort() if function is keys_of else records.reduce(aiomr.Sum())).write_text(run.out)


def summed(table):
    return table.group_by("key").aggregate([("value", "sum")]).rename_columns(["key", "value"])


def on_ray(function, run):
    if function is keys_of:
        dataset = steps.ray_batches(steps.ray_lines(run), function).sort("key")
    else:
        dataset = steps.ray_batches(steps.ray_lines(run), lambda block: summed(function(block)))
        dataset = steps.ray_batches(dataset.repartition(CORES, keys=["key"]), summed)
    steps.ray_write(dataset, run)


# The others run SQL or expressions on their own readers.

LOG_COLUMNS = {"client": "string", "time": "bigint", "page": "string", "status": "int", "size": "bigint"}
SORT_COLUMNS = {"key": "string", "value": "string"}
LAYOUTS = {words_of: ("\t", {"line": "string"}), sizes_of: (" ", LOG_COLUMNS), keys_of: ("\t", SORT_COLUMNS)}
QUERIES = {
    words_of: "select w, count(*) from (select {explode}(split(line, ' ')) as w from input) group by w",
    sizes_of: "select client, sum(size) from input group by client",
    keys_of: "select * from input order by key",
}


def on_spark(function, run):
    delimiter, columns = LAYOUTS[function]
    if function is words_of:
        frame = run.session.read.text(run.input).toDF("line")
    else:
        frame = run.session.read.csv(run.input, ", ".join(map(" ".join, columns.items())), sep=delimiter)
    frame.createOrReplaceTempView("input")
    run.session.sql(QUERIES[function].format(explode="explode")).write.csv(run.out, sep="\t")


def on_duckdb(function, run):
    delimiter, columns = LAYOUTS[function]
    source = run.session.read_csv(
        run.files(), sep=delimiter, columns=columns, header=False, auto_detect=False
    )
    source.query("input", QUERIES[function].format(explode="unnest")).write_csv(
        run.out, sep="\t", header=False
    )


def on_daft(function, run):
    import daft

    delimiter, columns = LAYOUTS[function]
    schema = {
        n: daft.DataType.string() if t == "string" else daft.DataType.int64() for n, t in columns.items()
    }
    frame = daft.read_csv(
        run.files(), infer_schema=False, schema=schema, has_headers=False, delimiter=delimiter
    )
    if function is words_of:
        frame = frame.select(daft.col("line").split(" ").alias("word")).explode("word")
        frame = frame.groupby("word").agg(daft.col("word").count().alias("count"))
    elif function is sizes_of:
        frame = frame.groupby("client").sum("size")
    else:
        frame = frame.sort("key")
    written = frame.write_csv(run.out, delimiter="\t", header=False).to_pydict()["path"]
    for index, path in enumerate(written):  # the names are random
        Path(path).rename(f"{run.out}/{index:06}")


TARGETS = [
    faster(2, "Spark DataFrame", "spark"),
    faster(2, "Ray Data", "ray"),
    faster(1, "Daft", "daft"),
    Target("at most 2x DuckDB", 2, against=["duckdb"]),
]


def job(name, source, function, **more):
    engines = {"aiomr": on_aiomr, "spark": on_spark, "ray": on_ray, "daft": on_daft, "duckdb": on_duckdb}
    functions = {engine: partial(run, function) for engine, run in engines.items()}
    # A long warm-up, as all of Spark's work here is in code that the JVM has yet to compile.
    return Job(f"{name}-arrow", f"as `{name}`", [source], functions, TARGETS, warm_up=0.25, **more)


SUITE = Suite(
    "Arrow batches",
    "aiomr and Ray Data call the same pyarrow function with `map_batches`. The others use SQL or "
    "expressions, and no Python. DuckDB shows the limit of one machine.",
    [
        job("wc", WORDS, words_of),
        job("agg", LOG, sizes_of),
        job("sort", SORTABLE, keys_of, sorted_by=SORT_KEY),
    ],
    rank=4,
    labels={"spark": "Spark DataFrame"},
)
