import json
import re
from collections import Counter
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr import UsageError
from aiomr.formats import readers, writers
from aiomr.formats.lines import record_lines
from tests.formats.driving import block_of, exactly, lines_of_rows, unreadable, values, write

words = st.text('a"\\\n\x01é\u2028', max_size=3)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


@given(
    st.lists(st.tuples(st.none() | words | st.integers(), documents), max_size=3),
    st.sampled_from([1, 50]),
    st.sampled_from(["", ".jsonl", ".jsonl.zst"]),
    st.integers(20, 400),
)
def test_rows_come_back_at_any_split_size(new_path, records, times, suffix, split_bytes):
    records *= times
    write(writers.jsonl(path := new_path(suffix)), records[:1], records[1:])
    rows = [
        ({} if key is None else {"key": key}) | (value if isinstance(value, dict) else {"value": value})
        for key, value in records
    ]
    assert exactly(values(readers.jsonl(path, split_bytes=split_bytes), 2)) == exactly(rows)
    served = [json.loads(line) for line in bytes(record_lines(block_of(records))).splitlines()]
    assert exactly(served) == exactly([{"key": key, "value": value} for key, value in records])


def test_it_reads_what_python_writes(tmp_path):
    written = [2**80, -(2**64), float("nan"), "\ud800", 1e308, {"a": [None]}]
    (path := tmp_path / "a").write_text("\ufeff" + "\r\n \r\n".join(map(json.dumps, written)))
    assert exactly(values(readers.jsonl(path))) == exactly(written)


def test_bad_lines_are_bad_records(tmp_path):
    (path := tmp_path / "a").write_bytes(b'1\n{"a":\n2}\n\n3 4\n"\xe9"\n' + b"[" * 100_000 + b"\n5")
    causes = dict(unreadable(readers.jsonl(path)))
    assert list(causes) == [2, 3, 5, 6, 7]
    assert "not JSON" in causes[2] and "encoding=" in causes[6] and "nested" in causes[7]
    assert lines_of_rows(readers.jsonl(path)) == [1, 8]


def test_values_that_json_can_spell_exactly():
    value = [np.int8(1), np.array([0.5]), Counter(a=1), Decimal("1.10"), date(2024, 2, 1), (True,)]
    line = b'{"key":null,"value":[1,[0.5],{"a":1},1.10,"2024-02-01",[true]]}\n'
    assert bytes(record_lines(block_of([(None, value)]))) == line


@pytest.mark.parametrize("bad", [float("nan"), [float("inf")], b"a", {1}, {"a": {1: 2}}, 1j, "\ud800"])
@pytest.mark.parametrize("others", [0, 100])
def test_a_value_that_json_would_alter_is_named(tmp_path, bad, others):
    with pytest.raises(UsageError, match=re.escape(repr(("bad", bad)))):
        write(writers.jsonl(tmp_path / "out"), [("fine", 0.5)] * others + [("bad", bad)])


@pytest.mark.parametrize("format", ["jsonl", "parquet", "csv"])
def test_a_value_that_holds_itself_is_refused(tmp_path, format):
    loop = []
    loop += [loop, loop]
    with pytest.raises(UsageError, match="holds itself"):
        write(writers.named(format, tmp_path / "out", {}), [("a", loop)])
