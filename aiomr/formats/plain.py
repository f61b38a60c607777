"""NumPy's values, and subclasses of Python's, as the built-in values that they equal."""

from datetime import datetime
from typing import Any

import numpy as np

from aiomr.formats.cells import Unfit

MAX_NESTING = 100
_BASES = {str: str.__str__, bytes: bytes, int: int.__int__, float: float.__float__}


def plain(value: Any, depth: int = 0) -> Any:
    """Anything else comes back as it is. A time with nanoseconds comes as a `numpy.datetime64`."""
    if depth > MAX_NESTING:
        raise too_deep()
    if value is None or type(value) in (str, int, float, bool, bytes):
        return value
    if isinstance(value, dict):
        return {plain(name, depth + 1): plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [plain(item, depth + 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.datetime64):
        coarse = value.astype("M8[us]")
        return coarse.item() if coarse == value and type(value.item()) is int else _time(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return plain(list(value) if value.dtype.kind in "mMO" else value.tolist(), depth + 1)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "m":
        return value.item()
    if isinstance(value, datetime) and hasattr(value, "to_pydatetime"):  # of pandas
        return value.to_datetime64() if value.nanosecond else value.to_pydatetime()  # type: ignore[attr-defined]
    return next((convert(value) for base, convert in _BASES.items() if isinstance(value, base)), value)  # type: ignore[operator]


def _time(value: np.datetime64) -> Any:
    return value if type(item := value.item()) is int else item


def too_deep() -> Unfit:
    return Unfit(f"it holds itself, or is nested more than {MAX_NESTING} deep")


def no_form_for(kind: type, advice: str = "convert it") -> Unfit:
    return Unfit(f"this format has no form for {kind.__name__}; {advice}, or use write_records")
