"""A user's own input and output."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from aiomr.formats.contracts import Batch, Listing, Portion, Reader, Writer
from aiomr.protocol.errors import UsageError

if TYPE_CHECKING:
    from aiomr.records.blocks import Block


class Source(ABC):
    """An input of your own, for `aiomr.read`. It is pickled, and its methods run on the workers."""

    @abstractmethod
    def splits(self) -> Iterable[Any]:
        """Describe the pieces of the input, in order. Each is picklable, and becomes one task."""

    @abstractmethod
    def read(self, split: Any) -> Iterable[tuple[Any, Any]]:
        """Yield a split's `(key, value)` pairs: the same ones each time that it is called."""

    def hosts(self, split: Any) -> Iterable[str]:
        """The names or hosts of the workers that are nearest to a split. They are preferred, not required."""
        return ()


class Sink(ABC):
    """An output of your own, for `Dataset.write`. It is pickled, and its methods run on the workers."""

    @abstractmethod
    def write(self, records: Iterator[tuple[Any, Any]]) -> Any:
        """Stage one attempt's records where no reader sees them, and return a picklable receipt.

        Several attempts may write the same records, even at once, and any may be killed.
        """

    @abstractmethod
    def commit(self, receipts: list[Any]) -> Iterable[str] | None:
        """Publish what the winning attempts staged, in order. It may be called again after a crash.

        A list of paths that it returns becomes `Job.files`.
        """

    def abort(self, receipts: list[Any]) -> None:  # noqa: B027
        """Remove what these attempts staged: those that lost, or all of a job that did not succeed."""


def _check_methods(given: Any, kind: str, methods: tuple[str, ...]) -> None:
    if isinstance(given, type):
        raise UsageError(f"pass an instance of {given.__name__}, not the class")
    for method in methods:
        if not callable(getattr(given, method, None)):
            raise UsageError(f"a {kind} needs the method {method}(), which {type(given).__name__} lacks")


_BATCH_BYTES = 256 << 10
_BATCH_ROWS = 4096
_GUESSED_SPLIT_BYTES = 8 << 20


class SourceReader(Reader):
    def __init__(self, source: Source) -> None:
        _check_methods(source, "Source", ("splits", "read"))
        self.source = source

    def list(self, slots: int) -> Listing:
        import xxhash

        portions = [Portion(split, 0, self._hosts(split)) for split in self.source.splits()]
        # Not a pickle, which differs in every run for a class of the script's own.
        described = f"{type(self.source).__qualname__} {[portion.split for portion in portions]!r}"
        stable = re.sub(r" at 0x[0-9a-f]+", "", described).encode(errors="replace")
        return Listing(portions, len(portions) * _GUESSED_SPLIT_BYTES, xxhash.xxh3_128_hexdigest(stable))

    def _hosts(self, split: Any) -> tuple[str, ...]:
        hosts = self.source.hosts(split) if hasattr(self.source, "hosts") else None
        return (hosts,) if isinstance(hosts, str) else tuple(map(str, hosts or ()))

    def read(self, split: Any) -> Iterator[Batch]:
        pairs, rows = iter(self.source.read(split)), 1
        while (batch := self._next_batch(pairs, rows)) is not None:
            yield batch
            # Small at first, since a source may be slow and `take` may want few.
            rows = min(2 * rows, _BATCH_ROWS)

    def _next_batch(self, pairs: Iterator[Any], rows: int) -> Batch | None:
        from aiomr.records.blocks import Block
        from aiomr.records.capture import capture
        from aiomr.records.pickling import held_bytes

        keys, values, size_bytes = [], [], 0
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UsageError(
                    f"{type(self.source).__name__}.read must yield (key, value), not {pair!r:.200}"
                )
            keys.append(capture(pair[0]))
            values.append(capture(pair[1]))
            size_bytes += held_bytes(pair[1])
            if size_bytes >= _BATCH_BYTES or len(keys) >= rows:
                break
        return Batch(Block.of(keys, values), size_bytes) if keys else None


class SinkWriter(Writer):
    def __init__(self, sink: Sink) -> None:
        _check_methods(sink, "Sink", ("write", "commit"))
        self.sink = sink

    def prepare(self, job_id: str, path_keys: bool) -> bytes:
        return b""

    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable["Block"]) -> Any:
        return self.sink.write(chain.from_iterable(block.pairs() for block in blocks))

    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        files = self.sink.commit(receipts)
        if discarded:
            self.abort(setup, discarded)
        return [str(file) for file in files] if isinstance(files, list | tuple) else []

    def abort(self, setup: bytes, receipts: list[Any]) -> None:
        if hasattr(self.sink, "abort"):
            self.sink.abort(receipts)
