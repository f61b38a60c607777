"""`Dataset`: steps that describe a computation, and actions that run it."""

import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Unpack

from aiomr.api import checks
from aiomr.api.submitting import FilePath, JobOptions, submit
from aiomr.client.shipping import behaviour_of, pack
from aiomr.formats.custom import Sink
from aiomr.plan import flow
from aiomr.plan.aggregates import BUILT_IN, Aggregate, Top
from aiomr.plan.flow import Flow, ReadKept
from aiomr.plan.program import Discard, Keep, Write
from aiomr.plan.steps import AsyncMap, Join, Map, MapBatches, Reduce, Sort
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import MAX_PARTITIONS

if TYPE_CHECKING:
    from aiomr.api.job import Job

DEFAULT_CONCURRENCY = 32
MAX_CONCURRENCY = 10_000


class Dataset:
    """A lazy, immutable sequence of (key, value) records. Each action runs its steps anew."""

    __module__ = "aiomr"

    def __init__(self, steps: Flow) -> None:
        self.flow = steps

    def __repr__(self) -> str:
        return "<aiomr.Dataset: nothing has run yet; .take(5) shows some records>"

    def __iter__(self) -> Any:
        raise UsageError("a Dataset is lazy: loop over .collect(), or over .run().records() to stream it")

    def map(
        self, fn: Callable[[Any, Any], Any], concurrency: int | None = None, rate_per_s: float | None = None
    ) -> "Dataset":
        """`fn(key, value)` yields pairs, or returns a list or iterator of them, or None.

        An async `fn` has `concurrency` calls in flight in each task (default 32), and starts at most
        `rate_per_s` in any second over the whole cluster.
        """
        checks.function(".map", fn, ("key", "value"), may_be_async=True)
        if not checks.is_async(fn):
            if concurrency is not None or rate_per_s is not None:
                raise UsageError("concurrency and rate_per_s need an async mapper: write `async def`")
            return Dataset(self.flow.then(Map(pack(fn, "the mapper"))))
        checks.count("concurrency", concurrency, MAX_CONCURRENCY)
        if rate_per_s is not None and not (isinstance(rate_per_s, int | float) and 0 < rate_per_s <= 1e9):
            raise UsageError(f"rate_per_s must be a number above 0, not {rate_per_s!r}")
        rate_per_s = rate_per_s and float(rate_per_s)
        step = AsyncMap(
            pack(fn, "the mapper"), concurrency or DEFAULT_CONCURRENCY, rate_per_s, os.urandom(8).hex()
        )
        return Dataset(self.flow.then(step))

    def map_batches(
        self,
        fn: Callable[[Any], Any],
        batch_size: int | None = None,
        format: Literal["arrow", "pairs"] = "arrow",
    ) -> "Dataset":
        """`fn` takes a `pyarrow.RecordBatch` of rows and returns a batch or table; or lists of pairs."""
        checks.function(".map_batches", fn, ("batch",))
        checks.count("batch_size", batch_size, 2**31)
        checks.choice("format", format, ("arrow", "pairs"))
        return Dataset(self.flow.then(MapBatches(pack(fn, "the batch function"), batch_size, format)))

    def reduce(
        self,
        fn: Callable[[Any, Any], Any] | Aggregate,
        combine: Callable[[Any, Any], Any] | None = None,
        partitions: int | None = None,
        partition_by: Callable[[Any], Any] | None = None,
        sort_values: bool | Callable[[Any], Any] | None = False,
    ) -> "Dataset":
        """`fn(key, values)` yields a key's output values or returns the one; or `fn` is an `Aggregate`.

        `combine` has the reducer's form, is associative, and may run any number of times before it.
        `partition_by(key)` gives what to hash in place of the key. `sort_values` is True or a key function.
        """
        _check_reducers(fn, combine, sort_values)
        checks.count("partitions", partitions, MAX_PARTITIONS)
        if partition_by is not None:
            checks.function("partition_by", partition_by, ("key",))
        if callable(sort_values):
            checks.function("sort_values", sort_values, ("value",))
        else:
            checks.choice("sort_values, unless it is a function,", sort_values, (True, False, None))
        step = Reduce(
            pack(fn, "the reducer"),
            partitions,
            None if combine is None else pack(combine, "the combiner"),
            None if partition_by is None else pack(partition_by, "partition_by", behaviour_of(partition_by)),
            pack(sort_values, "sort_values") if callable(sort_values) else bool(sort_values),
            _aggregate_name(fn),
            built_in=type(fn) in BUILT_IN and getattr(fn, "key", None) is None,
        )
        return Dataset(flow.shuffled(step, self.flow))

    def sort(self, reverse: bool = False, partitions: int | None = None) -> "Dataset":
        """In order of keys, across all output files. Ties keep their order."""
        checks.choice("sort orders by key, and its reverse", reverse, (True, False))
        checks.count("partitions", partitions, MAX_PARTITIONS)
        return Dataset(flow.shuffled(Sort(reverse, partitions), self.flow))

    def union(self, *others: "Dataset") -> "Dataset":
        """These records, then those of each of the others."""
        return Dataset(flow.union([self.flow, *(_flow_of(".union", other) for other in others)]))

    def join(
        self,
        other: "Dataset",
        how: Literal["inner", "left", "right", "outer"] = "inner",
        partitions: int | None = None,
    ) -> "Dataset":
        """`(key, (left, right))` for every pairing of equal keys, with None for a missing side."""
        checks.choice("how", how, ("inner", "left", "right", "outer"))
        checks.count("partitions", partitions, MAX_PARTITIONS)
        return Dataset(flow.shuffled(Join(how, partitions), self.flow, _flow_of(".join", other)))

    def run(self, **options: Unpack[JobOptions]) -> "Job":
        """Run, and keep the records on the cluster for `job.records()` and `job.dataset()`."""
        return submit(self.flow, Keep(), options)

    def collect(self, **options: Unpack[JobOptions]) -> list[tuple[Any, Any]]:
        """All the records, as a list of pairs."""
        return self._fetched(Keep(), options)

    def take(self, n: int, **options: Unpack[JobOptions]) -> list[tuple[Any, Any]]:
        """The first `n` records, with no more work than they need."""
        checks.count("take's n", -1 if n is None else n, 2**62, least=0)
        return self._fetched(Keep(limit=n), options)[:n] if n else []

    def count(self, **options: Unpack[JobOptions]) -> int:
        """How many records there are."""
        job = self._finished(Discard(), options)
        records = job.view.records
        job.delete()
        return records

    def write(self, sink: Sink, **options: Unpack[JobOptions]) -> "Job":
        """Write to a `Sink` of your own."""
        from aiomr.formats import writers

        return submit(self.flow, Write(pack(writers.custom(sink), "the sink")), options)

    def write_text(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write lines of `key<TAB>value`: a folder of parts, or one file if `path` ends in .txt."""
        return self._written("text", path, overwrite, options)

    def write_csv(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write rows as CSV: a folder of parts, or one file if `path` ends in .csv or .tsv."""
        return self._written("csv", path, overwrite, options)

    def write_jsonl(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write rows as JSON Lines: a folder of parts, or one file if `path` ends in .jsonl."""
        return self._written("jsonl", path, overwrite, options)

    def write_parquet(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write rows as Parquet: a folder of parts, or one file if `path` ends in .parquet."""
        return self._written("parquet", path, overwrite, options)

    def write_fixed(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write the bytes of each key and value: a folder of parts, or one file if `path` ends in .bin."""
        return self._written("fixed", path, overwrite, options)

    def write_records(self, path: FilePath, overwrite: bool = False, **options: Any) -> "Job":
        """Write exact Python records: a folder of parts, or one file if `path` ends in .records."""
        return self._written("records", path, overwrite, options)

    def _written(self, format: str, path: FilePath, overwrite: bool, options: dict[str, Any]) -> "Job":
        from aiomr.formats import writers

        for_job = {name: options.pop(name) for name in JobOptions.__annotations__ if name in options}
        writer = writers.BY_NAME[format](path, overwrite, **options)
        return submit(self.flow, Write(pack(writer, "the writer")), for_job)

    def _finished(self, ending: Keep | Discard, options: JobOptions) -> "Job":
        if not options.get("wait", True):
            raise UsageError("collect, take and count wait for their result: write .run(wait=False)")
        return submit(self.flow, ending, options)

    def _fetched(self, ending: Keep, options: JobOptions) -> list[tuple[Any, Any]]:
        job = self._finished(ending, options)
        try:
            return job.collect()
        finally:
            job.delete()


def kept_dataset(job_id: str) -> Dataset:
    return Dataset(Flow.of(ReadKept(job_id)))


def _flow_of(step: str, other: Any) -> Flow:
    if not isinstance(other, Dataset):
        raise UsageError(
            f"{step} takes a Dataset, not a {type(other).__name__}: "
            "make one with aiomr.from_pairs(...), or with job.dataset()"
        )
    return other.flow


def _aggregate_name(fn: Any) -> str | None:
    if type(fn) is Top:  # finished tasks have kept only n values, so `resume` must have the same n
        return f"Top({fn.n})"
    return type(fn).__qualname__ if isinstance(fn, Aggregate) else None


def _check_reducers(fn: Any, combine: Any, sort_values: Any) -> None:
    if inspect.isclass(fn) and issubclass(fn, Aggregate):
        raise UsageError(f".reduce takes an instance: write {fn.__name__}(), with the brackets")
    if isinstance(fn, Aggregate) or isinstance(combine, Aggregate):
        if combine is not None or sort_values:
            raise UsageError(
                "an Aggregate combines by itself, so it goes with neither combine nor sort_values: "
                "write .reduce(Sum()) alone, or use plain functions"
            )
        return
    checks.reducer(".reduce", fn)
    if combine is not None:
        checks.reducer("combine", combine)
        if sort_values:
            raise UsageError("combine cannot go with sort_values, which needs every value: leave one out")
