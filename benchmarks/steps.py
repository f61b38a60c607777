"""A job of map and reduce steps over lines, written for each engine with that engine's own operators."""

import gzip
import operator
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa

import aiomr
from benchmarks.engines import CORES
from benchmarks.spec import Function, Run

Pair = tuple[Any, Any]
first, second = operator.itemgetter(0), operator.itemgetter(1)


@dataclass(frozen=True)
class Step:
    mapper: Callable[[Any, Any], Iterable[Pair]]
    reducer: Callable[[Any, Any], Any] | None = None  # returns the key's one value
    # The values are added up, so every engine may combine: aiomr with `reducer`, or else `Sum()`.
    summed: bool = False
    sort: bool = False
    partitions: int | None = None

    def mapped(self, records: Iterable[Pair]) -> Iterator[Pair]:
        return chain.from_iterable(starmap(self.mapper, records))

    def mapped_values(self, values: Iterable[Any]) -> Iterator[Pair]:
        return chain.from_iterable(map(self.mapper, repeat(None), values))

    def reduced(self, groups: Iterable[Pair]) -> Iterator[Pair]:
        reducer = self.reducer
        return ((key, reducer(key, values)) for key, values in groups)


def rendered(pairs: Iterable[Pair]) -> Iterator[str]:
    return (key if value is None else f"{key}\t{value}" for key, value in pairs)


def columns(*steps: Step, engines: Sequence[str], backup_share: bool = False) -> dict[str, Function]:
    """The job that reads lines, takes these steps and writes lines, for each of the engines."""
    functions = {
        "aiomr": partial(run_aiomr, backup_share=backup_share),
        "aiomr-http": partial(run_aiomr, backup_share=backup_share),
        "spark": lambda steps, run: spark_write(on_spark(steps, spark_lines(run)), run),
        "dask": lambda steps, run: dask_write(on_dask(steps, dask_lines(run)), run),
        "ray": run_ray,
        "loop": lambda steps, run: loop_write(on_loop(steps, loop_lines(run.files())), run),
        "floor": run_floor,
    }
    if any(step.sort for step in steps):
        del functions["dask"]  # Bag has no sort
    if len(steps) > 1:
        del functions["ray"], functions["floor"]
    return {name: partial(functions[name], steps) for name in engines if name in functions}


# aiomr


def on_aiomr(steps: Sequence[Step], records: Any) -> Any:
    for step in steps:
        records = records.map(step.mapper)
        if step.sort:
            records = records.sort()
        elif step.reducer:
            combine = step.reducer if step.summed else None
            records = records.reduce(step.reducer, combine=combine, partitions=step.partitions)
        elif step.summed:
            records = records.reduce(aiomr.Sum(), partitions=step.partitions)
    return records


def run_aiomr(steps: Sequence[Step], run: Run, backup_share: bool = False) -> None:
    stats = on_aiomr(steps, aiomr.read_text(run.input)).write_text(run.out).stats
    if backup_share:
        run.figures["backup_percent"] = 100 * stats["backup_seconds"] / stats["slot_seconds"]


# PySpark RDD


def spark_lines(run: Run, which: int = 0) -> Any:
    return run.session.sparkContext.textFile(str(run.inputs[which]), CORES)


def spark_files(run: Run, read: Callable[[str], Iterable[Any]]) -> Any:
    """For many small local files this is far faster than `textFile` or `wholeTextFiles`."""
    return run.session.sparkContext.parallelize(run.files(), CORES).flatMap(read)


def on_spark(steps: Sequence[Step], rdd: Any) -> Any:
    for index, step in enumerate(steps):
        rdd = rdd.mapPartitions(step.mapped if index else step.mapped_values)
        partitions = step.partitions or CORES
        if step.sort:
            rdd = rdd.sortByKey(numPartitions=partitions)
        elif step.summed:
            rdd = rdd.reduceByKey(operator.add, partitions)
        elif step.reducer:
            rdd = rdd.groupByKey(partitions).mapPartitions(step.reduced)
    return rdd


def spark_write(rdd: Any, run: Run) -> None:
    rdd.mapPartitions(rendered).saveAsTextFile(run.out)


# Dask Bag


def dask_lines(run: Run, which: int = 0) -> Any:
    import dask.bag

    files = run.files(which)
    if len(files) >= CORES or files[0].endswith(".gz"):  # whole files are read faster than blocks
        bag = dask.bag.read_text(files, files_per_partition=max(1, len(files) // (2 * CORES)))
    else:
        bag = dask.bag.read_text(files, blocksize=Path(files[0]).stat().st_size * len(files) // CORES)
    return bag.map_partitions(stripped)


def _add_value(total: Any, pair: Pair) -> Any:
    return total + pair[1]


def _append_value(values: list[Any], pair: Pair) -> list[Any]:
    values.append(pair[1])
    return values


def dask_sum(bag: Any) -> Any:
    return bag.foldby(first, _add_value, 0, operator.add)


def dask_group(bag: Any) -> Any:
    """Several times faster than `Bag.groupby`, as Dask's documentation advises."""
    return bag.foldby(first, _append_value, list, operator.iadd)


def on_dask(steps: Sequence[Step], bag: Any) -> Any:
    for index, step in enumerate(steps):
        bag = bag.map_partitions(step.mapped if index else step.mapped_values)
        if step.summed:
            bag = dask_sum(bag)
        elif step.reducer:
            bag = dask_group(bag).map_partitions(step.reduced)
        if step.partitions:
            bag = bag.repartition(step.partitions)
    return bag


def dask_write(bag: Any, run: Run) -> None:
    bag.map_partitions(rendered).to_textfiles(f"{run.out}/*.txt")


# Ray Data


def ray_lines(run: Run) -> Any:
    """Lines in column `value`. Arrow's CSV reader is faster than `read_text`, which builds each row."""
    import ray.data
    from pyarrow import csv

    return ray.data.read_csv(
        run.files(),
        read_options=csv.ReadOptions(column_names=["value"], block_size=2**26),
        parse_options=csv.ParseOptions(delimiter="\x01", quote_char=False),
        convert_options=csv.ConvertOptions(column_types={"value": pa.string()}),
        override_num_blocks=2 * CORES,
    )


def ray_batches(dataset: Any, function: Callable[[pa.Table], pa.Table]) -> Any:
    return dataset.map_batches(function, batch_size=None, batch_format="pyarrow", zero_copy_batch=True)


def ray_write(dataset: Any, run: Run) -> None:
    from pyarrow import csv

    options = {"include_header": False, "delimiter": "\t", "quoting_style": "none"}
    dataset.write_csv(run.out, arrow_csv_args_fn=lambda: {"write_options": csv.WriteOptions(**options)})


def _table(pairs: Iterable[Pair]) -> pa.Table:
    pairs = list(pairs)
    table = pa.table({"key": list(map(first, pairs)), "value": list(map(second, pairs))})
    return table.select(["key"]) if pairs and pairs[0][1] is None else table


def run_ray(steps: Sequence[Step], run: Run) -> None:
    """Ray's `groupby` works group by group in Python, so shuffle by key and then take each block whole."""
    (step,) = steps

    def map_block(block: pa.Table) -> pa.Table:
        pairs = step.mapped_values(block["value"].to_pylist())
        return _table(loop_sum(pairs) if step.summed else pairs)

    def reduce_block(block: pa.Table) -> pa.Table:
        if step.summed:
            sums = block.group_by("key").aggregate([("value", "sum")])
            if pa.types.is_floating(sums["key"].type):  # Arrow would write 1.0 as 1
                return sums.set_column(0, "key", [list(map(str, sums["key"].to_pylist()))])
            return sums
        pairs = zip(block["key"].to_pylist(), block["value"].to_pylist(), strict=True)
        return _table(step.reduced(loop_group(pairs)))

    dataset = ray_batches(ray_lines(run), map_block)
    if step.sort:
        dataset = dataset.sort("key")
    elif step.summed or step.reducer:
        dataset = ray_batches(dataset.repartition(step.partitions or CORES, keys=["key"]), reduce_block)
    ray_write(dataset, run)


# A plain loop in one process


def stripped(lines: Iterable[str]) -> Iterator[str]:
    return map(str.removesuffix, lines, repeat("\n"))


def loop_lines(files: Iterable[str]) -> Iterator[str]:
    def each_file() -> Iterator[Iterable[str]]:
        for path in files:
            with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
                yield file

    return stripped(chain.from_iterable(each_file()))


def loop_sum(pairs: Iterable[Pair]) -> Iterable[Pair]:
    totals: dict[Any, Any] = defaultdict(int)
    for key, value in pairs:
        totals[key] += value
    return totals.items()


def loop_group(pairs: Iterable[Pair]) -> Iterable[Pair]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()


def on_loop(steps: Sequence[Step], records: Iterable[Any]) -> Iterable[Pair]:
    for index, step in enumerate(steps):
        records = step.mapped(records) if index else step.mapped_values(records)
        if step.sort:
            records = sorted(records, key=first)
        elif step.summed:
            records = loop_sum(records)
        elif step.reducer:
            records = step.reduced(loop_group(records))
    return records


def loop_write(pairs: Iterable[Pair], run: Run) -> None:
    with open(run.out, "w", encoding="utf-8") as file:
        file.writelines(f"{key}\n" if value is None else f"{key}\t{value}\n" for key, value in pairs)


def run_floor(steps: Sequence[Step], run: Run) -> None:
    """Reading and the user's functions alone, as if they were spread perfectly over the cores."""
    (step,) = steps

    def seconds_to_drain(records: Iterable[Any]) -> float:
        started = time.perf_counter()
        deque(records, maxlen=0)
        return time.perf_counter() - started

    seconds = seconds_to_drain(step.mapped_values(loop_lines(run.files())))
    if step.reducer:
        groups = loop_group(step.mapped_values(loop_lines(run.files())))
        seconds += seconds_to_drain(starmap(step.reducer, groups))
    run.seconds = seconds / CORES
