import csv
import gzip
import io
import json
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiomr import UsageError
from aiomr.formats import readers, writers
from aiomr.formats.csv_framing import CsvRows
from aiomr.records.columns import Numbers, Strings
from tests.formats.driving import batches, exactly, lines_of_rows, unreadable, values, write

cells = st.text('ab,;"\n\r é\ufeff', max_size=5)


@pytest.fixture
def reader_of(tmp_path):
    def reader_of(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return readers.csv(tmp_path / name, **options)

    return reader_of


def python_rows(text, delimiter=","):
    """(line, cells) of each row but the blank ones."""
    lines = io.StringIO(text, newline="").readlines()
    reader, before, rows = csv.reader(lines, delimiter=delimiter), 0, []
    for row in reader:
        if lines[before].strip(delimiter + "\r\n"):
            rows.append((before + 1, row))
        before = reader.line_num
    return rows


def test_csv_spectrum(shared_data):
    paths = sorted((shared_data / "csv-spectrum").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        for split_bytes in (None, 1, 7):
            expected = json.loads(path.with_suffix(".json").read_text())
            assert values(readers.csv(path, split_bytes=split_bytes)) == expected, path


@pytest.mark.usefixtures("tiny_pieces")
class TestAnySplitSizeIsPythonsCsvOnTheWholeFile:
    @settings(max_examples=200)
    @given(st.text('aa,,""\n\n\r', min_size=20, max_size=120), st.integers(3, 50), st.sampled_from(",§"))
    def test_any_soup_of_quotes(self, new_path, text, split_bytes, delimiter):
        text = f'{text}\nz"\n'.replace(",", delimiter)  # the last line closes any open quote
        (path := new_path()).write_bytes(text.encode())
        reader = readers.csv(path, header=False, delimiter=delimiter, split_bytes=split_bytes)
        expected = python_rows(text, delimiter)
        assert values(reader) == [row for _, row in expected]
        assert lines_of_rows(reader) == [line for line, _ in expected]

    @given(
        st.lists(st.tuples(*[st.sampled_from(["", "a", 'a"b', '"x"y"', '""', '"\n,"', '"""\r"', " "])] * 2)),
        st.integers(3, 50),
        st.sampled_from(["\n", "\r\n", "\r"]),
        st.sampled_from(["", ".gz"]),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    )
    def test_rows_under_a_header(self, new_path, rows, split_bytes, ending, suffix, encoding):
        text = ending.join(["k,v", *map(",".join, rows)])
        (path := new_path(suffix)).write_bytes((gzip.compress if suffix else bytes)(text.encode(encoding)))
        reader = readers.csv(path, split_bytes=split_bytes, encoding=encoding)
        expected = python_rows(text)[1:]
        for each in (reader, reader.columnar()):
            assert values(each, 3) == [{"k": key, "v": value} for _, (key, value) in expected]
            assert lines_of_rows(each, 3) == [line for line, _ in expected]

    @given(
        st.lists(st.sampled_from(["1", "-07", "+1", "0x10", "1e3", "0.1", "1_0", " 2", "", "9" * 30, "nan"]))
    )
    def test_arrow_converts_numbers_as_python_does(self, new_path, numbers):
        (path := new_path()).write_text("i,f,end\n" + "".join(f"{n},{n},.\n" for n in numbers))
        for types in ({"i": int}, {"f": "float"}):
            reader = readers.csv(path, types=types)
            found = [
                [(b.block.pairs(), len(b.unreadable)) for b in batches(r)]
                for r in (reader, reader.columnar())
            ]
            assert exactly(found[0]) == exactly(found[1])


def test_a_long_quoted_field_that_looks_like_rows_stays_one_field(reader_of):
    inner = "1,2\n" * 300_000
    reader = reader_of(f'a,b\n0,"{inner}"\n' + '3,""\n' * 1000, split_bytes=200_000)
    assert values(reader) == [{"a": "0", "b": inner}] + [{"a": "3", "b": ""}] * 1000


def test_columnar_csv_makes_no_python_objects(reader_of):
    [batch] = batches(reader_of("a,n\n" + '"x,y",007\n' * 5000, types={"n": int}).columnar())
    assert [type(field) for field in batch.block.values.fields] == [Strings, Numbers]
    assert batch.block.values.to_list()[0] == {"a": "x,y", "n": 7}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid,name\r\n007,é\r\n",
        "id;name\n007;é",
        "id\tname\n007\té\n",
        "id|name\n007|é\n",
        "\n,\nid,name\n\n,\n007,é\n  \n\n",
        "id;name;;\r\n007;é;;\r\n;;;\r\n",
        'sep=;\n"id";"name"\n"007";"é"\n',
    ],
)
def test_csv_as_spreadsheets_save_it(reader_of, content):
    assert values(reader_of(content, "A.CSV")) == [{"id": "007", "name": "é"}]


def test_each_small_file_has_its_own_shape(tmp_path):
    contents = ["a,b\n1,2\n", "a,b\n3,4\n", "b;a\n6;5\n", "a;b,c\n7;8\n", "a;b,c\n9,0\n"]
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.csv").write_text(content)
    assert values(readers.csv(tmp_path)) == [
        *({"a": a, "b": b} for a, b in ("12", "34", "56")),
        {"a": "7", "b,c": "8"},
        {"a;b": "9", "c": "0"},
    ]


def test_a_comma_in_a_name_does_not_hide_semicolons(reader_of):
    assert values(reader_of("item;price, EUR\ntea;2\n")) == [{"item": "tea", "price, EUR": "2"}]


@pytest.mark.parametrize(
    ("content", "message", "mend"),
    [
        ("Sales\n\na,b\n1,2\n", "line 1: .* skip_rows=2", {"skip_rows": 2}),
        ("Sales\na;b\n1;2\n", "line 1: .* skip_rows=1", {"skip_rows": 1}),
        ("Sales,\n,\na,b\n1,2\n", "line 1: .* skip_rows=2", {"skip_rows": 2}),
        ("a,a\n1,2\n", "line 1: .* 'a' more than once.* columns=", {"columns": ["a", "b"]}),
        ("a,b\n1,2\n".encode("utf-16"), 'line 1: .*encoding="utf-16"', {"encoding": "utf-16"}),
        ("a,b\n1,2\n".encode("utf-16-le"), "line 1: .*utf-16-le", {"encoding": "utf-16-le"}),
        ("a;b;c,d\n1;2;3,4\n", "line 1: .*delimiter=", {"delimiter": ";", "columns": ["a", "b"]}),
        (b"a,b,\xe9\n1,2,3\n", "line 1: .*encoding=", {"encoding": "cp1252", "columns": ["a", "b"]}),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_option_that_mends_it(reader_of, content, message, mend):
    with pytest.raises(UsageError, match=r"a\.csv, " + message):
        reader_of(content).list(1)
    assert values(reader_of(content, **mend)) == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize("split_bytes", [None, 4])
def test_bad_rows_are_bad_records(reader_of, split_bytes):
    content = b'a,n\n"x\ny",1\nshort\nx,2,long\nx,many\n\xe9,3\nx,4\nx,"5\nx,6\n'
    reader = reader_of(content, types={"n": int}, split_bytes=split_bytes)
    causes = dict(unreadable(reader))
    wanted = {4: "1 fields", 5: "3 fields", 6: "'many' in column 'n'", 7: "encoding=", 9: "never closed"}
    assert causes.keys() == wanted.keys()
    assert all(wanted[line] in cause for line, cause in causes.items())
    assert lines_of_rows(reader) == [2, 8]


def test_a_quote_that_never_closes_stops_at_the_limit(reader_of, monkeypatch):
    monkeypatch.setattr(CsvRows, "limit_bytes", 1 << 20)
    with pytest.raises(UsageError, match=r"line 3: .* never closed"):
        values(reader_of('a,b\n1,2\n1,"2\n' + "1,2\n" * 600_000))


def test_types_and_columns(reader_of):
    content = "n,ok,day,cost,rest\n1,FALSE,2024-02-01,1.10,x\n,yes,,,x\n"
    types = {"n": "int", "ok": bool, "day": date, "cost": Decimal}
    assert values(reader_of(content, types=types, columns=["cost", "n", "ok", "day"])) == [
        {"cost": Decimal("1.10"), "n": 1, "ok": False, "day": date(2024, 2, 1)},
        {"cost": None, "n": None, "ok": True, "day": None},
    ]
    assert values(reader_of("1,2\n3\n", header=False, types={0: int})) == [[1, "2"], [3]]
    assert values(reader_of("1,2\n", header=False, columns=["a", "b"], types={"b": int})) == [
        {"a": "1", "b": 2}
    ]
    for wrong in ({"types": {"m": int}}, {"columns": ["m"]}):
        with pytest.raises(UsageError, match="'m'"):
            reader_of(content, **wrong).list(1)


@given(
    st.lists(cells.filter(str.strip), min_size=1, max_size=3, unique=True),
    st.data(),
    st.sampled_from(["", ".csv", ".tsv", ".csv.gz"]),
    st.sampled_from([1, 50]),
)
def test_rows_come_back(new_path, names, data, suffix, times):
    rows = (
        data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(names, st.none() | cells)), max_size=4))
        * times
    )
    write(writers.csv(path := new_path(suffix)), [(None, r) for r in rows[:2]], [(None, r) for r in rows[2:]])
    assert values(readers.csv(path), 2) == [{name: row[name] or "" for name in names} for row in rows]


def test_parts_share_their_columns(tmp_path):
    first, second = write(
        writers.csv(tmp_path / "out"), [("a", {"x": 0.1})], [(None, {"y": ""}), ("b", np.int8(3))]
    )
    assert Path(first).read_text() == "key,x,y,value\na,0.1,,\n"
    assert Path(second).read_text() == 'key,x,y,value\n,,"",\nb,,,3\n'


def test_key_and_value_name_the_columns(tmp_path):
    write(writers.csv(tmp_path / "a.csv", key=("city", "year"), value="n"), [(("Oslo", 2024), 2**70)])
    assert (tmp_path / "a.csv").read_text() == f"city,year,n\nOslo,2024,{2**70}\n"


def test_a_spreadsheet_sees_no_formula_and_a_program_sees_the_value(tmp_path):
    records = [(None, {"=h": text, "n": -1}) for text in ["=1+1", " @x", "-2", "a=b"]]
    write(writers.csv(tmp_path / "excel.csv", spreadsheet=True), records)
    assert (tmp_path / "excel.csv").read_bytes().decode().split("\r\n") == [
        *["\ufeff'=h,n", "'=1+1,-1", "' @x,-1", "'-2,-1", "a=b,-1", ""]
    ]
    write(writers.csv(tmp_path / "exact.csv"), records)
    assert values(readers.csv(tmp_path / "exact.csv", types={"n": int})) == [value for _, value in records]


@pytest.mark.parametrize(
    ("record", "options", "cause"),
    [
        (("a", {"key": 1}), {}, "both have a column 'key'"),
        (("a", [1]), {}, "no form for list"),
        (("a", b"x"), {}, "no form for bytes"),
        (("a", {1: 1}), {}, "must be a str"),
        (("a", {"extra": 1}), {"columns": ["key", "value"]}, "'extra' that columns= lacks"),
    ],
)
def test_a_record_that_csv_cannot_hold_is_named(tmp_path, record, options, cause):
    with pytest.raises(UsageError, match=f"{re.escape(repr(record))}.*{cause}"):
        write(writers.csv(tmp_path / "out", **options), [("fine", 1)] * 60 + [record, ("fine", 2)])
