"""`on_ray` and `on_slurm`, against the real systems."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from contextlib import closing, suppress

import psutil
import pytest

import aiomr
from aiomr.clusters.keeping import serve_node
from tests.deploy import manual
from tests.deploy.hosts import until_up
from tests.deploy.lenders import Ray, Slurm
from tests.support.gates import GATE_SOURCE, Gate
from tests.support.programs import AIOMR, write_script
from tests.support.waiting import wait_until

# The first half of its map tasks finish, and the others wait at the gate.
SCRIPT = """
import json, sys, aiomr
folder = sys.argv[1]

def mapper(position, number):
    if number >= 400:
        gate(folder)
    yield number % 7, number

with OPENING as cluster:
    numbers = aiomr.from_items(range(800), splits=8)
    job = numbers.map(mapper).reduce(aiomr.Sum()).run(wait=False, retries=0)
    with open(folder + "/cluster.json", "w") as file:
        json.dump([cluster.url, cluster.token], file)
    with open(folder + "/result.json", "w") as file:
        json.dump(sorted(job.wait().records()), file)
"""


def started(kind):
    with closing(kind(kind.__name__.lower())) as lender:
        lender.start()
        yield lender


@pytest.fixture(scope="module")
def ray():
    yield from started(Ray)


@pytest.fixture(scope="module")
def slurm():
    yield from started(Slurm)


@pytest.fixture(params=["ray", "slurm"])
def lender(request):
    return request.getfixturevalue(request.param)


class Midway:
    """A script whose job is held at the gate."""

    def __init__(self, lender, folder):
        self.lender, self.gate = lender, Gate(folder)
        script = write_script(folder, GATE_SOURCE + SCRIPT.replace("OPENING", lender.opening))
        self.script = lender.host.start([sys.executable, script, folder], lender.env)
        note = folder / "cluster.json"
        until_up(self.script, lambda: self.gate.reached() and note.exists() and note.read_text())
        self.url, self.token = json.loads(note.read_text())

    def two_workers(self, without=None):
        def listed():
            with self.lender.host.entered(), aiomr.connect(self.url, self.token) as cluster:
                workers = cluster.workers()
            return len(workers) == 2 and without not in [worker["id"] for worker in workers] and workers

        return until_up(self.script, listed)

    def command_lines(self):
        lines = []
        for pid in self.lender.host.pids():
            with suppress(psutil.NoSuchProcess):
                lines.append(" ".join(psutil.Process(pid).cmdline()))
        return lines

    def check_all_is_given_back(self):
        self.lender.wait_until_idle()
        wait_until(lambda: not any("-m aiomr." in line for line in self.command_lines()))


@pytest.mark.service
def test_a_job_is_exact_though_workers_are_killed_and_taken_back(lender, tmp_path):
    run = Midway(lender, tmp_path)
    killed, taken = run.two_workers()
    assert any("-m aiomr.worker" in line for line in run.command_lines())
    assert not any(run.token in line for line in run.command_lines())
    os.kill(killed["pid"], signal.SIGKILL)
    run.two_workers(without=killed["id"])
    lender.take_back(taken)
    run.two_workers(without=taken["id"])
    run.gate.open()
    assert run.script.wait(120) == 0, run.script.log.read_text()
    expected = [[key, sum(range(key, 800, 7))] for key in range(7)]
    assert json.loads((tmp_path / "result.json").read_text()) == expected
    run.check_all_is_given_back()


@pytest.mark.service
def test_a_killed_script_gives_everything_back(lender, tmp_path):
    run = Midway(lender, tmp_path)
    run.script.kill()
    run.check_all_is_given_back()


@pytest.mark.service
def test_slurm_jobs_end_when_nothing_is_left_to_cancel_them(slurm, tmp_path):
    run = Midway(slurm, tmp_path)
    (host,) = psutil.Process(run.script.pid).children()
    host.kill()
    run.script.kill()
    run.check_all_is_given_back()


@pytest.mark.service
def test_the_manuals_example_on_slurm(slurm):
    assert slurm.run_script(manual.block("python", "on_slurm")).stdout == "[(0, 2450), (1, 2500)]\n"


@pytest.mark.service
def test_the_manuals_example_on_ray(ray):
    assert ray.run_script(manual.block("python", "on_ray")).stdout == "[(0, 2450), (1, 2500)]\n"


@pytest.mark.service
def test_a_scripts_own_ray_is_kept_and_its_jobs_finish_at_exit(ray, tmp_path):
    done = ray.run_script(f"""
        import aiomr, aiomr.api.cluster, ray  # so that Ray is the first to hear of the exit
        ray.init("auto")
        try:
            aiomr.on_ray(slots=64, workers=1, timeout_s=0.5)
        except aiomr.ClusterError as error:
            print(error, ray.is_initialized())
        print([worker["slots"] for worker in aiomr.on_ray().workers()])
        aiomr.from_pairs([("a", 1)]).write_text({str(tmp_path / "out.txt")!r}, wait=False)
    """)
    assert "a Ray node with 64 free CPUs (the largest has 2 in all) True\n" in done.stdout
    assert "[2]" in done.stdout.splitlines()
    assert (tmp_path / "out.txt").read_text() == "a\t1\n"


@pytest.mark.service
@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("sbatch_args=['--partition=none']", "invalid partition"),
        ("host='10.77.0.9'", "cannot listen on 10.77.0.9"),
        ("memory='9GB'", "Memory specification can not be satisfied"),
        ("sbatch_args=['--hold'], timeout_s=1", "no worker started in 1 s"),
        ("sbatch_args=['--export=PYTHONHOME=/nowhere']", "ended before its worker joined"),
    ],
)
def test_slurm_jobs_that_cannot_work_are_explained_and_cancelled(slurm, args, words):
    assert words in slurm.run_script(f"import aiomr; aiomr.on_slurm({args})", status=1).stderr
    slurm.wait_until_idle()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": 0}, "workers must be"),
        ({"slots": "2"}, "slots must be"),
        ({"sbatch_args": "--time=5"}, "a list of str"),
        ({"sbatch_args": ["--time", 5]}, "a list of str"),
        ({"sbatch_args": ["--array=1-4"]}, "cannot have --array"),
        ({"host": "0.0.0.0"}, "host must be"),
        ({"timeout_s": -1}, "timeout_s must be"),
        ({}, "sinfo is not on PATH"),
    ],
)
def test_wrong_calls_are_refused(options, words, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(aiomr.Error, match=words):
        aiomr.on_slurm(**options)


def test_without_ray_the_extra_is_named(run_script):
    done = run_script("import sys, aiomr; sys.modules['ray'] = None; aiomr.on_ray()", status=1)
    assert "install aiomr with its `ray` extra" in done.stderr


def test_a_node_that_cannot_reach_the_coordinator_says_so():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        fields = {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}", "token": "t", "slots": 1}
        with pytest.raises(aiomr.ClusterError, match=r"cannot reach the coordinator at .* pass host="):
            asyncio.run(serve_node(fields, granted_bytes=None, orphan_s=1))


@pytest.mark.service
def test_a_task_that_failed_on_slurm_can_be_replayed_here(slurm):
    source = """
        import aiomr
        aiomr.on_slurm(memory="500MB")
        aiomr.from_items([0]).map(lambda _, n: [(1 / n, n)]).run(retries=0)
    """
    words = re.search(r"aiomr (replay \S+ \S+)", slurm.run_script(source, status=1).stderr)[1].split()
    slurm.wait_until_idle()
    assert "ZeroDivisionError" in slurm.run(*AIOMR, *words, status=1).stderr
