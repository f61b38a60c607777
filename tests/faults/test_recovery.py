"""Workers, coordinators and files that are lost while a job runs."""

import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import aiomr
from tests.faults import scenery
from tests.faults.scenery import (
    files_in,
    gate_in,
    open_gate,
    tallied,
    tally_in,
    wait_for_death,
    waiting_at,
    worker_of,
)
from tests.support.waiting import wait_until

NUMBERS = range(4000)
SUMS = [(key, sum(NUMBERS[key::50])) for key in range(50)]


def sums(before_map=lambda number: None, before_reduce=lambda key: None):
    def mapper(_, number):
        before_map(number)
        aiomr.increment("mapped")
        yield number % 50, number

    def reducer(key, numbers):
        before_reduce(key)
        aiomr.increment("reduced")
        return sum(numbers)

    return aiomr.from_items(NUMBERS, splits=8).map(mapper).reduce(reducer, partitions=12)


def assert_exact(job):
    assert sorted(job.records()) == SUMS
    assert (job.counters["mapped"], job.counters["reduced"]) == (len(NUMBERS), 50)


def done(job, stage):
    return next((view.done for view in job.view.stages if view.name == stage), 0)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two workers whose files the test may damage."""
    folder = tmp_path_factory.mktemp("pair")
    with aiomr.local(workers=2, slots=1, state_dir=folder) as cluster:
        cluster.folder = folder
        yield cluster


@pytest.mark.parametrize("damage", [scenery.delete, scenery.truncate, scenery.flip])
def test_a_damaged_shuffle_file_is_made_again(pair, tmp_path, damage):
    gate, earlier = gate_in(tmp_path), set(files_in(pair.folder, "outputs"))
    tally = tally_in(tmp_path)

    def before_map(number):
        if number == 3999:
            gate("last")
        if number % 500 == 0:
            tally(number)

    job = sums(before_map).run(wait=False, retries=0, backups=False)
    wait_until(lambda: done(job, "map") == 7)
    for path in set(files_in(pair.folder, "outputs")) - earlier:
        if path.stat().st_size:
            damage(path)
    open_gate(tmp_path, "last")
    assert_exact(job)
    assert len(tallied(tmp_path)) > 8
    job.delete()


@pytest.mark.parametrize("end", ["succeeds", "is deleted"])
def test_an_ended_job_leaves_no_file_on_its_workers(pair, tmp_path, end):
    gate = gate_in(tmp_path)
    job = sums(before_reduce=lambda key: gate("reduce")).write_text(tmp_path / "out", wait=False)
    waiting_at(tmp_path, "reduce")
    assert files_in(pair.folder, "outputs") and files_in(pair.folder, "scratch")
    if end == "succeeds":
        open_gate(tmp_path, "reduce")
        job.wait()
    else:
        job.delete()
    wait_until(lambda: not files_in(pair.folder, "outputs") + files_in(pair.folder, "scratch"))


def test_shuffle_data_is_copied_while_maps_still_run(pair, tmp_path):
    gate = gate_in(tmp_path)

    def mapper(_, number):
        if number == 799:
            gate("last")
        yield number % 50, os.urandom(20_000)

    sizes = aiomr.from_items(range(800), splits=8).map(mapper).reduce(lambda k, v: len(v), partitions=4)
    job = sizes.run(wait=False, backups=False)
    waiting_at(tmp_path, "last")
    wait_until(lambda: [path for path in files_in(pair.folder, "scratch") if "prefetched" in path.name])
    assert done(job, "map") < 8
    open_gate(tmp_path, "last")
    assert sorted(job.records()) == [(key, 16) for key in range(50)]
    job.delete()


def test_random_keys_lose_no_record_when_a_worker_dies_among_the_reduces(tmp_path):
    gate = gate_in(tmp_path)

    def reducer(key, numbers):
        if len(list(tmp_path.glob("reduced-*"))) >= 4:
            gate("rest")
        (tmp_path / f"reduced-{aiomr.task().index}").touch()
        yield from numbers

    def mapper(_, number):
        if number % 500 == 0:
            gate("both")
        yield random.randrange(12), number

    with aiomr.local(workers=2, slots=1, state_dir=tmp_path / "state") as cluster:
        job = aiomr.from_items(NUMBERS, splits=8).map(mapper).reduce(reducer, partitions=12).run(wait=False)
        waiting_at(tmp_path, "both", 2)
        open_gate(tmp_path, "both")
        waiting_at(tmp_path, "rest", 2)
        victim = cluster.workers()[0]
        os.kill(victim["pid"], signal.SIGSTOP)
        for path in files_in(tmp_path / "state" / "workers" / victim["name"].split("-")[1], "outputs"):
            path.unlink()  # or its replacement would bring them back
        os.kill(victim["pid"], signal.SIGKILL)
        open_gate(tmp_path, "rest")
        assert sorted(number for _, number in job.records()) == list(NUMBERS)


@pytest.mark.slow
def test_workers_may_die_more_often_than_retries_and_are_replaced(tmp_path):
    gate = gate_in(tmp_path)
    with aiomr.local(workers=2, slots=1) as cluster:
        job = sums(lambda number: number == 3999 and gate("go")).run(wait=False, retries=1, backups=False)
        for _ in range(3):
            (runner,) = waiting_at(tmp_path, "go")
            os.kill(worker_of(runner), signal.SIGKILL)
            wait_for_death([runner])
        open_gate(tmp_path, "go")
        assert_exact(job)
        wait_until(lambda: len(cluster.workers()) == 2)


@pytest.mark.slow
def test_a_frozen_worker_is_given_up_and_may_come_back(servers, tmp_path):
    servers.start_coordinator("--worker-timeout-s", 3)
    frozen, gate = servers.start_worker("--slots", 1), gate_in(tmp_path)
    with servers.connect() as cluster:
        job = sums(before_reduce=lambda key: gate("reduce")).run(wait=False, retries=0, backups=False)
        waiting_at(tmp_path, "reduce")
        frozen.send_signal(signal.SIGSTOP)
        open_gate(tmp_path, "reduce")
        servers.start_worker("--slots", 1)
        assert_exact(job)
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: len(cluster.workers()) == 2)
        wait_until(lambda: not files_in(servers.folder / "w0", "outputs"))
        assert_exact(sums().run())


@pytest.mark.slow
def test_a_worker_joins_a_job_and_another_drains_from_it(servers, tmp_path):
    servers.start(workers=1)
    gate = gate_in(tmp_path)
    tally = tally_in(tmp_path)

    def before_map(number):
        if number >= 1000:
            gate("map")
        if number % 500 == 0:
            tally(aiomr.task().worker)

    with servers.connect() as cluster:
        job = sums(before_map).write_text(tmp_path / "out.txt", wait=False, retries=0, backups=False)
        waiting_at(tmp_path, "map")
        servers.start_worker("--slots", 1)
        waiting_at(tmp_path, "map", 2)
        servers.workers[0].terminate()
        wait_until(lambda: "draining" in [worker["state"] for worker in cluster.workers()])
        open_gate(tmp_path, "map")
        job.wait()
        assert servers.workers[0].wait(60) == 0
        assert [worker["name"] for worker in cluster.workers()] == ["w1"]
    assert sorted((tmp_path / "out.txt").read_text().splitlines()) == sorted(f"{k}\t{v}" for k, v in SUMS)
    maps = tallied(tmp_path)
    assert (len(maps), set(maps)) == (8, {"w0", "w1"})  # nothing was done twice


@pytest.mark.slow
def test_a_second_signal_ends_a_draining_worker(servers, tmp_path):
    servers.start(workers=1)
    gate = gate_in(tmp_path)
    with servers.connect() as cluster:
        job = sums(lambda number: gate("map")).run(wait=False, retries=0)
        runners = waiting_at(tmp_path, "map")
        servers.workers[0].terminate()
        wait_until(lambda: cluster.workers()[0]["state"] == "draining")
        servers.workers[0].send_signal(signal.SIGINT)
        assert servers.workers[0].wait(20) == 130  # sooner than a drain gives up
        wait_for_death(runners)
        open_gate(tmp_path, "map")
        servers.start_worker("--slots", 1)
        assert_exact(job)


@pytest.mark.slow
def test_a_waiting_client_gets_its_answer_across_a_restart_of_the_coordinator(servers, tmp_path):
    servers.start(workers=2)
    gate = gate_in(tmp_path)
    tally = tally_in(tmp_path)

    def before_map(number):
        if number % 500 == 0:
            tally(number)

    with servers.connect(), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(sums(before_map, lambda key: gate("reduce")).run, retries=0, backups=False)
        try:
            waiting_at(tmp_path, "reduce", 2)
            servers.coordinator.kill()
            servers.coordinator.wait()
        finally:
            open_gate(tmp_path, "reduce")
        servers.start_coordinator()
        assert_exact(waiting.result())
    assert len(tallied(tmp_path)) == 8  # finished maps were kept


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def noise(megabytes):
    return aiomr.from_items(range(10 * megabytes), splits=4).map(lambda k, v: [(k, os.urandom(50_000).hex())])


@pytest.mark.service
def test_a_full_work_disk_fails_the_job_with_that_reason(small_disk, servers):
    servers.start_coordinator()
    servers.start_worker("--slots", 1, "--work-dir", small_disk)
    with servers.connect():
        with pytest.raises(aiomr.JobFailed, match=r"disk .*full") as caught:
            noise(40).reduce(lambda key, values: len(values)).count()
        caught.value.job.delete()
        large = os.urandom(8 << 20)
        with pytest.raises(aiomr.JobFailed, match=r"disk .*full"):
            aiomr.from_items([1]).map(lambda key, value: [(key, len(large))]).count()
        wait_until(lambda: not files_in(small_disk, "outputs") + files_in(small_disk, "scratch"))
        assert_exact(sums().run())


@pytest.mark.service
def test_a_full_output_disk_leaves_no_output_half_written(small_disk, cluster):
    aiomr.from_pairs([("old", 1)]).write_text(small_disk / "out")
    before = {path: path.read_bytes() for path in small_disk.rglob("*") if path.is_file()}
    with pytest.raises(aiomr.JobFailed, match=r"disk .*full"):
        noise(8).write_text(small_disk / "out", overwrite=True)
    assert {path: path.read_bytes() for path in small_disk.rglob("*") if path.is_file()} == before
