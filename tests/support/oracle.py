"""What a sequential run gives: dicts and loops that share no code with the engine."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st


def rank(key):
    """Sorts as keys are promised to, for None, numbers, str, bytes and tuples."""
    if isinstance(key, np.generic):
        key = key.item()
    if key is None:
        return (0,)
    if isinstance(key, int | float | Decimal | Fraction):
        if key != key:
            return (1, 3)
        return (1, 1, Fraction(key)) if abs(key) != math.inf else (1, 2 if key > 0 else 0)
    if isinstance(key, tuple):
        return (4, tuple(map(rank, key)))
    return (2 if isinstance(key, str) else 3, key)


def grouped(pairs):
    """(the first of the equal keys, their values), in key order."""
    groups = {}
    for key, value in pairs:
        groups.setdefault(rank(key), (key, []))[1].append(value)
    return [groups[place] for place in sorted(groups)]


def joined(left, right, how):
    pairs = []
    for key, tagged in grouped([(k, (0, v)) for k, v in left] + [(k, (1, v)) for k, v in right]):
        lefts = [value for side, value in tagged if side == 0] or [None] * (how in ("right", "outer"))
        rights = [value for side, value in tagged if side == 1] or [None] * (how in ("left", "outer"))
        pairs += [(key, (a, b)) for a in lefts for b in rights]
    return pairs


def exactly(value):
    """Equal only for the same values of the same types."""
    return repr(value)


texts = st.text(st.sampled_from("ab\0\x01é\U0001f600\ud800"), max_size=3) | st.text(max_size=20)
integers = st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1) | st.integers(2**53 - 2, 2**53 + 2)
floats = st.floats() | st.sampled_from([0.0, -0.0, 1.0, 2.0**53, 0.5])
numbers = st.one_of(
    integers,
    floats,
    st.booleans(),
    st.integers(),
    st.sampled_from([10**400, -(10**400), -(10**400) - 1, 2**70, 2**70 + 1, np.int64(1), np.float32(0.5)]),
    st.decimals(-100, 100, places=2),
    st.fractions(max_denominator=50),
)
scalar_keys = st.one_of(st.none(), numbers, texts, st.binary(max_size=3))
keys = st.recursive(scalar_keys, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
# Each gives keys of one type, which travel in a typed column.
uniform_keys = st.sampled_from(
    [
        texts,
        st.text("abc", max_size=12).map(lambda text: "https://example.org/a/long/prefix/" + text),
        st.binary(max_size=30),
        integers,
        st.integers(-50, 50),
        floats,
        st.booleans(),
        st.tuples(st.text("a\0", max_size=2), integers),
        st.tuples(st.none(), st.tuples(floats, st.binary(max_size=2))),
        keys,
    ]
)
