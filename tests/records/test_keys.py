import dataclasses
import enum
import math
import random
import uuid
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiomr
from aiomr.records import key_columns, keys
from aiomr.records.blocks import Block
from aiomr.records.columns import Objects
from aiomr.records.groups import sorted_groups
from aiomr.records.order import key_order
from tests.support import oracle

Point = namedtuple("Point", "x y")
PLUS_ONE = timezone(timedelta(hours=1))


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: object
    note: str = dataclasses.field(default="", compare=False)


class Caseless(str):
    __hash__ = None

    def __eq__(self, other):
        return self.lower() == other.lower()


@settings(max_examples=300)
@given(st.lists(oracle.keys, min_size=2, max_size=6) | st.lists(oracle.numbers, min_size=2, max_size=6))
def test_encodings_compare_as_their_keys_do(some):
    for a in some:
        for b in some:
            assert (keys.encode(a) < keys.encode(b)) == (oracle.rank(a) < oracle.rank(b))


@settings(max_examples=150)
@given(st.data(), oracle.uniform_keys | st.sampled_from([st.dates(), st.datetimes()]), st.integers(1, 5000))
def test_columns_follow_the_one_definition(data, kind, partitions):
    some = data.draw(st.lists(kind, min_size=1, max_size=10)) * 5
    column = Objects([some[0], *some]).typed(1).slice(1, len(some) + 1)
    assert oracle.exactly(column.to_list()) == oracle.exactly(some)
    assert key_columns.encode(column).to_pylist() == list(map(keys.encode, some))
    expected = [keys.partition_of(key, partitions) for key in some]
    assert key_columns.partitions_of(column, partitions).tolist() == expected


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng: "".join(rng.choices("ab\0", k=rng.randrange(14))),
        lambda rng: f"10.{rng.randrange(3)}.{rng.randrange(256)}.{rng.randrange(256)}",
        lambda rng: "x" * rng.choice([5, 70, 300]) + str(rng.randrange(500)),
        lambda rng: rng.randbytes(10),
        lambda rng: rng.randrange(-500, 500),
        lambda rng: rng.randrange(-(2**63), 2**63),
        lambda rng: rng.gauss(0, 1),
        lambda rng: (rng.choice("abc"), rng.randrange(100)),
    ],
)
def test_large_columns_sort_stably(make, reverse):
    rng = random.Random(1)
    some = [make(rng) for _ in range(12_000)]
    expected = sorted(range(len(some)), key=some.__getitem__, reverse=reverse)
    assert key_order(Objects(some).typed(), reverse).tolist() == expected


@pytest.mark.parametrize(
    "make", [int, str, "user{:09}".format, lambda n: n * 4096, lambda n: (n % 7, n // 7)]
)
def test_regular_keys_spread_evenly(make):
    counts = np.bincount(
        key_columns.partitions_of(Objects(list(map(make, range(64_000)))).typed(), 64).astype(int)
    )
    assert counts.min() > 700 and counts.max() < 1300


GROUPS = [
    [1, 1.0, True, np.int64(1), np.float32(1), np.bool_(True), Decimal("1.00"), Level.LOW, 1 + 0j],
    [0.0, -0.0, 0, False],
    [float("nan"), -float("nan"), np.float32("nan"), Decimal("NaN")],
    [0.1],
    [Decimal("0.1")],
    [(1, 2), Point(1.0, 2)],
    ["r", np.str_("r")],
    [Colour.RED],
    [Colour.BLUE],
    [frozenset({"a", None, 1}), frozenset({None, 1.0, "a"})],
    [Frozen(None), Frozen(None, "not compared")],
    [(None,)],
    [date(2020, 1, 1), np.datetime64("2020-01-01")],
    [datetime(2020, 1, 1), pd.Timestamp(2020, 1, 1), np.datetime64("2020-01-01T00:00:00", "ns")],
    [pd.Timestamp("2020-01-01T00:00:00.000000001"), np.datetime64("2020-01-01T00:00:00.000000001")],
    [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, 1, tzinfo=PLUS_ONE)],
    [time(1)],
    [time(1, tzinfo=UTC), time(2, tzinfo=PLUS_ONE)],
    [timedelta(days=1), np.timedelta64(24, "h"), pd.Timedelta(days=1)],
    [uuid.UUID(int=1)],
]


def test_keys_are_equal_within_their_group_only():
    encodings = [set(map(keys.encode, group)) for group in GROUPS]
    assert [len(each) for each in encodings] == [1] * len(GROUPS)
    assert len(set.union(*encodings)) == len(GROUPS)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ([1], "type list.*use a tuple"),
        ((1, {2}), "type set.*frozenset"),
        (object(), "type object"),
        (dataclasses.make_dataclass("Thawed", ["a"])(1), "Thawed.*frozen=True"),
        (Caseless("a"), "Caseless.*__eq__"),
        (Decimal("1e999999"), "exponent"),
    ],
)
def test_other_keys_are_refused_by_type(key, words):
    with pytest.raises(aiomr.Error, match=words):
        keys.encode(key)


@pytest.mark.parametrize("distinct_keys", [500, 10**9])
@pytest.mark.parametrize(
    "make",
    [
        str,
        int,
        lambda n: n << 30,
        lambda n: n / 8 if n % 99 else math.nan,
        lambda n: (n % 7, str(n), -0.0 * n),
    ],
)
def test_large_blocks_group_alike_whether_keys_repeat_or_not(make, distinct_keys):
    rng = random.Random(2)
    some = [make(rng.randrange(-distinct_keys, distinct_keys)) for _ in range(33_000)]
    groups = sorted_groups(Block.of(some, list(range(len(some)))).typed())
    rows = groups.values.to_list()
    found = list(zip(groups.keys.to_list(), (rows[a:b] for a, b in pairwise(groups.bounds)), strict=True))
    expected = {}
    for row, key in enumerate(some):
        expected.setdefault(key if key == key else math.inf, (key, []))[1].append(row)
    assert repr(found) == repr([expected[key] for key in sorted(expected)])
