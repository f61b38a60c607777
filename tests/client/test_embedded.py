"""The life of a local cluster: it ends with its program, and leaves only what can be resumed."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

import aiomr
from aiomr.api.cluster import current
from aiomr.clusters import folders
from tests.support.gates import GATE_SOURCE
from tests.support.programs import write_script

HELD = "aiomr.from_items([1]).map(lambda k, v: gate(HERE) or [(k, v)])"
FAILS_AT_THREE = """
    import sys, aiomr
    mended = len(sys.argv) > 1
    numbers = aiomr.from_items(range(4), splits=4).map(lambda _, n: [(n, "new" if mended else "old"[n])])
    print(numbers.collect(retries=0, max_slots=1, resume=sys.argv[1] if mended else None))
"""
BREAKS_THE_WORKER = """
import sys
if "aiomr.clusters.host" in sys.orig_argv:
    import asyncio
    from aiomr.clusters.direct import DirectLine
    from aiomr.coordinator.server import Coordinator

    async def sync(self, message, sync=DirectLine.sync):
        orders = await sync(self, message)
        if orders.assignments:
            raise RuntimeError("the worker broke")
        return orders

    async def close(self, close=Coordinator.close):
        await asyncio.sleep(0.3)  # so that any answer about the job gets out first
        await close(self)

    DirectLine.sync, Coordinator.close = sync, close
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AIOMR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def start(tmp_path):
    """Starts a script that has `gate` and `HERE`."""
    processes = []

    def start(source):
        whole = f"{GATE_SOURCE}\nimport aiomr\nHERE = {str(tmp_path)!r}\n{textwrap.dedent(source)}"
        command = [sys.executable, write_script(tmp_path, whole, "held.py")]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def job_id(text):
    return re.search(r"j-[0-9a-f]+", text)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_output(number, start, gate, wait_until, tmp_path, home, run_cli):
    script = start(f"{HELD}.write_text('out')")
    wait_until(gate.reached)
    family = psutil.Process(script.pid).children(recursive=True)
    os.killpg(script.pid, number)
    script.communicate()
    assert len(family) >= 2
    wait_until(lambda: all(map(is_gone, family)))
    assert not [path for path in tmp_path.iterdir() if "out" in path.name]
    [marker] = home.glob("clusters/*/submitted/*")
    assert "cancelled" in run_cli("status", marker.name).stdout


@pytest.mark.slow
def test_ctrl_c_cancels_only_the_awaited_job(start, gate, wait_until):
    script = start(f"""
        other = aiomr.from_items([7]).map(lambda k, v: gate(os.path.join(HERE, "b")) or [(k, v)])
        os.mkdir("b")
        with aiomr.local(slots=2) as cluster:
            other = other.run(wait=False, backups=False)
            try:
                {HELD}.run()
            except KeyboardInterrupt:
                print([job.state for job in cluster.jobs()])
                open("b/open", "w").close()
                print(other.collect())
    """)
    wait_until(gate.reached)
    os.killpg(script.pid, signal.SIGINT)
    output, errors = script.communicate()
    assert output == "['running', 'cancelled']\n[(0, 7)]\n"
    assert "resume=" in errors


def test_a_normal_exit_waits_for_jobs_and_tells_of_failures(start, gate, tmp_path):
    script = start(f"""
        {HELD}.write_text("out.txt", wait=False)
        aiomr.from_items([0]).map(lambda k, v: [(k, 1 / v)]).run(wait=False, retries=0)
        print("last line", flush=True)
    """)
    assert script.stdout.readline() == "last line\n"
    gate.open()
    assert "ZeroDivisionError" in script.communicate()[1]
    assert (tmp_path / "out.txt").read_text() == "0\t1\n"


@pytest.mark.slow
def test_an_uncaught_exception_waits_for_nothing(start):
    script = start(f"{HELD}.run(wait=False)\nraise ValueError")
    script.communicate()
    assert script.returncode == 1


def test_a_good_run_leaves_no_state(run_script, home):
    run_script("import aiomr\naiomr.from_items([1]).run()")
    run_script("import aiomr\naiomr.from_items([1])")
    assert list((home / "clusters").iterdir()) == []


def test_building_a_dataset_starts_nothing(run_script):
    source = """
        import aiomr, psutil
        aiomr.from_items([1]).map(lambda k, v: [(k, v)]).reduce(aiomr.Sum())
        print(psutil.Process().children())
    """
    assert run_script(source).stdout == "[]\n"


def test_resume_from_another_process(run_script, home):
    job = job_id(run_script(FAILS_AT_THREE, status=1).stderr)
    [folder] = (home / "clusters").iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    done = run_script(FAILS_AT_THREE, job)
    assert done.stdout == "[(0, 'o'), (1, 'l'), (2, 'd'), (3, 'new')]\n"
    assert "3" in done.stderr


@pytest.mark.slow
def test_resume_finds_what_every_earlier_worker_held(run_script):
    source = """
        import sys, aiomr
        earlier = sys.argv[1] if len(sys.argv) > 1 else None
        if not earlier:
            aiomr.local(workers=3, slots=1)
        ages = aiomr.from_items(range(12), splits=12).map(lambda _, n: [("new" if earlier else "old", 1)])
        print(ages.reduce(lambda _, ones: sum(ones) if earlier else 1 / 0).collect(retries=0, resume=earlier))
    """
    job = job_id(run_script(source, status=1).stderr)
    assert run_script(source, job).stdout == "[('old', 12)]\n"


@pytest.mark.slow
def test_resuming_an_unknown_job(run_script):
    assert "j-nothing" in run_script(FAILS_AT_THREE, "j-nothing", status=1).stderr.splitlines()[-1]


@pytest.mark.slow
def test_commands_reach_a_script_that_still_runs(start, gate, wait_until, run_cli):
    script = start(f"job = {HELD}.run(wait=False)\nprint(job.id, flush=True)\njob.wait()")
    job = script.stdout.readline().strip()
    assert "running" in run_cli("status", job).stdout
    run_cli("cancel", job)
    assert "cancelled" in script.communicate()[1]


def test_a_forked_child_uses_the_cluster_and_does_not_close_it(run_script):
    source = """
        import os, sys, aiomr
        with aiomr.local(slots=1):
            print(aiomr.from_items(["a"]).collect(), flush=True)
            if not os.fork():
                print(aiomr.from_items(["b"]).collect())
                sys.exit()
            os.wait()
            print(aiomr.from_items(["c"]).collect())
    """
    assert run_script(source).stdout == "[(0, 'a')]\n[(0, 'b')]\n[(0, 'c')]\n"


def test_the_token_is_in_no_command_line_or_environment(two_workers):
    family = psutil.Process(two_workers.workers()[0]["pid"]).parent()
    for process in [family, *family.children(recursive=True)]:
        assert two_workers.token not in f"{process.cmdline()} {process.environ()}"


def test_a_host_that_cannot_start_says_why(run_script, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "uvloop.py").write_text("raise ImportError('this uvloop is broken')")
    done = run_script("import aiomr\naiomr.from_items([1]).run()", env={"PYTHONPATH": "broken"}, status=1)
    assert "aiomr.ClusterError" in done.stderr and "this uvloop is broken" in done.stderr


def test_a_host_that_crashes_in_mid_job_says_why(run_script, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "sitecustomize.py").write_text(BREAKS_THE_WORKER)
    done = run_script("import aiomr\naiomr.from_items([1]).run()", env={"PYTHONPATH": "broken"}, status=1)
    assert "aiomr.ClusterError" in done.stderr and "RuntimeError: the worker broke" in done.stderr
    assert "cancelled" not in done.stderr


def test_a_killed_host_is_an_error(gate):
    with aiomr.local(slots=1, memory="512MB") as cluster:
        [worker] = cluster.workers()
        assert (worker["slots"], worker["memory_bytes"]) == (1, 512_000_000)
        os.kill(worker["pid"], signal.SIGKILL)
        with pytest.raises(aiomr.Error, match="killed by signal 9"):
            aiomr.from_items([1]).run()


def test_a_chosen_state_folder_has_one_owner_and_outlives_it(tmp_path, inline):
    cluster = aiomr.local(slots=1, state_dir=tmp_path / "state")
    assert current() is cluster
    job = aiomr.from_items(["a"]).run()
    with pytest.raises(aiomr.Error, match="in use"):
        aiomr.local(state_dir=tmp_path / "state")
    cluster.close()
    assert current() is inline
    with pytest.raises(aiomr.Error, match="closed"):
        job.collect()
    with aiomr.local(slots=1, state_dir=tmp_path / "state") as again:
        assert again.job(job.id).collect() == [(0, "a")]


def test_only_old_and_unused_state_is_swept(tmp_path):
    old, recent, in_use = (folders.new_folder() for _ in range(3))
    chosen = folders.chosen_folder(str(tmp_path / "chosen"))
    assert in_use.lock()
    long_ago = time.time() - 8 * 24 * 3600
    for path in (old.path, in_use.path, f"{in_use.path}/owner.lock", chosen.path):
        os.utime(path, (long_ago, long_ago))
    folders.sweep()
    in_use.let_go()
    assert [os.path.exists(one.path) for one in (old, recent, in_use, chosen)] == [False, True, True, True]
