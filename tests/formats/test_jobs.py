"""Formats through the whole engine."""

import json
import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import aiomr
from benchmarks import paper_sort
from examples.custom_sink import FilePerKey
from tests.support.programs import run

ROOT = Path(__file__).parents[2]


def lines_in(path):
    return [line for _, line in aiomr.read_text(path).collect()]


def test_a_table_converts_through_every_format_of_rows(cluster, tmp_path):
    text = "id,name\n" + "".join(f'{n:03},"a,\n{n}"\n' for n in range(5000))
    (tmp_path / "a.csv").write_text(text)
    aiomr.read_csv(tmp_path / "a.csv").write_parquet(tmp_path / "b")
    aiomr.read_parquet(tmp_path / "b").map_batches(lambda batch: batch).write_jsonl(tmp_path / "c.jsonl.gz")
    aiomr.read_jsonl(tmp_path / "c.jsonl.gz").write_csv(tmp_path / "d.csv")
    assert (tmp_path / "d.csv").read_text() == text


@pytest.mark.parametrize("name", ["out", "out.txt"])
def test_a_failed_job_leaves_the_old_output_and_a_job_may_overwrite_its_input(cluster, tmp_path, name):
    aiomr.from_pairs([(None, n) for n in range(6)], splits=3).write_text(path := tmp_path / name)
    for mapper in (lambda _, n: [(None, 1 / (int(n) - 5))], lambda _, n: [(None, "\n" * (n == "5"))]):
        with pytest.raises(aiomr.JobFailed):
            aiomr.read_text(path).map(mapper).write_text(path, overwrite=True, retries=0)
        assert lines_in(path) == list("012345")
        assert os.listdir(tmp_path) == [name]
    aiomr.read_text(path).map(lambda _, n: [(None, n * 2)]).write_text(path, overwrite=True)
    assert lines_in(path) == [digit * 2 for digit in "012345"]


def test_an_existing_output_is_refused_before_any_work(cluster, tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    with pytest.raises(aiomr.Error, match="already exists"):
        aiomr.from_items([1]).map(lambda *_: (tmp_path / "ran").touch()).write_text(tmp_path / "a.txt")
    assert os.listdir(tmp_path) == ["a.txt"]


@pytest.mark.parametrize("format", ["text", "csv", "jsonl", "parquet", "records"])
def test_empty_input_gives_a_valid_empty_output(cluster, tmp_path, format):
    (tmp_path / "empty").touch()
    counts = aiomr.read_text(tmp_path / "empty").reduce(aiomr.Count(), partitions=3)
    getattr(counts, f"write_{format}")(tmp_path / "out")
    assert getattr(aiomr, f"read_{format}")(tmp_path / "out").collect() == []


def test_a_bad_row_is_named_or_skipped(cluster, tmp_path):
    (path := tmp_path / "a.csv").write_text('a,n\n"x\ny",1\nragged\nz,2\n')
    with pytest.raises(aiomr.JobFailed, match=r"a\.csv, line 4"):
        aiomr.read_csv(path).count()
    job = aiomr.read_csv(path).run(skip_bad_records=1)
    assert [row["n"] for _, row in job.records()] == ["1", "2"]
    assert [(bad.path, bad.line) for bad in job.skipped] == [(str(path), 4)]


def test_the_command_line_picks_formats_by_extension(run_cli, tmp_path):
    (tmp_path / "SALES.CSV").write_text("Sales\ncity;n\nOslo;1\nOslo;2\n")
    (tmp_path / "job.py").write_text("def mapper(path, row):\n    yield row['city'], row['n']\n")
    run_cli("run", "job.py", "SALES.CSV", "--skip-rows", "1", "--types", "n=int", "-o", "out.jsonl")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert list(rows) == [{"key": "Oslo", "value": 1}, {"key": "Oslo", "value": 2}]


def test_a_source_needs_no_base_class_and_may_reuse_what_it_yields(cluster):
    class Growing:
        def splits(self):
            return range(2)

        def read(self, split):
            items = []
            for number in range(2):
                items.append(number)
                yield split, items

    assert aiomr.read(Growing()).collect() == [(0, [0]), (0, [0, 1]), (1, [0]), (1, [0, 1])]


def test_a_split_goes_to_the_worker_that_its_source_names(two_workers, wait_until):
    wait_until(lambda: len(two_workers.workers()) == 2)
    names = [worker["name"] for worker in two_workers.workers()]

    class Placed(aiomr.Source):
        def __init__(self, name):
            self.name = name

        def splits(self):
            return [self.name]

        def hosts(self, split):
            return [split]

        def read(self, split):
            yield split, aiomr.task().worker

    for name in names:
        assert aiomr.read(Placed(name)).collect(backups=False) == [(name, name)]


def test_the_examples_of_the_manual(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.S)
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_the_example_source(tmp_path):
    shards = {"a": [("ann", 1)] * 100_001, "b": [("ann", 5), ("bo", 7)], "c": []}
    for name, orders in shards.items():
        with closing(sqlite3.connect(tmp_path / name)) as database, database:
            database.execute("CREATE TABLE orders(customer, cents)")
            database.executemany("INSERT INTO orders VALUES (?, ?)", orders)
    done = run([sys.executable, ROOT / "examples/custom_source.py", "n1=a", "n2=b", "n2=c"], cwd=tmp_path)
    assert sorted(done.stdout.splitlines()) == ["ann\t100006", "bo\t7"]


def test_the_example_sink(tmp_path):
    (tmp_path / "text").write_text("Bee ant\nape ant 42\n")
    run([sys.executable, ROOT / "examples/custom_sink.py", "text", "out"], cwd=tmp_path)
    found = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert found == {"a.txt": "ant\nape\n", "b.txt": "bee\n"}


def test_the_example_sink_bears_twins_and_a_repeated_commit(tmp_path):
    sink = FilePerKey(tmp_path)
    winner, loser = (sink.write(iter([("../a", [text])])) for text in ("winner", "loser"))
    assert sink.commit([winner]) == sink.commit([winner])
    sink.abort([loser])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"..%2Fa.txt": "winner\n"}


def test_the_papers_sort_in_small(tmp_path):
    done = run(
        [sys.executable, "-m", "benchmarks.paper_sort", "--size", "5MB", "--folder", tmp_path], cwd=ROOT
    )
    assert "sorted 50,000 records" in done.stdout


def test_the_check_of_the_papers_sort_can_fail(tmp_path):
    expected = paper_sort.generate(path := tmp_path / "a", 50)
    assert "out of order" in paper_sort.problem_with([path], 50, expected)
    whole = b"".join(sorted(path.read_bytes()[at : at + 100] for at in range(0, 5000, 100)))
    for data, problem in ((whole[100:], "49 records"), (whole[:-2] + b"??", "checksum"), (whole, "None")):
        path.write_bytes(data)
        assert problem in str(paper_sort.problem_with([path], 50, expected))
