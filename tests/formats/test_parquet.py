import csv
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr import UsageError
from aiomr.formats import readers, rows, writers
from tests.formats.driving import Staged, batches, block_of, exactly, lines_of_rows, values, write

KINDS = [
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 2**64 - 1),
    st.floats(allow_nan=False),
    st.text(max_size=3),
    st.binary(max_size=3),
    st.dates(),
    st.datetimes(),
    st.datetimes(datetime(1970, 1, 2), timezones=st.just(UTC)),
    st.times(),
    st.timedeltas(timedelta(-9999), timedelta(9999)),
    st.uuids(),
    st.decimals(-(10**20), 10**20, places=3),
    st.lists(st.none() | st.integers(0, 9), max_size=2),
    st.fixed_dictionaries({"a": st.lists(st.text(max_size=1), max_size=1), "b": st.none() | st.dates()}),
]
columns = st.sampled_from(KINDS).flatmap(lambda kind: st.lists(st.none() | kind, min_size=1, max_size=3))


def test_the_public_files_read_right(shared_data):
    paths = sorted((shared_data / "parquet").glob("*.parquet"))
    assert len(paths) > 10
    for path in paths:
        found = values(readers.parquet(path), 3)
        if (expected := path.with_name(f"{path.stem}_expect.csv")).exists():
            as_text = [["" if cell is None else str(cell) for cell in row.values()] for row in found]
            assert as_text == list(csv.reader(expected.read_text().splitlines()))[1:], path
        else:
            assert found == pq.read_table(path).to_pylist(), path


@given(st.integers(0, 60), st.integers(1, 30), st.none() | st.integers(20, 2000), st.integers(1, 5))
def test_any_split_size_is_one_sequential_read(new_path, count, group_rows, split_bytes, slots):
    table = pa.table({"n": pa.array(range(count), pa.int32()), "s": pa.array(["x"] * count, pa.string())})
    pq.write_table(table, path := new_path(), row_group_size=group_rows)
    reader = readers.parquet(path, columns=["s", "n"], split_bytes=split_bytes)
    assert exactly(values(reader, slots)) == exactly([{"s": "x", "n": n} for n in range(count)])
    assert lines_of_rows(reader.columnar(), slots) == list(range(1, count + 1))


def test_splits_follow_row_groups_but_one_group_still_fills_every_slot(tmp_path):
    table = pa.table({"n": np.arange(1000)})
    for group_rows, expected in ((1000, [500, 500]), (110, [550, 450])):
        pq.write_table(table, tmp_path / "a", row_group_size=group_rows)
        reader = readers.parquet(tmp_path / "a")
        found = [sum(len(b.block) for b in reader.read(p.split)) for p in reader.list(2).portions]
        assert found == expected


@given(columns, st.sampled_from([1, 50]), st.sampled_from(["", ".parquet"]))
def test_rows_come_back(new_path, column, times, suffix):
    tasks = [[(n, {"x": cell}) for n in range(times)] for cell in column]
    write(writers.parquet(path := new_path(suffix)), *tasks)
    found = values(readers.parquet(path), 2)
    assert found == [{"key": n, "x": cell} for cell in column for n in range(times)]
    assert [type(row["x"]) for row in found[::times]] == list(map(type, column))


@given(columns, st.sampled_from([1, 50]))
def test_records_come_back_from_a_batch(column, times):
    records = [((n, "a"), cell) for n, cell in enumerate(column * times) if not isinstance(cell, dict)]
    block = rows.from_batch(rows.to_batch(block_of(records), False))
    assert block.pairs() == block.typed().pairs() == records


def test_a_batch_is_laid_out_as_rows():
    batch = rows.to_batch(block_of([("/p", {"a": 1}), ("/p", {"b": "x"})]), path_keys=True)
    assert batch.schema == pa.schema({"a": pa.int64(), "b": pa.string()})
    assert rows.from_batch(batch).pairs() == [(None, {"a": 1, "b": None}), (None, {"a": None, "b": "x"})]
    table = pa.concat_tables([pa.table({"value": pa.array([n], pa.int8()), "key": ["k"]}) for n in (1, 2)])
    assert rows.from_batch(table).pairs() == [("k", 1), ("k", 2)]


def test_numbers_pass_through_a_batch_without_a_copy():
    numbers = np.arange(100)
    block = rows.from_batch(pa.record_batch({"value": numbers})).typed()
    assert np.shares_memory(block.values.array, numbers)
    assert rows.to_batch(block, False)["value"].buffers()[1].address == numbers.ctypes.data


def test_a_batch_keeps_the_types_of_its_file(tmp_path):
    schema = pa.schema({"n": pa.int16(), "at": pa.timestamp("ns")})
    pq.write_table(pa.table({"n": [1, None], "at": [1, 1000]}, schema), tmp_path / "a")
    [batch] = batches(readers.parquet(tmp_path / "a"))
    assert rows.to_batch(batch.block, True).schema == schema
    times = [np.datetime64(1, "ns"), datetime(1970, 1, 1, microsecond=1)]
    assert exactly([row["at"] for row in batch.block.values.to_list()]) == exactly(times)
    write(writers.parquet(tmp_path / "b.parquet"), batch.block.typed(), path_keys=True)
    assert pq.read_table(tmp_path / "b.parquet")["at"].cast(pa.int64()).to_pylist() == [1, 1000]


MIXTURES = [
    (1, 2.5),
    (2.5, 1),
    ("a", b"b"),
    (date(2024, 1, 1), datetime(2024, 1, 1, 5)),
    (datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)),
    (1, True),
    (1, 2**70),
    ([1], [0.5]),
    ("a", "\ud800"),
    (None, {1}),
]


@pytest.mark.parametrize(("fine", "bad"), MIXTURES)
def test_values_that_inference_would_alter_are_named(tmp_path, fine, bad):
    named = re.escape(repr(("bad", bad)))
    for tasks in ([[("a", fine)] * 60 + [("bad", bad)]], [[("a", fine)], [("bad", bad)]]):
        with pytest.raises(UsageError, match=f"{named}.*column 'value'"):
            write(writers.parquet(tmp_path / "out"), *tasks)
    with pytest.raises(UsageError, match=named):
        rows.to_batch(block_of([("a", fine), ("bad", bad)]), False)


def test_parts_share_one_schema(tmp_path):
    tasks = (
        [("a", {"x": None, "d": Decimal("1.5")})],
        [("b", {"x": [np.int8(1)], "d": Decimal("100.25"), "y": 1})],
    )
    files = write(writers.parquet(tmp_path / "out", compression="zstd"), *tasks)
    assert pq.read_schema(files[0]) == pq.read_schema(files[1])
    assert values(readers.parquet(files[0])) == [{"key": "a", "x": None, "d": Decimal("1.5"), "y": None}]


def test_a_schema_takes_what_it_holds_exactly(tmp_path):
    schema = pa.schema({"f": pa.float64(), "m": pa.map_(pa.int8(), pa.string()), "gone": pa.int8()})
    write(
        writers.parquet(tmp_path / "a.parquet", schema=schema),
        [(None, {"f": 1, "m": {1: "a"}}), (None, {"f": 2.5})],
    )
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {
        "f": [1, 2.5],
        "m": [[(1, "a")], None],
        "gone": [None] * 2,
    }


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.int8(), 300),
        (pa.int64(), 2.5),
        (pa.string(), 1),
        (pa.binary(), "a"),
        (pa.float32(), 0.1),
        (pa.float64(), 2**53 + 1),
        (pa.date32(), datetime(2024, 1, 1, 5)),
        (pa.timestamp("s"), datetime(2024, 1, 1, microsecond=5)),
        (pa.struct({"a": pa.int8()}), {"a": 1, "b": 2}),
    ],
)
def test_a_schema_never_alters_a_value(tmp_path, kind, value):
    with pytest.raises(UsageError, match=r"cannot write the record.*column 'v'"):
        Staged(writers.parquet(tmp_path / "out", schema={"v": kind}), [(None, {"v": value})] * 60)


def test_a_bad_file_or_column_is_named(tmp_path):
    [path] = write(writers.parquet(tmp_path / "a.parquet", compression=None), [(None, "needle")])
    with pytest.raises(UsageError, match=r"a\.parquet has no column 'x'; it has value"):
        readers.parquet(path, columns=["x"]).list(1)
    whole = (tmp_path / "a.parquet").read_bytes()
    for damaged in (whole[:-3], b"", whole.replace(b"needle", b"noodle", 1)):
        (tmp_path / "a.parquet").write_bytes(damaged)
        with pytest.raises(UsageError, match=r"a\.parquet is damaged"):
            values(readers.parquet(path))


@pytest.mark.parametrize("records", [[("a", {"n": 1}), ("b,\n", {"n": 2})], []])
def test_other_tools_read_the_folders_as_they_are(tmp_path, records):
    import pandas as pd
    import pyarrow.dataset as ds

    expected = [{"key": key, **value} for key, value in records]
    for format, arrow_format in (("parquet", "parquet"), ("csv", "csv"), ("jsonl", "json")):
        files = write(writers.named(format, tmp_path / format, {}), records[:1], records[1:])
        if records or format != "jsonl":  # pyarrow has no reading of an empty JSON file
            assert ds.dataset(tmp_path / format, format=arrow_format).to_table().to_pylist() == expected
        if format == "csv":
            assert pd.concat(map(pd.read_csv, files)).to_dict("records") == expected
    assert pd.read_parquet(tmp_path / "parquet").to_dict("records") == expected
    duckdb = pytest.importorskip("duckdb")
    for format in ("parquet", "csv", "jsonl"):
        found = duckdb.connect(config={"autoinstall_known_extensions": False}).sql(
            f"from '{tmp_path}/{format}/*.{format}'"
        )
        assert found.fetchall() == [tuple(row.values()) for row in expected]
