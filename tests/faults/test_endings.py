"""However a script or a part of its cluster ends, no process is left, and finished work is kept."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.faults.scenery import children, wait_for_death
from tests.support.programs import write_script
from tests.support.servers import kill_tree
from tests.support.waiting import wait_until

SCRIPT = """
    import ctypes, os, subprocess, sys, time
    import aiomr

    workers, resume = int(sys.argv[1]), sys.argv[2:]

    def mapper(key, number):
        time.sleep(0.03)
        with open("mapped", "a") as mapped:
            print(number, file=mapped)
        yield number % 2, number

    def reducer(key, numbers):
        if not os.path.exists("go"):
            subprocess.Popen(["sleep", "600"])
            with open("stuck", "a") as stuck:
                print(os.getpid(), aiomr.task().job_id, file=stuck)
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        return sum(numbers)

    with aiomr.local(workers=workers, slots=1):
        sums = aiomr.from_items(range(8), splits=4).map(mapper).reduce(reducer, partitions=1)
        sums.write_text("out/sums.txt", backups=False, resume=resume[0] if resume else None)
"""


@pytest.fixture
def stuck(tmp_path):
    """Starts the script, and returns once its reducer has a child and holds the GIL."""
    scripts = []

    def start(workers):
        command = [sys.executable, write_script(tmp_path, SCRIPT), str(workers)]
        scripts.append(
            subprocess.Popen(command, cwd=tmp_path, start_new_session=True, stderr=subprocess.DEVNULL)
        )
        mark = tmp_path / "stuck"
        runner, job = wait_until(lambda: mark.exists() and mark.read_text().split())
        return scripts[-1], psutil.Process(int(runner)), job

    yield start
    for script in scripts:
        kill_tree(script)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_an_ended_script_leaves_no_process_and_can_be_resumed(stuck, run_script, tmp_path, number, workers):
    script, _, job = stuck(workers)
    family = children(script.pid, recursive=True)
    os.killpg(script.pid, number)
    assert script.wait(60) != 0
    wait_for_death(family)
    assert list(tmp_path.glob("out/*")) == []
    (tmp_path / "go").touch()
    run_script(SCRIPT, workers, job)
    assert (tmp_path / "out" / "sums.txt").read_text() == "0\t12\n1\t16\n"
    assert len((tmp_path / "mapped").read_text().split()) == 8


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_killed_host_leaves_no_process_and_its_script_fails(stuck, workers):
    script, _, _ = stuck(workers)
    family = children(script.pid, recursive=True)
    os.kill(children(script.pid)[0], signal.SIGKILL)
    wait_for_death(family)
    assert script.wait(60) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_fork_server_takes_its_runners_along_and_is_replaced(stuck, tmp_path, number):
    script, runner, _ = stuck(1)
    family = children(runner.ppid(), recursive=True)
    assert len(family) == 2
    (tmp_path / "go").touch()
    runner.parent().send_signal(number)
    wait_for_death(family)
    assert script.wait(60) == 0
    assert (tmp_path / "out" / "sums.txt").read_text() == "0\t12\n1\t16\n"
