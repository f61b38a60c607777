"""The steps of a dataset, as plain descriptions. The runner carries them out."""

from typing import Literal

from msgspec import Struct

from aiomr.plan.packed import Packed

# Steps that work within a task.


class Map(Struct, frozen=True):
    function: Packed


class AsyncMap(Struct, frozen=True):
    function: Packed
    concurrency: int
    rate_per_s: float | None
    id: str  # one rate for the step, however many branches of a union it is fused into


class MapBatches(Struct, frozen=True):
    function: Packed
    batch_size: int | None
    format: Literal["arrow", "pairs"]


class MapTask(Struct, frozen=True):
    """`function` takes an iterator of all of a task's blocks, and returns an iterator of blocks."""

    function: Packed


Step = Map | AsyncMap | MapBatches | MapTask

# Steps that need a shuffle.


class Reduce(Struct, frozen=True):
    function: Packed  # a function or an Aggregate
    partitions: int | None = None
    combine: Packed | None = None
    partition_by: Packed | None = None
    sort_values: Packed | bool = False
    aggregate: str | None = None  # the name of its class
    built_in: bool = False  # an aggregate that runs none of the user's code


class Sort(Struct, frozen=True):
    reverse: bool
    partitions: int | None = None


class Join(Struct, frozen=True):
    how: Literal["inner", "left", "right", "outer"]
    partitions: int | None = None


class Arrange(Struct, frozen=True):
    """Hash records into partitions and sort each by key, without grouping them."""

    partitions: int | None = None
    partition_by: Packed | None = None  # takes a block, and returns each row's partition


Shuffle = Reduce | Sort | Join | Arrange
