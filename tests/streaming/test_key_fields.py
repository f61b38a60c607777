"""Cutting, sorting and hashing whole columns agrees with doing it one line at a time."""

import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr.api.streaming.key_fields import KeyFields, KeySpec, parse_key_specs, whole_key_hashes
from aiomr.api.streaming.lines import Cut, lines_in
from aiomr.records.columns import Objects
from aiomr.records.order import key_order

PIECES = [b":", b"::", b"-", b".", b"0", b"1", b"9", b"10", b"9" * 25, b"a", b" ", b"\0", b"\xff"]
keys = st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map(b"".join), min_size=1, max_size=30)
separators = st.sampled_from([b":", b"::"])
places = [st.integers(1, 3), st.sampled_from([1, 1, 2]), st.integers(0, 3), st.sampled_from([0, 0, 3])]
specs = st.lists(st.builds(KeySpec, *places, st.sampled_from(["", "n", "r", "nr"])), min_size=1, max_size=2)


def column(items):
    return Objects([b"not part of the slice", *items]).typed(1).array[1:]


def part_of(key, separator, spec):
    fields = key.split(separator)
    starts = [sum(len(field + separator) for field in fields[:number]) for number in range(len(fields))]
    if spec.first_field > len(fields) or (start := starts[spec.first_field - 1] + spec.first_byte - 1) >= len(
        key
    ):
        return None
    if not 0 < spec.last_field <= len(fields):
        return key[start:]
    return key[start : starts[spec.last_field - 1] + (spec.last_byte or len(fields[spec.last_field - 1]))]


def rank(part, spec):
    if "n" not in spec.flags:
        return part or b""
    if part is None:
        return -float("inf")
    minus, whole, fraction = re.match(r" *(-?)(\d*)\.?(\d*)", part.decode("latin-1")).groups()
    return Fraction(f"{minus}0{whole}.{fraction}0")


def java_hash(start, data):
    for byte in data:
        start = (31 * start + (byte - 256 if byte > 127 else byte)) % 2**32
    return start


@given(keys, separators, specs)
def test_sorting(keys, separator, specs):
    expected = list(range(len(keys)))
    for spec in reversed(specs):
        ranks = [rank(part_of(key, separator, spec), spec) for key in keys]
        expected.sort(key=ranks.__getitem__, reverse="r" in spec.flags)
    assert key_order(KeyFields(separator, tuple(specs)).sort_keys(column(keys))).tolist() == expected


def test_numbers_sort_by_value():
    numbers = b"-100 -9.5 -9.25 -9 -.5 -0.05 0 .05 0.5 1 1.01 02 10".split()
    numbers += [b"9" * 20 + b"8", b"9" * 21]
    order = key_order(KeyFields(b"\t", parse_key_specs("-n")).sort_keys(column(numbers[::-1])))
    assert order.tolist() == list(reversed(range(len(numbers))))


@given(keys, separators, specs)
def test_hashing(keys, separator, specs):
    assert whole_key_hashes(column(keys)).tolist() == [java_hash(1, key) for key in keys]
    parts = [b"".join(part_of(key, separator, spec) or b"" for spec in specs) for key in keys]
    assert KeyFields(separator, tuple(specs)).hashes(column(keys)).tolist() == [
        java_hash(0, p) for p in parts
    ]


@given(keys, separators, st.integers(1, 3), st.sampled_from([b":", b"=>"]), st.booleans())
def test_cutting(lines, separator, fields, joiner, always):
    expected = []
    for line in lines:
        parts = line.split(separator, fields)
        tail = joiner + b"".join(parts[fields:]) if always or parts[fields:] else b""
        expected.append((separator.join(parts[:fields]), tail))
    found = Cut(separator, fields, joiner, always).apart(lines_in(b"\n".join([b"x:x", *lines, b""]))[1:])
    assert list(zip(*(side.to_pylist() for side in found), strict=True)) == expected


def test_bare_flags_go_for_keys_that_have_none():
    assert parse_key_specs("-k 2.3,4.5r -k1 -n") == (KeySpec(2, 3, 4, 5, "r"), KeySpec(flags="n"))
    assert parse_key_specs("-nr") == (KeySpec(flags="nr"),)


@pytest.mark.parametrize("options", ["-k", "-k0", "-k1.0", "-k1,2g", "-u", "k1", "-k1-k2", "-k1 " * 33])
def test_other_options_make_no_sense(options):
    assert parse_key_specs(options) is None
