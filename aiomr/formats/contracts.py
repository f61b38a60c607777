"""What the engine needs of any input and any output.

A script builds readers and writers, and they are pickled to the workers, where all their methods run. So
building one checks its options but touches no data, and imports neither NumPy nor pyarrow.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from aiomr.records.blocks import Block


class Portion(Struct, frozen=True):
    """One split of an input."""

    split: Any  # picklable, and handed back to `Reader.read`
    size_bytes: int = 0
    hosts: tuple[str, ...] = ()


class Listing(Struct, frozen=True):
    portions: list[Portion]
    size_bytes: int  # of the whole input, about as it is uncompressed; never depends on how it was split
    fingerprint: str  # changes when the input or the way it is parsed does, but not with the splits
    notes: list[str] = []  # warnings for the user


class Place(Struct, frozen=True):
    """Where a record was read."""

    path: str | None = None
    line: int | None = None  # from 1, in the whole file; the row, for formats without lines


class Unreadable(Struct, frozen=True):
    """A record that could not be decoded or parsed. It fails the job unless it may be skipped."""

    row: int  # how many of the batch's good records come before it
    record: Any
    error: str  # names the cause, and the option that mends it
    place: Callable[[], Place]


@dataclass(slots=True)
class Batch:
    """Some consecutive records of a split: the same ones at every reading, about 256 KiB of input."""

    block: "Block"
    size_bytes: int = 0  # of input that it stands for
    progress: float = 0.0  # the share of the split that has been read, with this batch
    # Finds a row of the block. Called only for bad records, maybe thousands of them, so it may count
    # lines back to the start of the file, but only once.
    place: Callable[[int], Place] = lambda row: Place()
    unreadable: Sequence[Unreadable] = ()


class Reader(ABC):
    """Raises `UsageError`, naming the file, for a fault that is not one record's and would recur."""

    # Whether its keys only say where a record came from, so that writers of rows leave them out.
    path_keys = False

    @abstractmethod
    def list(self, slots: int) -> Listing:
        """Cut the input so that `slots` slots have work. Runs once, in the planning task."""

    @abstractmethod
    def read(self, split: Any) -> Iterator[Batch]:
        """No two of the records share a mutable object."""

    def columnar(self) -> "Reader":
        """A reader of the same splits and records that prefers typed columns to Python objects."""
        return self


class Writer(ABC):
    """Raises `UsageError`, naming the record, for one that the format cannot hold."""

    # Whether all parts must agree on something (a schema) that only the records can tell.
    needs_survey = False

    @abstractmethod
    def prepare(self, job_id: str, path_keys: bool) -> bytes:
        """Refuse an output that cannot be written. Runs in the planning task, maybe twice, leaving nothing.

        `path_keys` says that the records' keys come straight from a reader with `Reader.path_keys`.
        Returns the `setup` that the other methods get.
        """

    def survey(self, setup: bytes, block: "Block", seen: Any) -> Any:
        """Add a block to what one task has `seen` (None at first; picklable), if `needs_survey`."""
        raise NotImplementedError

    def agree(self, setup: bytes, surveys: list[Any]) -> Any:
        """What every part needs to know, from each task's last `survey` in order (None: no records)."""
        raise NotImplementedError

    @abstractmethod
    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable["Block"]) -> Any:
        """Stage one attempt's records, in bounded memory, and return a picklable receipt.

        Twins of an attempt may run at once, or be killed at any point. Where parts cannot be renamed, their
        names start with `attempt_id`, so ids that sort as the tasks do give files that sort in order.
        """

    @abstractmethod
    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        """Publish the winners' parts in order (maybe none), remove all else, and return the files.

        Safe to repeat after being killed at any point, and after finishing.
        """

    @abstractmethod
    def abort(self, setup: bytes, receipts: list[Any]) -> None:
        """Remove all that the job staged, also for attempts that left no receipt."""
