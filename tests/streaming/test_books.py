"""Real programs on real text give what `mapper | LC_ALL=C sort | reducer` gives."""

import importlib.util
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.suites.streaming import AWK, PYTHON
from tests.support.programs import run

needs_mrjob = pytest.mark.skipif(not importlib.util.find_spec("mrjob"), reason="needs mrjob")


@pytest.fixture
def books(shared_data):
    return sorted(map(str, (shared_data / "books").iterdir()))


def piped(paths, mapper, reducer):
    each = f'for path in {shlex.join(paths)}; do {mapper} < "$path"; done'
    return run(["bash", "-o", "pipefail", "-ec", f"{each} | LC_ALL=C sort | {reducer}"], text=False).stdout


@pytest.mark.parametrize(
    ("interpreter", "sources"), [("awk -f", AWK), (f"{sys.executable} -E", PYTHON)], ids=["awk", "python"]
)
def test_word_count(stream, books, interpreter, sources):
    Path("m").write_text(sources[0])
    Path("r").write_text(sources[1])
    mapper, reducer = f"{interpreter} m", f"{interpreter} r"
    expected = piped(books, mapper, reducer)
    options = ["-input", *books, "-files", "m,r", "-mapper", mapper, "-reducer", reducer]
    assert stream(options) == [expected]
    parts = stream([*options, "-combiner", reducer, "-numReduceTasks", 3])
    assert all(parts) and sorted(b"".join(parts).splitlines()) == expected.splitlines()


def test_a_keys_lines_come_in_the_order_that_sort_gives(stream, books):
    mapper = """awk 'NF { print $1 "\\t" $2 "\\t" $3 }'"""
    assert stream(["-input", *books, "-mapper", mapper, "-reducer", "uniq -c"]) == [
        piped(books, mapper, "uniq -c")
    ]


@pytest.mark.slow
@needs_mrjob
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("mr_wc", [["mapper", "reducer"]]),
        ("mr_word_freq_count", [["mapper", "combiner", "reducer"]]),
        ("mr_most_used_word", [["mapper", "combiner", "reducer"], ["reducer"]]),
        ("mr_next_word_stats", [["mapper", "combiner", "reducer"], ["reducer"]]),
    ],
)
def test_mrjobs_examples(stream, books, name, steps):
    examples = Path(importlib.util.find_spec("mrjob").origin).with_name("examples")
    files = [shutil.copy(examples / each, ".") for each in (f"{name}.py", "stop_words.txt")]
    paths = sorted(books, key=os.path.getsize)[:2]
    for number, roles in enumerate(steps):
        commands = {role: f"{sys.executable} -E {name}.py --step-num={number} --{role}" for role in roles}
        options = [word for role, command in commands.items() for word in (f"-{role}", command)]
        expected = piped(paths, commands.get("mapper", "cat"), commands["reducer"])
        assert expected and stream(["-input", *paths, "-file", *files, *options]) == [expected]
        paths = stream.job.files


@pytest.mark.slow
@pytest.mark.parametrize("page", ["streaming.md", pytest.param("migrating.md", marks=needs_mrjob)])
def test_the_manuals_examples_print_what_it_shows(page, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    for name, source in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', text, re.S):
        (tmp_path / name).write_text(source)
    lines = "".join(re.findall(r"```console\n(.*?)```", text, re.S)).splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith(("$ ", "> ")))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = run(["bash", "-ec", script], cwd=tmp_path, env={"PATH": path})
    assert done.stdout.splitlines() == [line for line in lines if not line.startswith(("$ ", "> "))]
