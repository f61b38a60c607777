"""Records as rows of named columns."""

from aiomr.formats.cells import Unfit
from aiomr.records.columns import Column, Fields, Objects


def spread(column: Column, names: tuple[str, ...]) -> list[Column]:
    """The fields of a column of tuples."""
    if isinstance(column, Fields) and column.names is None and len(column.fields) == len(names):
        return column.fields
    items = column.to_list()
    if not all(isinstance(item, tuple | list) and len(item) == len(names) for item in items):
        raise Unfit(f"the names {names!r} need a tuple of {len(names)}")
    return [Objects([item[index] for item in items]).typed() for index in range(len(names))]
