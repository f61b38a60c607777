"""MapReduce for Python: every core with no set-up, and the same script on a cluster."""

import importlib

TYPE_CHECKING = False  # importing typing would slow down every process of a cluster
if TYPE_CHECKING:
    from aiomr.api.cluster import Cluster, connect, inline, local, on_ray, on_slurm
    from aiomr.api.dataset import Dataset
    from aiomr.api.job import Job
    from aiomr.api.sources import (
        from_items,
        from_pairs,
        read,
        read_csv,
        read_files,
        read_fixed,
        read_jsonl,
        read_parquet,
        read_records,
        read_text,
    )
    from aiomr.formats.custom import Sink, Source
    from aiomr.plan.aggregates import Aggregate, Count, Distinct, Max, Mean, Min, Sum, Top
    from aiomr.plan.context import increment, once, task
    from aiomr.protocol.errors import ClusterError, Error, JobFailed, UsageError

__version__ = "0.1.0"

__all__ = [
    "Aggregate", "Cluster", "ClusterError", "Count", "Dataset", "Distinct", "Error", "Job", "JobFailed",
    "Max", "Mean", "Min", "Sink", "Source", "Sum", "Top", "UsageError", "connect", "from_items", "from_pairs",
    "increment", "inline", "local", "on_ray", "on_slurm", "once", "read", "read_csv", "read_files",
    "read_fixed", "read_jsonl", "read_parquet", "read_records", "read_text", "task",
]  # fmt: skip

# Each name is imported when it is first used, so that each process loads only its own part of the package.
_HOMES = {
    "api.cluster": "Cluster connect inline local on_ray on_slurm",
    "api.dataset": "Dataset",
    "api.job": "Job",
    "api.sources": "from_items from_pairs read read_csv read_files read_fixed read_jsonl read_parquet "
    "read_records read_text",
    "formats.custom": "Sink Source",
    "plan.aggregates": "Aggregate Count Distinct Max Mean Min Sum Top",
    "plan.context": "increment once task",
    "protocol.errors": "ClusterError Error JobFailed UsageError",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"aiomr.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'aiomr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
