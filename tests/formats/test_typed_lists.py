"""Lists come to a writer as objects when they are few, and as a typed column when they are many."""

import pytest

import aiomr


@pytest.mark.parametrize("rows", [3, 300])
def test_lists_are_written_alike_however_many(inline, tmp_path, rows):
    values = [{"n": list(range(row % 3)), "words": ["a", "é"][: row % 3]} for row in range(rows)]
    records = aiomr.from_pairs([(None, value) for value in values], splits=1).map(lambda *pair: [pair])
    records.write_jsonl(tmp_path / "a.jsonl")
    records.write_parquet(tmp_path / "a.parquet")
    records.write_records(tmp_path / "a.records")
    records.map(lambda _, value: [(None, value["words"])]).write_text(tmp_path / "a.txt")
    for found in (
        aiomr.read_jsonl(tmp_path / "a.jsonl"),
        aiomr.read_parquet(tmp_path / "a.parquet"),
        aiomr.read_records(tmp_path / "a.records"),
        records.map_batches(lambda batch: batch),
    ):
        assert [value for _, value in found.collect()] == values
    assert (tmp_path / "a.txt").read_text().splitlines() == [str(value["words"]) for value in values]
