import io
import sys
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import read_frames
from aiomr.records.blocks import Block
from aiomr.records.codec import pack_block, unpack_block
from aiomr.records.columns import Objects, concat
from tests.support import oracle
from tests.support.programs import run

kinds = oracle.uniform_keys | st.sampled_from(
    [
        st.sampled_from([1, 2.5]),
        st.sampled_from([1, True]),
        st.sampled_from(["a", b"b"]),
        st.sampled_from([date(2020, 1, 1), datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)]),
        st.sampled_from([{"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 1}, {True: 1}, {}]),
        st.datetimes(),
        st.lists(oracle.integers, max_size=3),
        st.tuples(st.lists(oracle.texts, max_size=2), st.lists(st.floats() | st.none(), max_size=2)),
        st.fixed_dictionaries({"n": oracle.integers, "\ud800": st.lists(st.booleans(), max_size=2)}),
    ]
)
lists = kinds.flatmap(lambda kind: st.lists(kind, min_size=1, max_size=5))


def through_a_frame(block, damage=bytes):
    data = b"".join(pack_block(block))
    [frame] = read_frames(io.BytesIO(damage(data)).read, len(data))
    return unpack_block(frame)


@settings(max_examples=200)
@given(st.lists(lists, min_size=1, max_size=3))
def test_values_keep_their_exact_type(parts):
    column = concat([Objects(part).typed(1) for part in parts])
    values = [value for part in parts for value in part]
    rows = np.arange(len(values))[::-2]
    back = through_a_frame(Block(column.slice(len(values) - len(rows), len(values)), column.take(rows)))
    assert oracle.exactly(back.pairs()) == oracle.exactly(
        list(zip(values[-len(rows) :], values[::-2], strict=True))
    )


def test_any_flipped_bit_or_cut_is_noticed():
    block = Block.of(list("abc") * 20, list(range(60))).typed()
    for place in range(len(b"".join(pack_block(block)))):
        with pytest.raises(DamagedData):
            through_a_frame(block, lambda data, at=place: data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        with pytest.raises(DamagedData):
            through_a_frame(block, lambda data, at=place: data[:at])


def test_the_engine_leaves_pandas_unloaded_but_usable(tmp_path):
    script = """
import sys, aiomr
with aiomr.inline():
    pairs = aiomr.from_pairs([((str(n % 99), n % 7), n) for n in range(9000)])
    joined = pairs.reduce(aiomr.Sum()).sort(reverse=True).join(pairs)
    joined.write_csv("out", key=("a", "b"), value=("c", "d"))
    aiomr.read_csv("out").write_parquet("more")
    aiomr.read_parquet("more").map(lambda _, row: [(1, 2.5)]).write_text("text")
assert "pandas" not in sys.modules
import pyarrow
print(pyarrow.table({"a": [1]}).to_pandas().a.sum())
"""
    assert run([sys.executable, "-c", script], cwd=tmp_path).stdout == "1\n"


@pytest.mark.parametrize("rows", [64, 512, 4096, 8192])
@pytest.mark.parametrize("period", [2, 3, 5])
def test_the_size_of_objects_counts_large_ones_that_come_in_a_pattern(rows, period):
    large = bytes(100_000)
    items = [large if row % period == 1 else None for row in range(rows)]
    assert Objects(items).size_bytes() > items.count(large) * len(large) / 2
