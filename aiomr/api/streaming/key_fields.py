"""Sorting and partitioning keys by their fields, as Hadoop's `KeyFieldBased` classes do."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from aiomr.api.streaming.lines import Fielded, Places, mask
from aiomr.formats.cells import flat, joined
from aiomr.records import arrow
from aiomr.records.columns import Column, Fields, Numbers, Strings
from aiomr.records.key_columns import ordinals

Hashes = NDArray[np.uint32]

MAX_SPECS = 32
_PLACE = r"([0-9]{1,9})(?:\.([0-9]{1,9}))?([nr]*)"
_OPTION = re.compile(rf"\s*(?:-([nr]+)|-k\s*{_PLACE}(?:,{_PLACE})?)(?!\S)")
_NUMBER = r"^ *(?P<minus>-?)0*(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*[1-9]))?"
_BASE = 31


@dataclass(frozen=True, slots=True)
class KeySpec:
    """One `-k`. Fields and bytes count from 1; a last one of 0 means to the end."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    flags: str = ""

    def bounds(self, keys: Fielded) -> tuple[Places, Places]:
        starts = np.minimum(keys.field_starts(self.first_field) + (self.first_byte - 1), keys.stops)
        if not self.last_field:
            return starts, keys.stops
        if self.last_byte:
            stops = keys.field_starts(self.last_field) + self.last_byte
        else:
            stops = keys.field_stops(self.last_field)
        return starts, np.clip(stops, starts, keys.stops)


def parse_key_specs(options: str) -> tuple[KeySpec, ...] | None:
    """None if they make no sense. A bare -n or -r goes for each -k that has neither."""
    specs, shared, position = [], "", 0
    while found := _OPTION.match(options, position):
        flags, field, byte, own, last_field, last_byte, more = found.groups("")
        shared, position = shared + flags, found.end()
        if field:
            places = int(field), int(byte or 1), int(last_field or 0), int(last_byte or 0)
            specs.append(KeySpec(*places, own + more))
    if options[position:].strip() or len(specs) > MAX_SPECS:
        return None
    if not all(spec.first_field and spec.first_byte for spec in specs):
        return None
    return tuple(replace(spec, flags=spec.flags or shared) for spec in specs or [KeySpec()])


@dataclass(frozen=True, slots=True)
class KeyFields:
    separator: bytes
    specs: tuple[KeySpec, ...]

    def sort_keys(self, keys: Any) -> Column:
        """Keys whose own order is the one that the specs ask for."""
        text = Fielded(joined([keys, b"\n"]), self.separator)
        columns: list[Column] = []
        for spec in self.specs:
            starts, stops = spec.bounds(text)
            parts = text.between(starts, stops)
            column = _numerically(parts, starts == text.stops) if "n" in spec.flags else Strings(parts)
            columns.append(Strings(ordinals(column, reverse="r" in spec.flags)))
        return columns[0] if len(columns) == 1 else Fields(columns)

    def hashes(self, keys: Any) -> Hashes:
        text = Fielded(joined([keys, b"\n"]), self.separator)
        hashes = np.zeros(len(keys), np.uint32)
        for spec in self.specs:
            hashes = _hashed_on(hashes, text.data, *spec.bounds(text))
        return hashes


def _numerically(parts: Any, missing: NDArray[np.bool_]) -> Column:
    """Exact for any number of digits: by sign and length, then digit by digit. Other text counts as zero."""
    minus, whole, fraction = pc.extract_regex(parts, _NUMBER).flatten()
    digits = joined([whole, fraction])
    signs = np.sign(_lengths(digits)) * (1 - 2 * _lengths(minus))
    scales = np.where(missing, -(2**40), signs * (_lengths(whole) + 1))
    digits = pc.if_else(mask(signs < 0), ordinals(Strings(digits), reverse=True), digits)
    return Fields([Numbers(scales), Strings(digits)])


def _lengths(strings: Any) -> Places:
    return np.diff(arrow.offsets(strings))


def whole_key_hashes(keys: Any) -> Hashes:
    """Those of Hadoop's default partitioner."""
    offsets = arrow.offsets(keys)
    offsets = offsets - offsets[0]
    return _hashed_on(np.ones(len(keys), np.uint32), flat(keys), offsets[:-1], offsets[1:])


def _hashed_on(hashes: Hashes, data: Any, starts: Places, stops: Places) -> Hashes:
    """`hash = 31 * hash + byte` over each range, in Java's arithmetic.

    31 has an inverse modulo 2**32, so one running sum over all the data serves every range.
    """
    signed = np.frombuffer(data, np.int8)
    powers, inverses = _powers(max(len(signed).bit_length(), 20))
    sums = np.zeros(len(signed) + 1, np.uint32)
    np.cumsum(signed.astype(np.uint32) * inverses[1 : len(sums)], out=sums[1:])
    added: Hashes = (sums[stops] - sums[starts]) * powers[stops]
    added += hashes * powers[stops - starts]
    return added


@functools.lru_cache(maxsize=1)
def _powers(bits: int) -> NDArray[np.uint32]:
    factors = np.empty((2, 1 << bits), np.uint32)
    factors[0], factors[1], factors[:, 0] = _BASE, pow(_BASE, -1, 2**32), 1
    return np.cumprod(factors, axis=1, dtype=np.uint32)
