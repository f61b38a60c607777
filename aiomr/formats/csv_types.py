"""Converting CSV cells as `types=` asks. An empty cell becomes None."""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aiomr.records import arrow
from aiomr.records.columns import Column, Numbers, Objects, Strings

Converter = Callable[[str], Any]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _truth(cell: str) -> bool:
    if (truth := _TRUTH.get(cell.strip().lower())) is None:
        raise ValueError(f"expected one of {', '.join(_TRUTH)}")
    return truth


_BY_NAME: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (str, int, float, bool, Decimal, date, datetime)
}
_PARSERS: dict[Any, Converter] = {bool: _truth, date: date.fromisoformat, datetime: datetime.fromisoformat}
# The spellings on which Arrow and Python agree.
_ARROW_TYPES = {
    int: (r"^-?[0-9]{1,18}$", pa.int64(), np.int64),
    float: (r"^-?[0-9]{1,99}(\.[0-9]{1,99})?([eE][-+]?[0-9]{1,2})?$", pa.float64(), np.float64),
}


def converter_of(kind: Any) -> Converter:
    kind = _BY_NAME[kind] if isinstance(kind, str) else kind
    return _PARSERS.get(kind, kind) if isinstance(kind, type) else kind


def convert(cell: str, converter: Converter) -> Any:
    return converter(cell) if cell or converter is str else None


def convert_column(cells: Column, converter: Converter | None) -> Column:
    """Raises whatever the converter does."""
    if converter is None or converter is str:
        return cells
    is_number = converter is int or converter is float
    if is_number and isinstance(cells, Strings):
        pattern, kind, dtype = _ARROW_TYPES[converter]  # type: ignore[index]
        if pc.all(pc.match_substring_regex(cells.array, pattern)).as_py():
            return Numbers(arrow.to_numpy(cells.array.cast(kind), dtype))
    texts = cells.to_list()
    if not all(texts):
        return Objects([convert(text, converter) for text in texts])
    return Objects(list(map(converter, texts)), converter if is_number else None)  # type: ignore[arg-type]
