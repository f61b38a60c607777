"""The steps of a dataset, as plain descriptions. The runner carries them out."""

from dataclasses import dataclass
from typing import Literal

from aiomr.plan.packed import Packed

# Steps that work within a task.


@dataclass(frozen=True, slots=True)
class Map:
    function: Packed


@dataclass(frozen=True, slots=True)
class AsyncMap:
    function: Packed
    concurrency: int
    rate_per_s: float | None
    id: str  # one rate for the step, however many branches of a union it is fused into


@dataclass(frozen=True, slots=True)
class MapBatches:
    function: Packed
    batch_size: int | None
    format: Literal["arrow", "pairs"]


@dataclass(frozen=True, slots=True)
class MapTask:
    """`function` takes an iterator of all of a task's blocks, and returns an iterator of blocks."""

    function: Packed


Step = Map | AsyncMap | MapBatches | MapTask

# Steps that need a shuffle.


@dataclass(frozen=True, slots=True)
class Reduce:
    function: Packed  # a function or an Aggregate
    partitions: int | None = None
    combine: Packed | None = None
    partition_by: Packed | None = None
    sort_values: Packed | bool = False
    aggregate: str | None = None  # the name of its class
    built_in: bool = False  # an aggregate that runs none of the user's code


@dataclass(frozen=True, slots=True)
class Sort:
    reverse: bool
    partitions: int | None = None


@dataclass(frozen=True, slots=True)
class Join:
    how: Literal["inner", "left", "right", "outer"]
    partitions: int | None = None


@dataclass(frozen=True, slots=True)
class Arrange:
    """Hash records into partitions and sort each by key, without grouping them."""

    partitions: int | None = None
    partition_by: Packed | None = None  # takes a block, and returns each row's partition


Shuffle = Reduce | Sort | Join | Arrange
