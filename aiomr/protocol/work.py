"""What a runner is handed for one attempt, and what it may ask of its surroundings."""

from typing import Protocol

from msgspec import Struct

from aiomr.protocol.attempts import Assignment
from aiomr.protocol.sync import Permits, WantPermits

NO_POSITION = -1


class Piece(Struct, frozen=True, array_like=True):
    """Whole frames of one attempt's output, in a local file: the original, or a fetched copy."""

    input: int  # which of `Assignment.inputs`
    task: int
    attempt: str
    worker: str
    path: str
    spans: list[tuple[int, int]]  # (offset, length), in order


class Work(Struct, frozen=True, tag=True):
    assignment: Assignment
    pieces: list[Piece]  # in any order; none for an output with nothing in the range
    job_dir: str  # holds the job's blobs by name; runners keep the job's unpacked files there too
    output_path: str  # where an output file goes. Whoever sent this removes it unless the attempt is `Done`
    scratch_dir: str  # exists; what is put there has no name, and goes with the process
    budget_bytes: int  # for the records that this attempt holds in memory
    worker: str  # its name


class Link(Protocol):
    """The runner's side of its connection to a worker."""

    # Two int64s that outlive the process. [0] is the position of the record that user code is working on,
    # or NO_POSITION. [1] changes whenever a new call starts at an unchanged position.
    position: memoryview

    def permits(self, want: WantPermits) -> Permits:
        """Ask the coordinator, and block until it answers. May be called from any thread."""
