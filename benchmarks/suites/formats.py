"""Each reader and writer, small and large, with one light Python mapper so that the format's cost shows."""

import csv
import json
import pickle
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import aiomr
from benchmarks import steps
from benchmarks.digest import parts
from benchmarks.engines import CORES
from benchmarks.inputs import Input, joined, log, random_text, sortable, write_lines, zipf
from benchmarks.spec import TWICE_THE_PEERS, WARM_UP, Job, Suite
from benchmarks.steps import Step

RECORD_BYTES, KEY_BYTES = 100, 10


def requests(rng, numbers, rows):
    count = len(numbers)
    client, page = random_text(rng, np.full(count, 12)), joined("", "/page/", zipf(rng, count, 50_000))
    return pa.table({"client": client, "time": numbers, "page": page, "size": rng.integers(0, 10**5, count)})


def as_csv(path, tables):
    pa.csv.write_csv(pa.concat_tables(tables), path)


def as_parquet(path, tables):
    pq.write_table(pa.concat_tables(tables), path, row_group_size=100_000)


def as_jsonl(path, tables):
    def lines(table):
        client, time, page, size = (column.combine_chunks() for column in table.columns)
        return joined(
            "", '{"client": "', client, '", "time": ', time, ', "page": "', page, '", "size": ', size, "}"
        )

    write_lines(path, map(lines, tables))


# Readers: the mapper keeps about one record in a hundred, and those are written as text.


def rare_line(_, line):
    if line.endswith("00"):
        yield line, None


def file_length(_, text):
    yield text[:30], len(text)


def rare_row(_, row):
    if int(row["size"]) < 1000:
        yield row["client"], row["page"]


def rare_record(_, rest):
    if rest[1] == ord("a"):
        yield rest[1:20].decode(), None


def spark_rows(frame, step, run):
    """Arrow batches reach Python several times faster than `DataFrame.rdd`."""

    def mapped(batches):
        for batch in batches:
            lines = list(steps.rendered(step.mapped_values(batch.to_pylist())))
            yield pa.record_batch({"value": pa.array(lines, pa.string())})

    frame.mapInArrow(mapped, "value string").write.text(run.out)


def dask_files(run, read, files=None):
    import dask.bag

    paths = dask.bag.from_sequence(files or run.files(), npartitions=2 * CORES)
    return paths.map_partitions(lambda some: chain.from_iterable(map(read, some)))


def whole_file(path):
    return [Path(path).read_text()]


def csv_rows(path):
    with open(path, newline="") as file:
        yield from csv.DictReader(file)


def jsonl_rows(path):
    return map(json.loads, steps.loop_lines([str(path)]))


def parquet_rows(path):
    return chain.from_iterable(batch.to_pylist() for batch in pq.ParquetFile(path).iter_batches(4096))


def fixed_rests(path):
    data = Path(path).read_bytes()
    return (data[at + KEY_BYTES : at + RECORD_BYTES] for at in range(0, len(data), RECORD_BYTES))


def reader(mapper, *, aiomr_read, spark_read, file_read, dask_read=None, frame=False):
    """`file_read` gives one file's values: for the loop, and for Dask where Bag has no such reader."""
    step = Step(mapper)

    def on_spark(run):
        source = spark_read(run)
        spark_rows(source, step, run) if frame else steps.spark_write(steps.on_spark([step], source), run)

    def on_dask(run):
        steps.dask_write(
            steps.on_dask([step], dask_read(run) if dask_read else dask_files(run, file_read)), run
        )

    def on_loop(run):
        steps.loop_write(step.mapped_values(chain.from_iterable(map(file_read, run.files()))), run)

    def on_aiomr(run):
        aiomr_read(run.input).map(mapper).write_text(run.out)

    return {"aiomr": on_aiomr, "spark": on_spark, "dask": on_dask, "loop": on_loop}


READ_TEXT = steps.columns(Step(rare_line), engines=["aiomr", "spark", "dask", "loop"])
READ_FILES = reader(
    file_length,
    aiomr_read=lambda path: aiomr.read_files(path),
    spark_read=lambda run: steps.spark_files(run, whole_file),
    file_read=whole_file,
)
READ_CSV = reader(
    rare_row,
    aiomr_read=lambda path: aiomr.read_csv(path),
    spark_read=lambda run: run.session.read.csv(
        run.input, "client string, time string, page string, size string", header=True
    ),
    frame=True,
    file_read=csv_rows,
)
READ_JSONL = reader(
    rare_row,
    aiomr_read=lambda path: aiomr.read_jsonl(path),
    spark_read=lambda run: run.session.read.json(
        run.input, "client string, time long, page string, size long"
    ),
    frame=True,
    file_read=jsonl_rows,
)
READ_PARQUET = reader(
    rare_row,
    aiomr_read=lambda path: aiomr.read_parquet(path),
    spark_read=lambda run: run.session.read.parquet(run.input),
    frame=True,
    file_read=parquet_rows,
)
READ_FIXED = reader(
    rare_record,
    aiomr_read=lambda path: aiomr.read_fixed(path, record_bytes=RECORD_BYTES, key_bytes=KEY_BYTES),
    spark_read=lambda run: run.session.sparkContext.binaryRecords(run.input, RECORD_BYTES).map(
        lambda record: record[KEY_BYTES:]
    ),
    file_read=fixed_rests,
)


# Writers: the mapper makes a row of each line. What was written is read back after the clock stops.


def row_of(_, line):
    client, time, page, _, size = line.split()
    yield client, {"time": int(time), "page": page, "size": int(size)}


def bytes_of(_, line):
    record = line.encode() + b"\n"
    yield record[:KEY_BYTES], record[KEY_BYTES:]


ROWS, BYTES = Step(row_of), Step(bytes_of)
COLUMNS = ["key", "time", "page", "size"]
SCHEMA = pa.schema(zip(COLUMNS, [pa.string(), pa.int64(), pa.string(), pa.int64()], strict=True))


def flat(pairs):
    return ({"key": key, **row} for key, row in pairs)


def shown(rows):
    return (" ".join(str(row[name]) for name in COLUMNS) for row in rows)


def put_csv(pairs, path):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(chain([COLUMNS], ((key, *row.values()) for key, row in pairs)))


def put_jsonl(pairs, path):
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in flat(pairs))


def put_parquet(pairs, path):
    pq.write_table(pa.Table.from_pylist(list(flat(pairs)), SCHEMA), path)


def put_fixed(pairs, path):
    Path(path).write_bytes(b"".join(chain.from_iterable(pairs)))


def put_pickle(pairs, path):
    Path(path).write_bytes(pickle.dumps(list(pairs)))


def pickled_pairs(path):
    return pickle.loads(Path(path).read_bytes())


def put_parts(put, step, folder, index, lines):
    put(step.mapped_values(lines), f"{folder}/{index}")
    return []


def dask_put(put, step, run):
    """Bag writes only text, and a detour through a Dask DataFrame is slower than this."""
    import dask

    Path(run.out).mkdir()
    partitions = enumerate(steps.dask_lines(run).to_delayed())
    write = dask.delayed(partial(put_parts, put, step, run.out))
    dask.compute(*(write(index, lines) for index, lines in partitions))


def spark_frame(run):
    def mapped(batches):
        for batch in batches:
            yield pa.RecordBatch.from_pylist(list(flat(ROWS.mapped_values(batch[0].to_pylist()))), SCHEMA)

    return run.session.read.text(run.input).mapInArrow(
        mapped, "key string, time long, page string, size long"
    )


def spark_fixed(run):
    """Spark has no writer of raw records."""
    Path(run.out).mkdir()
    steps.spark_lines(run).mapPartitionsWithIndex(partial(put_parts, put_fixed, BYTES, run.out)).count()


def aiomr_rows(run, mapper=row_of):
    return aiomr.read_text(run.input).map(mapper)


def writer(aiomr_write, spark_write, put, file_read=None, step=ROWS):
    def loop_write(run):
        put(step.mapped_values(steps.loop_lines(run.files())), run.out)

    def read_back(run):
        for part in parts(run.out):
            yield from shown(file_read(part))

    def checked(write, run):
        write(run)
        return read_back(run) if file_read else None

    writes = {
        "aiomr": aiomr_write,
        "spark": spark_write,
        "dask": partial(dask_put, put, step),
        "loop": loop_write,
    }
    return {name: partial(checked, write) for name, write in writes.items()}


def split_line(_, line):
    yield line[:KEY_BYTES], line[KEY_BYTES + 1 :]


WRITE_TEXT = steps.columns(Step(split_line), engines=["aiomr", "spark", "dask", "loop"])
WRITE_CSV = writer(
    lambda run: aiomr_rows(run).write_csv(run.out),
    lambda run: spark_frame(run).write.csv(run.out, header=True),
    put_csv,
    csv_rows,
)
WRITE_JSONL = writer(
    lambda run: aiomr_rows(run).write_jsonl(run.out),
    lambda run: spark_frame(run).write.json(run.out),
    put_jsonl,
    jsonl_rows,
)
WRITE_PARQUET = writer(
    lambda run: aiomr_rows(run).write_parquet(run.out),
    lambda run: spark_frame(run).write.parquet(run.out),
    put_parquet,
    parquet_rows,
)
WRITE_FIXED = writer(
    lambda run: aiomr_rows(run, bytes_of).write_fixed(run.out), spark_fixed, put_fixed, step=BYTES
)


# Python records: each engine writes its own format and reads it again, and the clock covers one of the two.


def rare_pair(client, row):
    if row["size"] < 1000:
        yield client, row["page"]


RARE = Step(rare_pair)
RECORDS = {
    "aiomr": (
        lambda run: aiomr_rows(run).write_records(run.out),
        lambda run: aiomr.read_records(run.out).map(rare_pair).collect(),
    ),
    "spark": (
        lambda run: steps.on_spark([ROWS], steps.spark_lines(run)).saveAsPickleFile(run.out, batchSize=1024),
        lambda run: run.session.sparkContext.pickleFile(run.out).mapPartitions(RARE.mapped).collect(),
    ),
    "dask": (
        partial(dask_put, put_pickle, ROWS),
        lambda run: dask_files(run, pickled_pairs, parts(run.out)).map_partitions(RARE.mapped).compute(),
    ),
    "loop": (
        lambda run: put_pickle(ROWS.mapped_values(steps.loop_lines(run.files())), run.out),
        lambda run: list(RARE.mapped(pickled_pairs(run.out))),
    ),
}


def write_records(write, read, run):
    write(run)
    return chain.from_iterable(steps.rendered(read(each)) for each in [run])


def read_records(write, read, run):
    write(run)
    with run.clock():
        return steps.rendered(read(run))


WRITE_RECORDS = {name: partial(write_records, *both) for name, both in RECORDS.items()}
READ_RECORDS = {name: partial(read_records, *both) for name, both in RECORDS.items()}


def small_and_large(name, functions, make, rows, **layout):
    many_files = layout.get("scale_files")
    for size, count, warm_up in (("small", 1000, 1), ("large", rows, WARM_UP)):
        source = Input(make, count, **layout | ({"files": count // 200} if many_files else {}))
        about = f"{count:,} records" + (f" in {source.files:,} files" if many_files else "")
        yield Job(f"{name}-{size}", about, [source], functions, [TWICE_THE_PEERS], warm_up=warm_up)


SUITE = Suite(
    "Readers and writers",
    "PySpark reads and writes CSV, JSON Lines and Parquet as DataFrames, and calls the mapper through "
    "`mapInArrow`. Where Dask Bag has no reader or writer, its tasks call the standard library or pyarrow on "
    "whole files. Records are each engine's own format for Python objects.",
    [
        *small_and_large("read-text", READ_TEXT, log, 4_000_000),
        *small_and_large("read-files", READ_FILES, log, 1_000_000, scale_files=True),
        *small_and_large("read-csv", READ_CSV, requests, 1_000_000, suffix=".csv", write=as_csv),
        *small_and_large("read-jsonl", READ_JSONL, requests, 1_000_000, suffix=".jsonl", write=as_jsonl),
        *small_and_large(
            "read-parquet", READ_PARQUET, requests, 1_000_000, suffix=".parquet", write=as_parquet
        ),
        *small_and_large("read-fixed", READ_FIXED, sortable, 3_000_000),
        *small_and_large("read-records", READ_RECORDS, log, 500_000),
        *small_and_large("write-text", WRITE_TEXT, sortable, 1_500_000),
        *small_and_large("write-csv", WRITE_CSV, log, 500_000),
        *small_and_large("write-jsonl", WRITE_JSONL, log, 500_000),
        *small_and_large("write-parquet", WRITE_PARQUET, log, 500_000),
        *small_and_large("write-fixed", WRITE_FIXED, sortable, 1_500_000),
        *small_and_large("write-records", WRITE_RECORDS, log, 500_000),
    ],
    rank=3,
)
