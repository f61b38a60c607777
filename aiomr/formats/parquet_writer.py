"""Parquet output, with one schema for all parts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from aiomr.formats.arrays import array_as, in_column, natural_type
from aiomr.formats.arrow_types import check_width, common_type
from aiomr.formats.cells import Unfit, naming_the_record
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.rows import check_known, columns_of, default_names
from aiomr.protocol.errors import UsageError
from aiomr.records.blocks import Block
from aiomr.records.columns import Repeated

_GROUP_BYTES = 32 << 20
_ADVICE = ". Convert it, spread a tuple with key= or value=, or pass schema="

Types = dict[str, Any]


@dataclass(kw_only=True)
class ParquetWriter(FileWriter):
    columns: tuple[str, ...] | None = None
    schema: Any = None
    codec: str = "snappy"

    def survey(self, setup: bytes, block: Block, seen: Types | None) -> Types | None:
        self.set_up(setup)
        return naming_the_record(partial(self._types, seen or {}), block, "Parquet") if len(block) else seen

    def _types(self, seen: Types, block: Block) -> Types:
        types = dict(seen)
        for name, column in columns_of(block, self.layout).items():
            with in_column(name, _ADVICE):
                types[name] = common_type(types.get(name, pa.null()), natural_type(column, tuples=False))
        check_width(len(types))
        return types

    def agree(self, setup: bytes, surveys: list[Types | None]) -> Any:
        self.set_up(setup)
        types: Types = dict.fromkeys(self.columns or (), pa.null())
        for survey in filter(None, surveys):
            for name, kind in survey.items():
                with suppress(Unfit):  # a task that writes it will name the record
                    types[name] = common_type(types.get(name, pa.null()), kind)
        names = self.columns or list(types) or default_names(self.layout)
        return pa.schema([(name, _writable(name, types.get(name, pa.null()))) for name in names])

    def _schema(self, agreed: Any) -> Any:
        if self.schema is not None:
            return self.schema
        names = self.columns or default_names(self.layout)
        return pa.schema([(name, pa.null()) for name in names]) if agreed is None else agreed

    def _batch(self, schema: Any, block: Block) -> Any:
        columns = columns_of(block, self.layout)
        check_known(columns, schema.names, "columns" if self.schema is None else "schema")
        arrays = []
        for field in schema:
            column = columns.get(field.name, Repeated(None, len(block)))
            with in_column(field.name, _ADVICE if self.schema is None else ""):
                if self.schema is None:
                    common_type(field.type, natural_type(column, tuples=False))
                arrays.append(array_as(column, field.type))
                if arrays[-1].null_count and not field.nullable:
                    raise Unfit("it is None, which the schema does not allow")
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        convert = partial(self._batch, self._schema(agreed))
        self._write_file(out, (naming_the_record(convert, block, "Parquet") for block in blocks), agreed)

    def assemble(self, agreed: Any, out: Any, parts: Iterable[BinaryIO]) -> None:
        batches = (batch for part in parts for batch in _batches_in(part))
        schema = self._schema(agreed)
        self._write_file(out, (batch.cast(schema) for batch in batches), agreed)

    def _write_file(self, out: Any, batches: Iterable[Any], agreed: Any) -> None:
        schema = self._schema(agreed)
        try:
            with pq.ParquetWriter(out, schema, compression=self.codec, write_page_checksum=True) as writer:
                for group in _row_groups(batches):
                    writer.write_table(pa.Table.from_batches(group, schema))
        except pa.ArrowNotImplementedError as error:
            raise UsageError(f"Parquet cannot hold these rows: {error}") from None


def _batches_in(part: BinaryIO) -> Iterator[Any]:
    parquet = pq.ParquetFile(part)
    for group in range(parquet.num_row_groups):
        yield from parquet.read_row_group(group, use_threads=False).to_batches()


def _row_groups(batches: Iterable[Any]) -> Iterator[list[Any]]:
    group, size_bytes = [], 0
    for batch in batches:
        group.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= _GROUP_BYTES:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group


def _writable(name: str, kind: Any) -> Any:
    if "struct<>" in str(kind):
        raise UsageError(f"Parquet cannot hold column {name!r}, where a dict is always empty; pass schema=")
    return kind
