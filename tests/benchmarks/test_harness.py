"""The benchmarks' own checks can fail, and every job that needs no peer runs and gives the right output."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import report, suites
from benchmarks.digest import blocks_of, digest
from benchmarks.inputs import Input, log
from benchmarks.results import Result, Results, problems

ROOT = Path(__file__).parents[2]


def test_a_digest_ignores_order_and_nothing_else():
    def of(*lines):
        return digest(blocks_of(lines))

    assert of("a", "b", "b") == of("b", "a", "b")
    assert len({of("a", "b", "b"), of("a", "a", "b"), of("a", "b"), of("a", "b", "c")}) == 4


def test_disorder_is_caught_across_blocks():
    digest([[b"a2", b"b2"], [b"b1"]], slice(0, 1))
    with pytest.raises(ValueError, match="out of order"):
        digest([[b"a", b"c"], [b"b"]], slice(0, 1))


def test_inputs_follow_the_seed(tmp_path):
    def content(cache, seed):
        return [
            path.read_bytes() for path in sorted(Input(log, 100).folder(tmp_path / cache, 1, seed).iterdir())
        ]

    assert content("a", 0) == content("b", 0) != content("a", 1)


def test_the_report_shows_misses_losses_and_disagreement(tmp_path):
    results = Results(tmp_path / "results.json")
    results.store("main", "wc", "aiomr", Result([2.0, 9.0, 1.0], digest="x"))
    results.store("main", "wc", "spark", Result([8.0], digest="x"))
    results.store("main", "wc", "ray", Result(over_s=30))
    assert not problems(suites.load("main").jobs[0], results.row("main", "wc"))
    results.store("main", "wc", "loop", Result([1.0], digest="y"))
    page = tmp_path / "benchmarks.md"
    page.write_text(f"before\n{report.BEGIN}\nstale\n{report.END}\nafter\n")

    report.write_report(page, suites.load_all(), results, scale=1, seed=0)

    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| wc | 4.00x, met | over 15.00x, met | 0.50x, **missed** | not measured |" in text
    assert "| main/wc | plain loop | 1.00 s | 2.00 s |" in text
    assert "the outputs differ" in text
    assert "over 30 s" in [each.text for each in ElementTree.parse(page.with_suffix(".svg")).iter()]


def digests_of(cache, *names):
    options = ["--scale", "0.002", "--repeat", "1", "--engines", "aiomr,aiomr-http,loop", "--cache", cache]
    command = [sys.executable, "-m", "benchmarks", *names, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found = [line for line in done.stdout.splitlines() if line.startswith("**")]
    assert done.returncode == 0, [*found, *map(Path.read_text, cache.glob("*.log")), done.stderr]
    rows = json.loads(next(cache.glob("results-*.json")).read_text())
    return {job: {result["digest"] for result in row.values()} for job, row in rows.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in suites.load_all() if name not in ("main", "batches")])
def test_the_columns_of_every_job_agree(name, tmp_path):
    digests = digests_of(tmp_path, name)
    for job in suites.load(name).jobs:
        assert len(digests[f"{name}/{job.name}"]) == 1 or job.expect  # which the harness has checked


@pytest.mark.slow
def test_records_and_batches_agree_with_the_plain_loop(tmp_path):
    digests = digests_of(tmp_path, "main", "batches")
    assert [len(each) for each in digests.values()] == [1] * 8
    for name in ("wc", "agg", "sort"):
        assert digests[f"batches/{name}-arrow"] == digests[f"main/{name}"]
