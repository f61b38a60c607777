"""Blocks that wait on disk, and one key's values that stream from there."""

import bisect
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Self, overload

from aiomr.protocol.attempts import Fault
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import read_frame
from aiomr.records.blocks import Block
from aiomr.records.codec import pack_block, unpack_block
from aiomr.records.columns import Column, Indices, Repeated, concat
from aiomr.runner.faults import TaskFailure
from aiomr.runner.state import Attempt

ROW_OVERHEAD_BYTES = 24  # for the index arrays that grouping or sorting a row takes


def cost_bytes(block: Block) -> int:
    return block.size_bytes() + ROW_OVERHEAD_BYTES * len(block)


def slices(block: Block, size_bytes: int) -> Iterator[Block]:
    """Consecutive parts of about that size at most, or of one row."""
    cost = cost_bytes(block)
    if cost <= size_bytes * 1.5 or len(block) < 2:
        yield block
        return
    rows = max(1, min(len(block) * size_bytes // cost, len(block) // 2))
    for start in range(0, len(block), rows):
        yield from slices(block.slice(start, min(start + rows, len(block))), size_bytes)  # rows may differ


class Scratch:
    """One file with no name, however many runs it holds."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=attempt.work.scratch_dir)  # noqa: SIM115
        self._end = 0

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.raw.close()  # type: ignore[attr-defined]

    def put(self, block: Block) -> Callable[[], Block]:
        """Store a block, and return what loads it."""
        offset = self._file.seek(self._end)
        self._file.writelines(pack_block(block))
        self._file.flush()
        self._end = self._file.tell()
        self._attempt.tally.spilled_bytes += self._end - offset
        return lambda: self._get(offset)

    def _get(self, offset: int) -> Block:
        try:
            self._file.seek(offset)
            return unpack_block(read_frame(self._file.read, self._end - offset)[0])
        except (OSError, DamagedData) as error:  # it may pass through a reducer, whose key is not to blame
            raise TaskFailure(Fault("a worker could not read back what it had spilled", str(error))) from None


class Streamed(Column):
    """The values of one key, of which only a chunk at a time becomes Python objects."""

    def __init__(self) -> None:
        self._loaders: list[Callable[[], Column]] = []
        self.starts = [0]

    def spill(self, scratch: Scratch, values: Column, chunk_bytes: int) -> None:
        for part in slices(Block(Repeated(None, len(values)), values), chunk_bytes):
            self._loaders.append(_values_of(scratch.put(part)))
            self.starts.append(self.starts[-1] + len(part))

    def chunk(self, index: int) -> Column:
        return self._loaders[index]()

    def chunks(self) -> Iterator[Column]:
        return (load() for load in self._loaders)

    def __len__(self) -> int:
        return self.starts[-1]

    def to_list(self) -> list[Any]:
        return list(Values(self))

    def take(self, indices: Indices) -> Column:
        return concat(list(self.chunks())).take(indices)

    def slice(self, start: int, stop: int) -> Column:
        return self if stop - start == len(self) else concat(list(self.chunks())).slice(start, stop)

    def size_bytes(self) -> int:
        return 0

    def layout(self) -> object:
        return self

    def join(self, columns: Sequence[Self]) -> Column:
        return concat([chunk for column in columns for chunk in column.chunks()])


def _values_of(load: Callable[[], Block]) -> Callable[[], Column]:
    return lambda: load().values


class Values(Sequence[Any]):
    """What a reducer gets in place of a tuple when a key has too many values to hold."""

    def __init__(self, column: Streamed) -> None:
        self.column = column
        self._held: tuple[int, list[Any]] = (-1, [])

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(chunk.to_list() for chunk in self.column.chunks())

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Any, ...]: ...
    def __getitem__(self, index: int | slice) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            return tuple(map(self.__getitem__, rows))
        chunk = bisect.bisect_right(self.column.starts, rows) - 1
        if chunk != self._held[0]:
            self._held = chunk, self.column.chunk(chunk).to_list()
        return self._held[1][rows - self.column.starts[chunk]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | Values) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} values>"
