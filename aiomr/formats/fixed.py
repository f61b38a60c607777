"""Binary records of one size: the key's bytes, then the value's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from aiomr.formats.cells import Unfit, encoded, flat, joined, naming_the_record
from aiomr.formats.content import PIECE_BYTES, is_plain
from aiomr.formats.contracts import Batch
from aiomr.formats.file_reader import FileReader, row_place
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.splits import Span
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Strings


@dataclass(kw_only=True)
class FixedReader(FileReader):
    record_bytes: int
    key_bytes: int

    def check(self, files: Sequence[File]) -> None:
        for file in filter(is_plain, files):
            self._check_whole(file, file.size_bytes)

    def _check_whole(self, file: File, size_bytes: int) -> None:
        if extra := size_bytes % self.record_bytes:
            raise UsageError(
                f"{file.path} ends with {extra} bytes of a record: it is cut short, "
                f"or record_bytes={self.record_bytes} is wrong"
            )

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        width = self.record_bytes
        row, stop = -(-span.start // width), -(-span.stop // width)
        with self.open(span.file, stored) as stream:
            stream.seek(row * width)
            while data := stream.read(min(stop - row, max(PIECE_BYTES // width, 1)) * width):
                self._check_whole(span.file, len(data))
                table = np.frombuffer(data, np.uint8).reshape(-1, width)
                block = Block(_column(table[:, : self.key_bytes]), _column(table[:, self.key_bytes :]))
                yield Batch(block, len(data), 0.0, partial(row_place, span.file.path, row))
                row += len(table)
            self._check_whole(span.file, stream.tell())


def _column(table: Any) -> Column:
    starts = np.arange(len(table) + 1, dtype=np.int64) * table.shape[1]
    return Strings(arrow.strings(arrow.BINARY, starts, np.ascontiguousarray(table).reshape(-1)))


@dataclass(kw_only=True)
class FixedWriter(FileWriter):
    """Sizes that the user has not given are those of the first record."""

    record_bytes: int | None = None
    key_bytes: int | None = None

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            out.write(naming_the_record(self._bytes, block.typed(), "a fixed-size record"))

    def _bytes(self, block: Block) -> memoryview:
        keys = _cells(block.keys, self.layout.key is not None)
        records = joined([keys, _cells(block.values, self.layout.value is not None)])
        self.key_bytes = _one_size(keys, self.key_bytes, "its key")
        self.record_bytes = _one_size(records, self.record_bytes, "it")
        if not self.record_bytes:
            raise Unfit("it has no bytes")
        return flat(records)

    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable[Block]) -> Any:
        part = super().write(setup, agreed, attempt_id, blocks)
        return part and (part, (self.record_bytes, self.key_bytes))

    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        written = [receipt for receipt in receipts if receipt]
        if len(sizes := sorted({sizes for _, sizes in written})) > 1:
            raise UsageError(
                f"cannot write fixed-size records: (record_bytes, key_bytes) is {sizes[0]} for some and "
                f"{sizes[1]} for others; pass those options to have the first odd one named"
            )
        return super().commit(setup, agreed, [part for part, _ in written], [])


def _cells(column: Column, wanted: bool) -> Any:
    if wanted and isinstance(column, Strings) and not column.is_text:
        return column.array
    items = column.to_list() if wanted else [None] * len(column)
    for kind in set(map(type, items)):
        if not issubclass(kind, bytes | bytearray | None):
            raise Unfit(f"its key and value must be bytes or None, not {kind.__name__}")
    return encoded([item or b"" for item in items])


def _one_size(cells: Any, wanted: int | None, what: str) -> int:
    sizes = np.diff(arrow.offsets(cells))
    wanted = int(sizes[0]) if wanted is None else wanted
    if len(odd := sizes[sizes != wanted]):
        raise Unfit(f"{what} has {odd[0]} bytes, not {wanted}")
    return wanted
