"""The user's code reaches workers that share nothing with the script."""

import functools
import os
import threading

import psutil
import pytest

import aiomr
from aiomr.plan import program

JOB = """
    import aiomr, os, shutil, helper
    from pkg.shapes import Box

    def mapper(key, value):
        import lazy
        yield helper.scaled(value), (Box(lazy.WORD), helper.SETTING)

    helper.SETTING = "set by the script"
    records = aiomr.from_items([1]).map(mapper)
    for name in "helper.py", "lazy.py":
        os.remove(name)
    shutil.rmtree("pkg")
    [(key, (box, setting))] = records.collect()
    print(key, type(box) is Box, box.held, setting)
"""


def test_modules_beside_the_script_travel_and_are_never_stale(cluster, run_script, tmp_path):
    for factor in (2, 3):
        (tmp_path / "pkg").mkdir()
        (tmp_path / "pkg/__init__.py").write_text("")
        (tmp_path / "pkg/base.py").write_text("from dataclasses import dataclass")
        (tmp_path / "pkg/shapes.py").write_text("from .base import *\n@dataclass\nclass Box:\n held: str")
        (tmp_path / "helper.py").write_text(f"SETTING = None\ndef scaled(n): return n * {factor}")
        (tmp_path / "lazy.py").write_text(f"WORD = 'w{factor}'")
        done = run_script(JOB, env={"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token})
        assert done.stdout == f"{factor} True w{factor} set by the script\n"


def test_two_running_jobs_keep_their_own_module_of_one_name(cluster, run_script, tmp_path):
    script = """
        import aiomr, pathlib

        def mapper(key, value):
            import twin
            yield twin.NAME, 1

        jobs = []
        for name in "ab":
            pathlib.Path("twin.py").write_text(f"import time; time.sleep(0.1); NAME = {name!r}")
            jobs.append(aiomr.from_items(range(200), 200).map(mapper).reduce(aiomr.Sum()).run(wait=False))
        print([list(job.wait().records()) for job in jobs])
    """
    done = run_script(script, env={"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token})
    assert done.stdout == "[[('a', 200)], [('b', 200)]]\n"


def test_a_module_setting_cannot_differ_between_steps(run_script, tmp_path):
    (tmp_path / "config.py").write_text("FACTOR = 1")
    script = """
        import aiomr, config
        records = aiomr.from_items([1])
        for config.FACTOR in (2, 3):
            records = records.map(lambda key, n: [(key, n * config.FACTOR)])
        records.collect()
    """
    assert "config.FACTOR was 2 for one step of this job and 3" in run_script(script, status=1).stderr


def test_an_unpicklable_variable_is_named_at_once():
    guard, settings = threading.Lock(), {"log": open(os.devnull)}  # noqa: SIM115

    def helper():
        return guard

    with settings["log"]:
        with pytest.raises(aiomr.Error, match=r"the mapper .* uses `guard`, a lock"):
            aiomr.from_items([1]).map(lambda key, value: helper())
        with pytest.raises(aiomr.Error, match=r"the reducer .* uses `settings\['log'\]`.*open file"):
            aiomr.from_items([1]).reduce(lambda key, values: settings)


def test_a_cached_function_travels(cluster):
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert aiomr.from_items([80]).map(lambda _, n: [(n, fibonacci(n))]).collect() == [(80, 23416728348467685)]


def test_a_package_that_workers_lack_is_one_clear_error(cluster, run_script, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/only_here.py").write_text("def mapper(key, value): pass")
    script = """
        import sys, aiomr
        sys.path.append(__file__.replace("script.py", "site-packages"))
        import only_here
        aiomr.from_items([1]).map(only_here.mapper).collect()
    """
    done = run_script(script, status=1, env={"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token})
    assert "needs the package 'only_here', which is not installed on worker" in done.stderr


def test_another_python_version_is_refused_before_its_code_is_loaded(cluster, monkeypatch):
    monkeypatch.setattr(program, "PYTHON", "3.7")
    with pytest.raises(aiomr.JobFailed, match=r"comes from Python 3.7, but this worker runs Python 3.1"):
        aiomr.from_items([1]).map(lambda *pair: [pair]).collect()


def test_once_runs_once_in_each_process_for_each_job(cluster):
    @aiomr.once
    def model():
        return os.getpid(), os.urandom(8)

    records = aiomr.from_items(range(20), 20).map(lambda *_: [model()]).map(lambda *pair: [pair, model()])
    first, second = set(records.collect()), set(records.collect())
    assert len(first) == len({pid for pid, _ in first})
    assert not first & second


def test_side_files_are_in_the_working_folder(cluster, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/a.txt").write_text("A")
    (tmp_path / "b.txt").write_text("B")
    records = aiomr.from_items(["tables/a.txt", "b.txt"]).map(lambda _, name: [(name, open(name).read())])  # noqa: SIM115
    assert records.collect(files=[tmp_path / "tables", tmp_path / "b.txt"]) == [
        ("tables/a.txt", "A"),
        ("b.txt", "B"),
    ]


def test_a_large_closure_travels_once_to_each_worker(two_workers):
    def written_bytes():
        return sum(
            psutil.Process(worker["pid"]).io_counters().write_chars for worker in two_workers.workers()
        )

    table, before = os.urandom(50_000_000), written_bytes()
    records = aiomr.from_items(range(1000), splits=1000).map(lambda _, n: [(n, table[n])])
    assert records.collect() == list(enumerate(table[:1000]))
    assert written_bytes() - before < 10 * len(table)  # the journal, the sockets and each worker's file


def test_values_of_the_scripts_class_come_back_without_changing_it(cluster):
    calls = []

    class Box:
        def touch(self):
            calls.append(self)

    [(_, box)] = aiomr.from_items([0]).map(lambda key, _: [(key, Box())]).sort().collect()
    box.touch()
    assert calls == [box]


def test_kept_and_stored_records_find_the_modules_of_their_classes(cluster, run_script, tmp_path):
    (tmp_path / "shapes.py").write_text("class Box: pass")
    script = """
        import aiomr, shapes
        kept = aiomr.from_items([0]).map(lambda key, _: [(key, shapes.Box())]).run()
        kept.dataset().run().dataset().write_records("stored")
        print(type(aiomr.read_records("stored").collect()[0][1]) is shapes.Box)
    """
    assert run_script(script, env={"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token}).stdout == "True\n"
