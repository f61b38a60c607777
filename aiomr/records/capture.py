"""Taking a value as it is now, whatever its owner does to it later."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from aiomr.records.pickling import deep_copy

IMMUTABLE = frozenset([str, int, float, bool, type(None), bytes, date, datetime, time, timedelta, Decimal])


def capture(value: Any) -> Any:
    """The value itself if it cannot change, else a copy."""
    kind = type(value)
    if kind is tuple:
        for item in value:
            if type(item) not in IMMUTABLE:
                return tuple(map(capture, value))
        return value
    if kind is dict:
        for name, item in value.items():
            if type(item) not in IMMUTABLE or type(name) is not str:
                return deep_copy(value)
        return value.copy()
    if kind in IMMUTABLE:
        return value
    if kind is list or kind is set or kind is frozenset:
        return value.copy() if IMMUTABLE.issuperset(map(type, value)) else deep_copy(value)
    if isinstance(value, Enum) or _is_flat_named_tuple(value):
        return value
    return deep_copy(value)


def _is_flat_named_tuple(value: Any) -> bool:
    return (
        isinstance(value, tuple) and not hasattr(value, "__dict__") and IMMUTABLE.issuperset(map(type, value))
    )
