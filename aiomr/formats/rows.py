"""Records as rows of named columns: for CSV, JSON Lines, Parquet and `map_batches`.

The key is in column `key`, unless it is None. A dict value's fields are columns, and any other value is in
column `value`.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from aiomr.formats.arrays import in_column, natural_array
from aiomr.formats.arrow_column import ArrowColumn
from aiomr.formats.arrow_types import field_names
from aiomr.formats.cells import Unfit, naming_the_record
from aiomr.formats.layout import AUTO, DEFAULT_LAYOUT, Layout, Naming
from aiomr.protocol.errors import UsageError
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Objects, Repeated

Columns = dict[str, Column]


def to_batch(block: Block, path_keys: bool) -> Any:
    """A `pyarrow.RecordBatch`. A tuple becomes a struct with the fields _1, _2 and so on."""

    def convert(part: Block) -> Any:
        arrays = {}
        for name, column in columns_of(part, DEFAULT_LAYOUT.for_keys(path_keys)).items():
            with in_column(name):
                arrays[name] = natural_array(column, tuples=True)
        if len(part) and not arrays:
            raise Unfit("it has no key and no field")
        return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))

    return naming_the_record(convert, block, 'a row of a batch (format="pairs" takes any record)', "pass")


def from_batch(batch: Any) -> Block:
    """The records of a `pyarrow.RecordBatch` or `Table`."""
    if not isinstance(batch, pa.RecordBatch | pa.Table):
        raise UsageError(f"map_batches needs a pyarrow.RecordBatch or Table back, not {type(batch).__name__}")
    names, rows = batch.schema.names, batch.num_rows
    if len(set(names)) < len(names):
        raise UsageError(f"the batch has two columns of one name: {names}")
    columns: Columns = {name: _column(array) for name, array in zip(names, batch.columns, strict=True)}
    keys = columns.pop("key", Repeated(None, rows))
    if list(columns) in ([], ["value"]):
        return Block(keys, columns.get("value", Repeated(None, rows)))
    return Block(keys, Fields(list(columns.values()), tuple(columns)))


def _column(array: Any) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return ArrowColumn(array, tuples=True)


def columns_of(block: Block, layout: Layout) -> Columns:
    """A field that only some rows have is None in the others."""
    if (columns := even_columns(block, layout)) is not None:
        return columns
    rows = dicts_of(block, layout)
    return {name: Objects([row.get(name) for row in rows]).typed() for name in field_names(rows)}


def even_columns(block: Block, layout: Layout) -> Columns | None:
    """The columns, if it is plain that every row has them all."""
    keys = _key_columns(_typed(block.keys), layout.key) if layout.key is not None else {}
    values = _value_columns(_typed(block.values), layout.value) if layout.value is not None else {}
    if keys is None or values is None:
        return None
    if len(block):
        _check_apart(keys, values)
    return keys | values


def dicts_of(block: Block, layout: Layout) -> list[dict[Any, Any]]:
    rows = []
    for key, value in block.pairs():
        left = _fields(key, ("key" if key is not None else None) if layout.key is AUTO else layout.key)
        if layout.value is AUTO and isinstance(value, dict):
            right = value
        else:
            right = _fields(value, "value" if layout.value is AUTO else layout.value)
        rows.append(row := {**left, **right})
        if len(row) < len(left) + len(right):
            _check_apart(left, right)
    return rows


def default_names(layout: Layout) -> list[str]:
    """The columns of an output with no records to tell them."""
    names: list[str] = []
    for naming, default in ((layout.key, "key"), (layout.value, "value")):
        names += (
            naming if isinstance(naming, tuple) else [default if naming is AUTO else naming] if naming else []
        )
    return list(dict.fromkeys(names))


def check_known(columns: Columns, names: Sequence[str], option: str) -> None:
    if unknown := columns.keys() - set(names):
        raise Unfit(f"it has a column {min(unknown)!r} that {option}= lacks; add that, or leave it out")


def spread(column: Column, names: tuple[str, ...]) -> list[Column]:
    """The fields of a column of tuples."""
    if isinstance(column, Fields) and column.names is None and len(column.fields) == len(names):
        return column.fields
    items = [_checked_tuple(item, names) for item in column.to_list()]
    return [Objects([item[index] for item in items]).typed() for index in range(len(names))]


def _checked_tuple(item: Any, names: tuple[str, ...]) -> Any:
    if not isinstance(item, tuple | list) or len(item) != len(names):
        raise Unfit(f"the names {names!r} need a tuple of {len(names)}")
    return item


def _fields(item: Any, naming: Naming) -> dict[Any, Any]:
    if isinstance(naming, tuple):
        return dict(zip(naming, _checked_tuple(item, naming), strict=True))
    return {} if naming is None else {naming: item}


def _typed(column: Column) -> Column:
    """Typed where it can be, but an Arrow array keeps its own type."""
    if isinstance(column, Fields):
        return Fields([_typed(field) for field in column.fields], column.names)
    return column if isinstance(column, ArrowColumn) else column.typed()


def _named(column: Column, naming: str | tuple[str, ...]) -> Columns:
    return (
        {naming: column}
        if isinstance(naming, str)
        else dict(zip(naming, spread(column, naming), strict=True))
    )


def _key_columns(keys: Column, naming: Naming) -> Columns | None:
    if isinstance(naming, str | tuple):
        return _named(keys, naming)
    if isinstance(keys, Repeated) and keys.value is None:
        return {}
    if isinstance(keys, ArrowColumn) and keys.array.null_count:
        return None
    if isinstance(keys, Objects) and type(None) in map(type, keys.items):
        return None
    return {"key": keys}


def _value_columns(values: Column, naming: Naming) -> Columns | None:
    if isinstance(naming, str | tuple):
        return _named(values, naming)
    if isinstance(values, ArrowColumn) and pa.types.is_struct(values.array.type):
        values = values.typed()
    if isinstance(values, Fields) and values.names:
        return dict(zip(values.names, values.fields, strict=True))
    if isinstance(values, Objects) and any(issubclass(kind, dict) for kind in set(map(type, values.items))):
        return None
    return {"value": values}


def _check_apart(keys: dict[Any, Any], values: dict[Any, Any]) -> None:
    for name in keys:
        if name in values:
            raise Unfit(
                f"its key and its value both have a column {name!r}; rename one with key=, or pass key=None"
            )
