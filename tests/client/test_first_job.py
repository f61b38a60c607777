"""A first job works wherever a user would try it."""

import re
import sys

import pytest

import aiomr
from tests.support.programs import run

COUNTS = "[('a', 2), ('b', 2), ('c', 1)]\n"
DATASET = """aiomr.from_items(["a b", "b", "a c"]).map(lambda _, line: [(word, 1) for word in line.split()])\
.reduce(lambda word, ones: sum(ones))"""
PUBLISHED = {"A": 509, "ABOUT": 2, "ACT": 8, "ACTRESS": 1, "the": 29748}


def test_a_script_needs_no_main_guard(run_script):
    done = run_script(f"import aiomr\nprint('once')\nprint(sorted({DATASET}.collect()))")
    assert (done.stdout, done.stderr) == ("once\n" + COUNTS, "")


def test_python_dash_c(tmp_path):
    done = run([sys.executable, "-c", f"import aiomr; print(sorted({DATASET}.collect()))"], cwd=tmp_path)
    assert done.stdout == COUNTS


def test_inside_a_running_event_loop(run_script):
    source = f"""
        import asyncio, aiomr

        async def main():
            print(sorted({DATASET}.collect()))
            job = await {DATASET}.run(wait=False)
            print(sorted([pair async for pair in job.records()]))

        asyncio.run(main())
    """
    assert run_script(source).stdout == COUNTS * 2


def test_a_module_in_the_working_folder_does_not_replace_one_that_the_host_needs(tmp_path, run_script):
    (tmp_path / "uvloop.py").write_text("raise SystemExit('not the real one')")
    assert run_script(f"import aiomr\nprint(sorted({DATASET}.collect()))").stdout == COUNTS


def test_a_small_job_imports_nothing_heavy_in_the_script(run_script):
    source = f"""
        import sys, aiomr
        {DATASET}.collect()
        print([name for name in ("aiohttp", "asyncio", "numpy", "pyarrow", "rich") if name in sys.modules])
    """
    assert run_script(source).stdout == "[]\n"


def test_importing_aiomr_starts_nothing(run_script, tmp_path):
    source = "import aiomr, psutil\naiomr.local\nprint(psutil.Process().children())"
    assert run_script(source, env={"AIOMR_HOME": str(tmp_path / "home")}).stdout == "[]\n"
    assert not (tmp_path / "home").exists()


def check_books(shared_data):
    def words(path, line):
        for word in re.findall(r"[^\W\d_]+", line):
            yield word, 1

    counts = dict(aiomr.read_text(shared_data / "books").map(words).reduce(aiomr.Sum()).collect())
    assert {word: counts[word] for word in PUBLISHED} == PUBLISHED
    assert (len(counts), sum(counts.values())) == (22_107, 623_948)


@pytest.mark.parametrize("where", ["cluster", "inline"])
def test_the_books_give_the_published_counts(where, request, shared_data):
    request.getfixturevalue(where)
    check_books(shared_data)


def test_the_books_on_two_workers_started_from_the_command_line(servers, shared_data):
    with servers.start(workers=2).connect() as cluster:
        assert sorted(worker["name"] for worker in cluster.workers()) == ["w0", "w1"]
        check_books(shared_data)
