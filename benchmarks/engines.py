"""The engines: how each is started and set up. Each imports its library only when it starts."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import psutil

import aiomr

CORES = len(os.sched_getaffinity(0))
PEER_MEMORY_MB = psutil.virtual_memory().total // 3 // 2**20

PEER_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "localhost",
}


@contextmanager
def spark() -> Iterator[Any]:
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.memory": f"{PEER_MEMORY_MB}m",
        "spark.driver.maxResultSize": "0",
        "spark.python.worker.memory": f"{PEER_MEMORY_MB // CORES}m",
        "spark.sql.shuffle.partitions": CORES,
        "spark.hadoop.fs.local.block.size": 2**27,
        "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": 2,
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate() as session:
        yield session


@contextmanager
def dask() -> Iterator[None]:
    import dask

    # A pool that stays warm. The default chunksize, 6, would give a small graph to one process.
    with (
        ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool,
        dask.config.set(scheduler="processes", pool=pool, chunksize=1),
    ):
        yield


@contextmanager
def ray() -> Iterator[None]:
    import ray

    with ray.init(
        address="local",
        num_cpus=CORES,
        object_store_memory=PEER_MEMORY_MB * 2**20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
    ):
        yield


def duckdb() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})


@dataclass(frozen=True)
class Engine:
    label: str
    start: Callable[[], AbstractContextManager[Any]] = nullcontext
    package: str | None = None  # a peer's: it runs with no network, and only if this is installed
    rival: bool = True  # whether aiomr loses if this is faster


ENGINES = {
    "aiomr": Engine("aiomr", lambda: aiomr.local(slots=CORES), rival=False),
    "aiomr-http": Engine("aiomr, worker per core", lambda: aiomr.local(workers=CORES, slots=1), rival=False),
    "spark": Engine("PySpark", spark, "pyspark"),
    "dask": Engine("Dask", dask, "dask"),
    "ray": Engine("Ray Data", ray, "ray"),
    "daft": Engine("Daft", package="daft"),
    "duckdb": Engine("DuckDB", duckdb, "duckdb"),
    "mrjob": Engine("mrjob", package="mrjob"),
    "loop": Engine("plain loop"),
    "floor": Engine("floor", rival=False),
}


def engine(name: str) -> Engine:
    """A suite may name an engine of its own, which needs no set-up."""
    return ENGINES.get(name) or Engine(name)
