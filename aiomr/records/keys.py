"""The one definition of a key: bytes that are equal for equal keys, and sort as the keys do.

Grouping, order and the partition hash all follow from `encode`. `key_columns` computes the same bytes
for whole columns.
"""

import dataclasses
import math
import reprlib
import struct
import sys
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from types import FunctionType
from typing import Any
from uuid import UUID

from aiomr.protocol.errors import UsageError

# The first byte of a key's encoding. These are in the order of the types.
END, NONE, NUMBER, TEXT, BYTES, TUPLE = (bytes([tag]) for tag in range(6))
DATE, DATETIME, INSTANT, TIME, ZONED_TIME, DURATION = (bytes([tag]) for tag in range(6, 12))
COMPLEX, IDENTIFIER, MEMBER, SET, RECORD = (bytes([tag]) for tag in range(12, 17))

# Within a tuple, a string ends with STRING_END, and its own zero bytes become ESCAPED_ZERO.
STRING_END, ESCAPED_ZERO = b"\0\0", b"\0\xff"

HASH_PRIME = 4_294_967_291
HASH_MIXER = 0x9E3779B97F4A7C15
MAX_DECIMAL_EXPONENT = 10_000

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_NAN = b"\xff" * 8 + bytes(3)
_INVERTED = bytes(range(255, -1, -1))
_INSTEAD: dict[type, str] = {
    list: "a tuple",
    set: "a frozenset",
    dict: "tuple(sorted(d.items()))",
    bytearray: "bytes",
}


class BadKey(UsageError):
    """Something that cannot be a key."""


def encode(key: Any) -> bytes:
    """A string on its own needs no end mark, which lets a column of them stand for its encoding."""
    if isinstance(key, str | bytes):
        return _string(key)
    return encode_nested(key)


def encode_nested(key: Any) -> bytes:
    """An encoding that is no prefix of another, so that more can follow it."""
    kind = type(key)
    encoder = _ENCODERS.get(kind)
    return encoder(key) if encoder else _uncommon(key)


def partition_of(key: Any, partitions: int) -> int:
    residue = int.from_bytes(encode(key), "little") % HASH_PRIME
    return ((residue * HASH_MIXER % 2**64) >> 32) * partitions >> 32


def sortable(value: Any) -> Any:
    """A key that sorts as the value does: lists sort like tuples."""
    return tuple(map(sortable, value)) if isinstance(value, list | tuple) else value


def in_order(values: Iterable[Any], key: Callable[[Any], Any] | None = None) -> list[Any]:
    """Sorted in Python's order or, where Python cannot compare their types, in that of keys."""
    items = list(values)
    try:
        return sorted(items, key=key)
    except TypeError as incomparable:
        try:
            return sorted(items, key=lambda item: encode(sortable(key(item) if key else item)))
        except BadKey:
            raise incomparable from None


def _string(key: str | bytes) -> bytes:
    if type(key) not in _ENCODERS:
        _refuse_own_equality(key)
    return TEXT + str.encode(key, "utf-8", "surrogatepass") if isinstance(key, str) else BYTES + key


def _nested_string(key: str | bytes) -> bytes:
    return _string(key).replace(b"\0", ESCAPED_ZERO) + STRING_END


def _sequence(items: Iterable[Any]) -> bytes:
    return b"".join(map(encode_nested, items)) + END


def _number(number: int | float | Fraction) -> bytes:
    """The greatest float not above it, two bytes of whole remainder, and a flag for any remainder beyond.

    So every float and every 64-bit integer takes eleven bytes.
    """
    if number != number:
        return _NAN
    try:
        floor = float(number) + 0.0  # turns -0.0 into 0.0
    except OverflowError:
        floor = math.inf if number > 0 else -math.inf
    if floor > number:
        floor = math.nextafter(floor, -math.inf)
    (bits,) = struct.unpack(">Q", struct.pack(">d", floor))
    head: bytes = (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8, "big")
    if floor == number:
        return head + bytes(3)
    rest = -1 / Fraction(number) if floor == -math.inf else Fraction(number) - Fraction(floor)
    whole = min(int(rest), 0xFFFF)
    return head + whole.to_bytes(2, "big") + (b"\0" if whole == rest else b"\1" + _continued(rest))


def _continued(fraction: Fraction) -> bytes:
    """A continued fraction sorts term by term, with every other term counting backwards."""
    terms = []
    above, below = fraction.numerator, fraction.denominator
    while below:
        term, remainder = divmod(above, below)
        above, below = below, remainder
        size = (term.bit_length() + 7) // 8
        terms.append(size.to_bytes(4, "big") + term.to_bytes(size, "big"))
    terms.append(b"\xff" * 4)  # an infinite term ends it
    return b"".join(term.translate(_INVERTED) if i % 2 else term for i, term in enumerate(terms))


def _decimal(key: Decimal) -> bytes:
    if not key.is_finite():
        return NUMBER + _number(math.nan if key.is_nan() else float(key))
    if abs(key.adjusted()) > MAX_DECIMAL_EXPONENT:
        raise BadKey(f"a Decimal key's exponent must be within ±{MAX_DECIMAL_EXPONENT}")
    return NUMBER + _number(Fraction(key))


def _complex(key: complex) -> bytes:
    if key.imag == 0 or key != key:
        return NUMBER + _number(key.real if key == key else math.nan)
    return COMPLEX + _number(key.real) + _number(key.imag)


def _microseconds(span: timedelta, key: Any) -> bytes:
    # pandas' Timestamp and Timedelta are finer than their base classes.
    nanoseconds = getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0)
    whole = timedelta.__floordiv__(span, _MICROSECOND)
    return _number(whole + Fraction(nanoseconds, 1000) if nanoseconds else whole)


def _datetime(key: datetime) -> bytes:
    if key != key:  # pandas' NaT
        return NUMBER + _NAN
    clock = datetime.combine(key.date(), key.time()).replace(fold=0)
    offset = clock.replace(tzinfo=key.tzinfo).utcoffset()  # as in hash(), whatever the fold
    if offset is None:
        return DATETIME + _microseconds(clock - _EPOCH, key)
    return INSTANT + _microseconds(clock - _EPOCH - offset, key)


def _time(key: time) -> bytes:
    span, offset = datetime.combine(_EPOCH, key, None) - _EPOCH, key.utcoffset()
    return (
        TIME + _microseconds(span, key) if offset is None else ZONED_TIME + _microseconds(span - offset, key)
    )


# A subclass takes the first of these that fits.
_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda key: NONE,
    str: _nested_string,
    bytes: _nested_string,
    bool: lambda key: NUMBER + _number(int(key)),
    int: lambda key: NUMBER + _number(int.__index__(key)),
    float: lambda key: NUMBER + _number(float(key)),
    tuple: lambda key: TUPLE + _sequence(key),
    frozenset: lambda key: SET + b"".join(sorted(set(map(encode_nested, key)))) + END,
    Decimal: _decimal,
    Fraction: lambda key: NUMBER + _number(key),
    complex: _complex,
    datetime: _datetime,
    date: lambda key: DATE + _number(key.toordinal() - _EPOCH.toordinal()),
    time: _time,
    timedelta: lambda key: DURATION + _microseconds(key, key),
    UUID: lambda key: IDENTIFIER + key.bytes,
}


def _uncommon(key: Any) -> bytes:
    kind = type(key)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(key, numpy.generic) and not isinstance(key, numpy.void):
        return _numpy_scalar(key)
    _refuse_own_equality(key)
    for base, encoder in _ENCODERS.items():
        if isinstance(key, base):
            return encoder(key)
    name = class_name(kind)
    if isinstance(key, Enum):
        place = key.value if isinstance(key, Flag) else kind._member_names_.index(key.name)
        return MEMBER + name + _number(place)
    params = getattr(kind, "__dataclass_params__", None)
    if params and params.frozen and params.eq:
        fields = [field.name for field in dataclasses.fields(key) if field.compare]
        return RECORD + name + _sequence(getattr(key, field) for field in fields)
    instead = _INSTEAD.get(
        kind, "@dataclass(frozen=True)" if params else "a str, a number or a tuple of them"
    )
    raise BadKey(f"a key cannot be of type {kind.__qualname__}, as {reprlib.repr(key)} is: use {instead}")


def class_name(kind: type) -> bytes:
    """A class from the script has a new identity in every process, so it goes by its name."""
    return _nested_string(f"{kind.__module__}.{kind.__qualname__}")


def _refuse_own_equality(key: Any) -> None:
    equals = type(key).__eq__
    inherited = any(equals is base.__eq__ for base in _ENCODERS)
    written = isinstance(equals, FunctionType) and "__create_fn__" not in equals.__code__.co_qualname
    if written and not inherited:  # as opposed to generated by a dataclass
        raise BadKey(
            f"a key cannot be of type {type(key).__qualname__}, which has its own __eq__: "
            "use the value that it compares, such as a str or a tuple"
        )


def _numpy_scalar(key: Any) -> bytes:
    kind = key.dtype.kind
    if kind in "fMm" and key != key:
        return NUMBER + _NAN
    if kind == "f" and abs(key) != math.inf:
        return NUMBER + _number(Fraction(*key.as_integer_ratio()))  # exact for long doubles too
    if kind in "Mm" and isinstance(key.item(), int):  # finer than Python's own types
        nanoseconds = int(key.astype(f"{kind}8[ns]").view("i8"))
        return (DATETIME if kind == "M" else DURATION) + _number(Fraction(nanoseconds, 1000))
    return encode_nested({"f": float, "c": complex}.get(kind, type(key).item)(key))
