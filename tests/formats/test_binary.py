"""Fixed-size records, and aiomr's own format."""

import shutil
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr import UsageError
from aiomr.formats import readers, writers
from tests.formats.driving import batches, exactly, lines_of_rows, pairs, write

STORED = Path(__file__).with_name("stored")
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.dates()
    | st.decimals(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.text(), inner, max_size=2)
    ),
    max_leaves=3,
)


def records_of_version_1():
    """What tests/formats/stored/version-1 holds, a list for each part: every kind of column."""
    return [
        [
            (f"k{n}", (n, n / 2, n % 2 == 0, date(2024, 1, 1 + n % 9), datetime(2024, 1, 1, n % 24)))
            for n in range(50)
        ],
        [(None, {"data": bytes([n]), "same": "é"}) for n in range(50)],
        [((1, "a"), [2**70, Decimal("1.10"), "\ud800", {1}])],
    ]


def test_stored_output_of_version_1_always_opens(tmp_path):
    expected = [record for part in records_of_version_1() for record in part]
    assert exactly(pairs(readers.records(STORED / "version-1"), 2)) == exactly(expected)
    shutil.copytree(STORED / "version-1", tmp_path / "out")
    write(writers.records(tmp_path / "out", overwrite=True), [(1, 2)])  # which takes its manifest
    assert pairs(readers.records(tmp_path / "out")) == [(1, 2)]


@given(
    st.lists(st.lists(st.tuples(anything, anything), max_size=2), max_size=3),
    st.sampled_from([1, 50]),
    st.sampled_from(["", ".records", ".records.gz"]),
    st.none() | st.integers(30, 500),
)
def test_exact_records_come_back_at_any_split_size(new_path, tasks, times, suffix, split_bytes):
    tasks = [task * times for task in tasks]
    write(writers.records(path := new_path(suffix)), *tasks)
    expected = [record for task in tasks for record in task]
    reader = readers.records(path, split_bytes=split_bytes)
    assert exactly(pairs(reader, 3)) == exactly(expected)
    if suffix:
        assert lines_of_rows(reader, 3) == list(range(1, len(expected) + 1))


def test_one_small_frame_gives_every_slot_work(tmp_path):
    write(writers.records(tmp_path / "a.records"), [(n, n) for n in range(100)])
    assert len(list(batches(readers.records(tmp_path / "a.records"), 4))) == 4


def test_any_damage_to_a_records_file_is_noticed(tmp_path):
    write(writers.records(path := tmp_path / "a.records"), [(1, "a")], [(2, "b")])
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:at] for at in range(len(whole))), whole * 2]:
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match=r"a\.records"):
            pairs(readers.records(path), 3)
    path.write_bytes(whole.replace(b"records 1", b"records 2"))
    with pytest.raises(UsageError, match="version 2; upgrade"):
        pairs(readers.records(path))


@given(
    st.data(),
    st.integers(0, 3),
    st.integers(1, 3),
    st.integers(1, 30),
    st.sampled_from(["", ".bin", ".bin.xz"]),
)
def test_fixed_records_come_back_at_any_split_size(
    new_path, data, key_bytes, value_bytes, split_bytes, suffix
):
    sides = [st.binary(min_size=size, max_size=size) for size in (key_bytes, value_bytes)]
    records = data.draw(st.lists(st.tuples(*sides), max_size=12))
    write(writers.fixed(path := new_path(suffix)), records[:3], records[3:])
    sizes = {"record_bytes": key_bytes + value_bytes, "key_bytes": key_bytes}
    assert pairs(readers.fixed(path, split_bytes=split_bytes, **sizes), 3) == records


@pytest.mark.parametrize("name", ["a.bin", "a.bin.gz"])
def test_a_partial_fixed_record_is_an_error(tmp_path, name):
    write(writers.fixed(tmp_path / name), [(b"", b"1234567")])
    with pytest.raises(UsageError, match="ends with 3 bytes of a record"):
        pairs(readers.fixed(tmp_path / name, record_bytes=4), 3)


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([[(b"a", b"b"), (b"a", b"bc")]], r"\(b'a', b'bc'\).* 3 bytes, not 2"),
        ([[(b"a", b"b"), (b"ab", b"")]], "key has 2 bytes, not 1"),
        ([[(b"a", "b")]], "not str"),
        ([[(b"a", b"b")], [(b"a", b"bc")]], r"\(2, 1\) for some and \(3, 1\)"),
    ],
)
def test_records_of_another_size_are_refused(tmp_path, tasks, message):
    with pytest.raises(UsageError, match=message):
        write(writers.fixed(tmp_path / "out"), *tasks)
