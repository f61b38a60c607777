"""What all readers of files share: listing, cutting, and packing small files into batches."""

import builtins
import io
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any, BinaryIO

import xxhash

from aiomr.formats.content import PIECE_BYTES, Transcoding, content_of, estimate_bytes, is_plain, open_content
from aiomr.formats.contracts import Batch, Listing, Place, Reader
from aiomr.formats.paths import is_s3
from aiomr.formats.splits import END, Cut, Span, cut, spans_of
from aiomr.formats.storage import File, find_all, storage_of
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Objects, concat

# Each split of a compressed file decompresses all that comes before it, so more would gain little.
_MAX_SPLITS_OF_A_STREAM = 8
_SMALL_STREAM_BYTES = 16 << 20
_SAMPLED_FILES = 8


@dataclass(kw_only=True)
class FileReader(Reader):
    paths: Sequence[str]
    split_bytes: int | None = None
    wants_columns: bool = False

    @property
    def transcoding(self) -> Transcoding:
        return None

    @abstractmethod
    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        """`stored` is the whole file, if it is small and has been fetched. Batches need no `progress`."""

    def open(self, file: File, stored: bytes | None = None) -> AbstractContextManager[BinaryIO]:
        if stored is None:
            return open_content(file, self.transcoding)
        return nullcontext(content_of(io.BytesIO(stored), file, self.transcoding))

    def list(self, slots: int) -> Listing:
        files = find_all(self.paths)
        self.check(files)
        sizes = self.sizes(files)
        portions = cut(files, sizes, slots, self.split_bytes, partial(self.cuts, slots=slots))
        return Listing(portions, sum(sizes), self._fingerprint(files))

    def check(self, files: Sequence[File]) -> None:
        """Refuse before any work what is cheap to see."""

    def sizes(self, files: Sequence[File]) -> builtins.list[int]:
        """About how large each file's content is."""
        transcoding = self.transcoding
        streams = [file for file in files if not is_plain(file, transcoding)]
        return scaled_sizes(files, streams, lambda file: estimate_bytes(file, transcoding))

    def cuts(self, file: File, size_bytes: int, wanted: range, slots: int) -> Sequence[Cut]:
        return [(offset, offset) for offset in self.cuts_in(file, size_bytes, wanted, slots)]

    def cuts_in(self, file: File, size_bytes: int, wanted: range, slots: int) -> Sequence[int]:
        if is_plain(file, self.transcoding):
            return wanted
        # A stream is cut only as far as it takes to keep the slots busy.
        most = min(slots, _MAX_SPLITS_OF_A_STREAM)
        if len(wanted) < most and size_bytes <= _SMALL_STREAM_BYTES:
            return wanted
        count = min(most, (size_bytes // wanted.step + 1) // 2)
        return [size_bytes * index // count for index in range(1, count)]

    def _fingerprint(self, files: Sequence[File]) -> str:
        ignored = ("paths", "split_bytes", "wants_columns")
        options = [self.describe(each.name) for each in fields(self) if each.name not in ignored]
        described = repr((type(self).__name__, options, [tuple(file) for file in files]))
        return xxhash.xxh3_128_hexdigest(described.encode())

    def describe(self, option: str) -> object:
        """An option's value, with a `repr` that is the same in every process."""
        return getattr(self, option)

    def read(self, split: Any) -> Iterator[Batch]:
        spans = spans_of(split)
        total_bytes, done_bytes = max(sum(span.size_bytes for span in spans), 1), 0
        for batch in self._batches(spans):
            done_bytes += batch.size_bytes
            batch.progress = min(done_bytes / total_bytes, 1.0)
            yield batch

    def _batches(self, spans: Sequence[Span]) -> Iterator[Batch]:
        for (small, _), group in groupby(spans, lambda span: (_is_small(span), is_s3(span.file.path))):
            run = [*group]
            if small:
                files = [span.file for span in run]
                yield from self.read_small(zip(run, storage_of(files[0].path).read_each(files), strict=True))
            else:
                for span in run:
                    yield from self.read_span(span, None)

    def read_small(self, spans: Iterator[tuple[Span, bytes]]) -> Iterator[Batch]:
        """Whole small files, many to a batch."""
        waiting: builtins.list[Batch] = []
        size_bytes = 0
        for span, stored in spans:
            for batch in self.read_span(span, stored):
                waiting.append(batch)
                size_bytes += batch.size_bytes + 64
                if size_bytes >= PIECE_BYTES:
                    yield _joined(waiting)
                    waiting, size_bytes = [], 0
        if waiting:
            yield _joined(waiting)


def scaled_sizes(files: Sequence[File], packed: Sequence[File], measure: Callable[[File], int]) -> list[int]:
    """The sizes of `files`, where those that are `packed` grow as the largest few of them do."""
    if not packed:
        return [file.size_bytes for file in files]
    known = {
        file: measure(file) for file in sorted(packed, key=lambda file: -file.size_bytes)[:_SAMPLED_FILES]
    }
    ratio = sum(known.values()) / max(sum(file.size_bytes for file in known), 1)
    guessed = {file: int(file.size_bytes * ratio) for file in packed} | known
    return [guessed.get(file, file.size_bytes) for file in files]


def row_place(path: str, rows_before: int, row: int) -> Place:
    return Place(path, rows_before + row + 1)


def _is_small(span: Span) -> bool:
    return span.file.size_bytes <= PIECE_BYTES and span.start == 0 and span.stop == END


def _joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = [0, *accumulate(len(batch.block) for batch in batches)]

    def place(row: int) -> Place:
        index = bisect_right(starts, row) - 1
        return batches[index].place(row - starts[index])

    unreadable = [
        replace(bad, row=bad.row + start)
        for batch, start in zip(batches, starts, strict=False)
        for bad in batch.unreadable
    ]
    keys = _end_to_end([batch.block.keys for batch in batches])
    values = _end_to_end([batch.block.values for batch in batches])
    return Batch(Block(keys, values), sum(batch.size_bytes for batch in batches), 0.0, place, unreadable)


def _end_to_end(columns: Sequence[Column]) -> Column:
    """Like `concat`, but never makes a typed column of each of many short ones."""
    if len({column.layout() for column in columns}) == 1:
        return concat(columns)
    return Objects([item for column in columns for item in column.to_list()])
