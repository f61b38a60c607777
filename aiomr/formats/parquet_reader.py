"""Parquet input: a record is a row, as a dict."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from aiomr.formats.arrow_column import ArrowColumn
from aiomr.formats.content import PIECE_BYTES, is_plain
from aiomr.formats.contracts import Batch
from aiomr.formats.file_reader import FileReader, row_place, scaled_sizes
from aiomr.formats.splits import Cut, Span
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Objects, Repeated

_READ_BYTES = 1 << 20  # of one column at a time, so that a row group need not fit in memory
_CELL_BYTES = 8


@dataclass(kw_only=True)
class ParquetReader(FileReader):
    """Its spans are ranges of rows."""

    columns: tuple[str, ...] | None = None

    @contextmanager
    def _parquet(self, file: File, stored: bytes | None = None) -> Iterator[Any]:
        if not is_plain(file):
            raise UsageError(f"{file.path} is Parquet inside a compressed file; decompress it first")
        with self.open(file, stored) as stream:
            try:
                yield pq.ParquetFile(
                    stream, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                if getattr(error, "errno", None) or isinstance(error, MemoryError):
                    raise
                raise UsageError(f"{file.path} is damaged, or not Parquet: {error}") from None

    def _names(self, parquet: Any, file: File) -> tuple[str, ...]:
        present = parquet.schema_arrow.names
        names = self.columns or tuple(present)
        for name in names:
            if name not in present:
                raise UsageError(f"{file.path} has no column {name!r}; it has {', '.join(present)}")
            if present.count(name) > 1:
                raise UsageError(f"{file.path} has two columns named {name!r}; pick others with columns=")
        return names

    def _decoded_bytes(self, parquet: Any, file: File) -> int:
        metadata, wanted = parquet.metadata, len(self._names(parquet, file))
        stored = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        return int(
            max(
                stored * wanted // max(len(parquet.schema_arrow), 1), metadata.num_rows * wanted * _CELL_BYTES
            )
        )

    def sizes(self, files: Sequence[File]) -> list[int]:
        def measure(file: File) -> int:
            with self._parquet(file) as parquet:
                return self._decoded_bytes(parquet, file)

        return scaled_sizes(files, files, measure)

    def cuts(self, file: File, size_bytes: int, wanted: range, slots: int) -> Sequence[Cut]:
        """At the edges of row groups, unless those are too few to give each slot work."""
        with self._parquet(file) as parquet:
            edges = _group_edges(parquet)
        total = edges[-1]
        slack = total * wanted.step // size_bytes // 4
        rows = set()
        for offset in wanted:
            row = total * offset // size_bytes
            index = bisect_left(edges, row)
            nearest = min(edges[max(index - 1, 0) : index + 1], key=lambda edge: abs(edge - row))
            rows.add(nearest if abs(nearest - row) <= slack else row)
        return [(size_bytes * row // total, row) for row in sorted(rows - {0, total})]

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        path = span.file.path
        with self._parquet(span.file, stored) as parquet:
            names, edges = self._names(parquet, span.file), _group_edges(parquet)
            row_bytes = max(self._decoded_bytes(parquet, span.file) // max(edges[-1], 1), 1)
            batch_rows = max(PIECE_BYTES * (4 if self.wants_columns else 1) // row_bytes, 1)
            for group, row in enumerate(edges[:-1]):
                if row >= span.stop or edges[group + 1] <= max(span.start, row):
                    continue
                for batch in parquet.iter_batches(batch_rows, [group], list(names), use_threads=False):
                    low, high = max(span.start - row, 0), min(span.stop - row, batch.num_rows)
                    if low < high:
                        block = Block(
                            Repeated(path, high - low), _values(batch.slice(low, high - low), names)
                        )
                        yield Batch(block, len(block) * row_bytes, 0.0, partial(row_place, path, row + low))
                    if (row := row + batch.num_rows) >= span.stop:
                        break


def _group_edges(parquet: Any) -> list[int]:
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    return [0, *accumulate(group.num_rows for group in groups)]


def _values(batch: Any, names: tuple[str, ...]) -> Column:
    if not names:
        return Objects([{} for _ in range(batch.num_rows)])
    batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8
    return Fields([ArrowColumn(batch.column(name)) for name in names], names)
