"""The Arrow type that holds some Python values exactly. pyarrow's own inference would alter them."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from aiomr.formats.arrow_column import is_bytes, is_text, tuple_names
from aiomr.formats.cells import Unfit
from aiomr.formats.plain import MAX_NESTING, no_form_for, too_deep

MAX_COLUMNS = 16_384
_SIMPLE = {
    bool: pa.bool_(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    timedelta: pa.duration("us"),
    UUID: pa.uuid(),
    np.datetime64: pa.timestamp("ns"),
}
_UNITS = ["s", "ms", "us", "ns"]


class NotPlain(Exception):
    """Some value is of this type, which `plain` may be able to replace."""


def type_of(items: list[Any], tuples: bool, depth: int = 0) -> Any:
    """With `tuples`, a tuple is a struct with `tuple_names`; else it is a list."""
    if depth > MAX_NESTING:
        raise too_deep()
    kinds = set(map(type, items))
    types = [
        _type_of_kind(
            kind, items if len(kinds) == 1 else [x for x in items if type(x) is kind], tuples, depth
        )
        for kind in sorted(kinds - {type(None)}, key=str)
    ]
    return reduce(common_type, types, pa.null())


def _type_of_kind(kind: type, items: list[Any], tuples: bool, depth: int) -> Any:
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if kind is int:
        return _integer_type(min(items), max(items))
    if kind is Decimal:
        if not all(map(Decimal.is_finite, items)):
            raise Unfit("an Arrow decimal cannot be infinite or NaN")
        scale = max(0, *(-item.as_tuple().exponent for item in items))
        return _decimal_type(max(map(Decimal.adjusted, items)) + 1, scale)
    if kind is datetime:
        zones = {None if item.utcoffset() is None else "UTC" for item in items}
        return reduce(common_type, [pa.timestamp("us", zone) for zone in zones])
    if kind is time:
        if any(item.tzinfo for item in items):
            raise Unfit("an Arrow time of day has no time zone")
        return pa.time64("us")
    if kind is tuple and tuples:
        if len(set(map(len, items))) > 1:
            raise Unfit("one column cannot hold tuples of different lengths; use lists")
        fields = [type_of(list(field), tuples, depth + 1) for field in zip(*items, strict=True)]
        return pa.struct(zip(tuple_names(len(fields)), fields, strict=True)) if fields else _no_empty_tuple()
    if kind in (list, tuple):
        return pa.list_(type_of(list(chain.from_iterable(_distinct(items, depth))), tuples, depth + 1))
    if kind is dict:
        items = _distinct(items, depth)
        by_name = ((name, [item.get(name) for item in items]) for name in field_names(items))
        return pa.struct([(name, type_of(values, tuples, depth + 1)) for name, values in by_name])
    raise NotPlain(kind)


def _no_empty_tuple() -> Any:
    raise no_form_for(tuple, "an empty one must be a list")


def _distinct(items: list[Any], depth: int) -> list[Any]:
    """Keeps a list that holds itself twice from doubling at every level."""
    return items if depth < 4 else list({id(item): item for item in items}.values())


def field_names(rows: list[dict[Any, Any]]) -> list[str]:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    for name in names:
        if not isinstance(name, str):
            raise Unfit(f"the name of a field must be a str, and {name!r} is not")
    check_width(len(names))
    return names


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Unfit(f"the rows have more than {MAX_COLUMNS:,} different fields; use write_jsonl")


def _integer_type(least: int, most: int) -> Any:
    if least >= -(2**63) and most < 2**63:
        return pa.int64()
    if least >= 0 and most < 2**64:
        return pa.uint64()
    raise Unfit("an Arrow integer has 64 bits; make it a Decimal or a str")


def _decimal_type(whole_digits: int, scale: int) -> Any:
    digits = max(whole_digits, 1) + scale
    if digits > 76:
        raise Unfit("an Arrow decimal has at most 76 digits")
    return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def common_type(one: Any, other: Any) -> Any:
    """A type for the values of both. An int never becomes a float, nor a date a datetime."""
    if one == other or other == pa.null():
        return one
    if one == pa.null():
        return other
    if pa.types.is_dictionary(one) or pa.types.is_dictionary(other):
        return common_type(*(k.value_type if pa.types.is_dictionary(k) else k for k in (one, other)))

    def both(test: Any) -> bool:
        return bool(test(one) and test(other))

    if both(pa.types.is_integer):
        return pa.uint64() if pa.uint64() in (one, other) else pa.int64()
    for test, kind in ((pa.types.is_floating, pa.float64()), (is_text, pa.string()), (is_bytes, pa.binary())):
        if both(test):
            return kind
    if both(pa.types.is_decimal):
        return _decimal_type(max(k.precision - k.scale for k in (one, other)), max(one.scale, other.scale))
    if both(pa.types.is_timestamp) and (one.tz is None) == (other.tz is None):
        return pa.timestamp(
            max(one.unit, other.unit, key=_UNITS.index), one.tz if one.tz == other.tz else "UTC"
        )
    if both(_is_list):
        return pa.list_(common_type(one.value_type, other.value_type))
    if both(pa.types.is_struct):
        fields = {field.name: field.type for field in one}
        fields |= {each.name: common_type(fields.get(each.name, pa.null()), each.type) for each in other}
        check_width(len(fields))
        return pa.struct(fields)
    raise Unfit(f"it mixes {one} and {other}, and one type would alter some values")
