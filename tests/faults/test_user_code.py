"""User code that fails, crashes, hangs or stalls."""

import ctypes
import os
import signal
import time

import pytest

import aiomr
from tests.faults.scenery import gate_in, open_gate, wait_for_death, waiting_at

MISHAPS = {
    "segfault": (lambda: ctypes.string_at(0), "SIGSEGV", {}),
    "exit": (lambda: os._exit(3), "exit status 3", {}),
    "hang": (lambda: ctypes.PyDLL(None).sleep(600), "record_timeout_s", {"record_timeout_s": 1}),
}


def lines_in(folder):
    assert os.listdir(folder.parent) == [folder.name]
    parts = sorted(folder.glob("part-*"))
    assert sorted(folder.iterdir()) == [folder / "_SUCCESS", *parts]
    return [line for part in parts for line in part.read_text().splitlines()]


def test_stop_iteration_in_a_mapper_fails_the_job(cluster):
    def mapper(key, value):
        if value == 50:
            raise StopIteration
        return [(key, value)]

    with pytest.raises(aiomr.JobFailed, match="StopIteration"):
        aiomr.from_items(range(100)).map(mapper).collect()


@pytest.mark.parametrize("step", ["mapper", "reducer"])
@pytest.mark.parametrize("mishap", ["segfault", "exit", pytest.param("hang", marks=pytest.mark.slow)])
def test_the_record_that_ends_a_runner_is_named_and_can_be_skipped(cluster, tmp_path, mishap, step):
    strike, cause, options = MISHAPS[mishap]
    words = [f"word{number:03}" for number in range(200)]
    (tmp_path / "in.txt").write_text("\n".join(words))

    def mapper(path, line):
        yield line, 1
        if (step, line) == ("mapper", "word077"):
            strike()

    def reducer(word, counts):
        if (step, word) == ("reducer", "word077"):
            strike()
        return sum(counts)

    counts = aiomr.read_text(tmp_path / "in.txt").map(mapper).reduce(reducer)
    with pytest.raises(aiomr.JobFailed) as caught:
        counts.run(retries=1, **options)
    for text in (cause, "word077", step, "in.txt, line 78" if step == "mapper" else ""):
        assert text in str(caught.value)
    job = counts.run(skip_bad_records=1, **options)
    assert sorted(job.records()) == [(word, 1) for word in words if word != "word077"]
    assert ["word077" in skip.record for skip in job.skipped] == [True]


def test_a_stalled_attempt_is_overtaken_and_killed(cluster, tmp_path):
    gate = gate_in(tmp_path)

    def mapper(key, value):
        aiomr.increment("seen")
        if (aiomr.task().attempt, value) == (0, 5):
            gate("never")
        yield value % 2, value

    job = aiomr.from_items(range(8), splits=4).map(mapper).reduce(aiomr.Sum()).run()
    assert sorted(job.records()) == [(0, 12), (1, 16)]
    assert job.stats["backups_won"] >= 1
    assert job.counters["seen"] == 8
    wait_for_death([int(mark.name.rpartition("-")[2]) for mark in tmp_path.glob("at-never-*")])


def written_with(hook, numbers, splits):
    """A dataset whose writing attempts call `hook(number)` as they render each record."""

    class Hooked:
        def __init__(self, number):
            self.number = number

        def __str__(self):
            hook(self.number)
            return self.number

    return aiomr.from_items(numbers, splits=splits).map(lambda key, number: [(None, Hooked(number))])


def test_twins_that_finish_together_write_each_record_once(cluster, tmp_path):
    gate, output, numbers = gate_in(tmp_path), tmp_path / "out" / "rows", list(map(str, range(40)))
    job = written_with(lambda number: number == "39" and gate("end"), numbers, 4).write_text(
        output, wait=False
    )
    waiting_at(tmp_path, "end", 2)
    open_gate(tmp_path, "end")
    assert job.wait().counters["write.records_out"] == 40
    assert lines_in(output) == numbers


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_task_retried_while_it_writes_leaves_no_stray_file(cluster, tmp_path, number):
    output, half_written = tmp_path / "out" / "rows", tmp_path / "half-written"
    numbers = [str(number) * 2500 for number in range(2000)]

    def crash_once(_):
        if not half_written.exists() and any(
            path.stat().st_size for path in output.parent.rglob("attempt-*")
        ):
            half_written.touch()
            os.kill(os.getpid(), number)

    job = written_with(crash_once, numbers, 1).write_text(output)
    assert half_written.exists()
    assert lines_in(output) == numbers
    assert job.counters["write.records_out"] == 2000


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_runner_ended_from_outside_costs_no_retry(cluster, tmp_path, number):
    gate = gate_in(tmp_path)
    job = (
        aiomr.from_items([1])
        .map(lambda k, v: gate("go") or [(k, v)])
        .run(wait=False, retries=0, backups=False)
    )
    (runner,) = waiting_at(tmp_path, "go")
    os.kill(runner, number)
    wait_for_death([runner])
    open_gate(tmp_path, "go")
    assert job.collect() == [(0, 1)]


@pytest.mark.slow
def test_a_worker_stays_alive_while_user_code_holds_the_gil(servers):
    servers.start_coordinator("--worker-timeout-s", 3)
    servers.start_worker("--slots", 1)

    def mapper(key, seconds):
        started = time.monotonic()
        ctypes.PyDLL(None).sleep(seconds)  # PyDLL keeps the GIL
        yield aiomr.task().attempt, time.monotonic() - started >= seconds

    with servers.connect():
        seconds = int(os.environ.get("AIOMR_TEST_GIL_S", 7))
        assert aiomr.from_items([seconds]).map(mapper).collect(retries=0) == [(0, True)]
