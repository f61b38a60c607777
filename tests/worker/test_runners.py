"""What user code finds in a runner, and what becomes of what it prints."""

import ctypes
import logging
import os
import random
import subprocess
import sys

import psutil
import pytest

import aiomr
from tests.faults.scenery import gate_in, open_gate, wait_for_death, waiting_at
from tests.support.waiting import wait_until


def in_a_runner(function):
    ((_, value),) = aiomr.from_items([0]).map(lambda key, _: [(key, function())]).collect()
    return value


def log_of(job):
    return "".join(log.text for log in job.logs())


def test_the_fork_server_has_no_thread_and_arrow_is_sized_for_a_slot(cluster):
    fork_server, cpus = in_a_runner(lambda: (os.getppid(), sys.modules["pyarrow"].cpu_count()))
    assert psutil.Process(fork_server).num_threads() == 1
    assert cpus == 1


def test_a_runner_has_no_token_no_input_and_not_the_folder_it_was_started_in(servers):
    with servers.start(workers=1).connect():
        environment, path, typed, hashing = in_a_runner(
            lambda: (dict(os.environ), sys.path, sys.stdin.read(), sys.flags.hash_randomization)
        )
    assert not {servers.token, servers.url} & set(environment.values())
    assert not {"", str(servers.folder)} & set(path)
    assert (typed, hashing) == ("", 0)


def test_runners_draw_different_random_numbers(cluster, tmp_path):
    gate = gate_in(tmp_path)

    def mapper(key, value):
        import numpy

        gate("both")
        yield random.random(), numpy.random.random()

    job = aiomr.from_items([0, 1], splits=2).map(mapper).run(wait=False, backups=False)
    waiting_at(tmp_path, "both", 2)
    open_gate(tmp_path, "both")
    assert len({number for pair in job.records() for number in pair}) == 4


def test_all_that_an_attempt_prints_is_in_its_log_while_it_runs(cluster, tmp_path):
    gate = gate_in(tmp_path)

    def mapper(key, value):
        print("printed é")
        logging.getLogger("mine").info("logged")
        logging.getLogger("mine").debug("hidden")
        os.write(2, b"raw \xff\n")
        subprocess.run(["echo", "a child's"])
        aiomr.increment("seen")
        gate("go")
        print("no newline", end="")

    job = aiomr.from_items([0]).map(mapper).run(wait=False, backups=False)
    live = "printed é\nINFO mine: logged\nraw \\xff\na child's\n"
    wait_until(lambda: log_of(job) == live and job.counters.get("seen") == 1)
    open_gate(tmp_path, "go")
    assert log_of(job.wait()) == live + "no newline"


def test_a_log_is_bounded_and_survives_a_crash(cluster):
    def crashing_mapper(key, value):
        print("first words")
        print("chatter\n" * 1_000_000)
        print("last words")
        ctypes.string_at(0)

    with pytest.raises(aiomr.JobFailed) as caught:
        aiomr.from_items([0]).map(crashing_mapper).run(retries=0, backups=False)
    text = caught.value.job.logs()[0].text
    assert text.startswith("first words\n") and len(text) < 100_000
    assert "characters left out" in text and "last words\nFatal Python error" in text
    assert "crashing_mapper" in text


def test_a_cancelled_attempt_takes_its_subprocesses_along(cluster, tmp_path):
    gate = gate_in(tmp_path)
    job = aiomr.from_items([0]).map(lambda k, v: [subprocess.Popen(["sleep", "600"]), gate("never")])
    job = job.run(wait=False, backups=False)
    (runner,) = waiting_at(tmp_path, "never")
    (child,) = psutil.Process(runner).children()
    job.cancel()
    wait_for_death([runner, child.pid])


def test_a_wrong_token_ends_a_worker_with_the_reason(servers, run_cli):
    servers.start_coordinator()
    done = run_cli("worker", "--url", servers.url, env={"AIOMR_TOKEN": "wrong"}, status=None)
    assert done.returncode != 0
    assert "the token is missing or wrong" in done.stderr and "Traceback" not in done.stderr
