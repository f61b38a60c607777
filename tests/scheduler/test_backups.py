"""Stragglers get a second attempt, and healthy jobs pay next to nothing for it."""

import pytest
from msgspec.structs import replace

from aiomr.protocol.jobs import Plan, Stage
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster


def stalling(task, stage=0, attempts=1, seconds=60):
    def act(assignment, worker):
        if (assignment.stage, assignment.task) == (stage, task) and assignment.attempt < attempts:
            return Act(seconds, stalls=True)

    return act


@pytest.mark.parametrize("task", [0, 12, 20, 31])
@pytest.mark.parametrize("workers", [1, 4])
def test_a_stall_in_any_wave_costs_little(task, workers):
    cluster = SimulatedCluster(workers, slots=8 // workers)
    healthy = cluster.run(toy_jobs.map_only(32)).stats
    cluster.act = stalling(task)
    stalled = cluster.run(toy_jobs.map_only(32)).stats
    assert (healthy.backups_started, stalled.backups_started, stalled.backups_won) == (0, 1, 1)
    assert stalled.seconds < 1.35 * healthy.seconds


def test_two_tasks_are_enough_and_the_loser_is_killed():
    cluster = SimulatedCluster(workers=1, slots=2)
    cluster.act = stalling(1)
    view = cluster.run(toy_jobs.map_only(2))
    assert view.stats.seconds < 3
    assert view.counters["seen by map"] == 6
    cluster.run_until(lambda: not cluster.workers["w1"].held, limit_s=0.1)


def test_a_backup_goes_to_another_worker_if_it_can():
    cluster = SimulatedCluster(workers=2, slots=4)
    cluster.act = stalling(0)
    job = cluster.run(toy_jobs.map_only(4)).id
    assert len({run.worker for run in cluster.runs_of(job, "map") if run.assignment.task == 0}) == 2


def test_a_backup_that_stalls_gets_a_backup():
    cluster = SimulatedCluster(workers=4)
    cluster.act = stalling(0, attempts=2)
    assert cluster.run(toy_jobs.map_only(4)).stats.seconds < 10


def test_an_attempt_that_crawls_gets_a_backup():
    cluster = SimulatedCluster(workers=4)
    cluster.act = lambda a, worker: Act(20) if worker == "w2" and a.stage == 0 else None
    assert cluster.run(toy_jobs.map_only(4)).stats.seconds < 3


def test_a_task_that_is_heavy_everywhere_is_soon_left_alone():
    cluster = SimulatedCluster(workers=4)
    cluster.act = lambda a, _: Act(20) if (a.stage, a.task) == (0, 3) else None
    stats = cluster.run(toy_jobs.map_only(4)).stats
    assert stats.backup_seconds < 0.05 * stats.slot_seconds


@pytest.mark.parametrize("shows_progress", [True, False])
@pytest.mark.parametrize("task_s", [0.05, 1, 10])
def test_healthy_jobs_spend_under_five_percent_on_backups(task_s, shows_progress):
    cluster = SimulatedCluster(workers=2, slots=4)
    cluster.act = lambda *_: Act(task_s * cluster.random.lognormvariate(0, 0.25), stalls=not shows_progress)
    jobs = [cluster.run(toy_jobs.map_reduce(16, 8)).stats for _ in range(10)]
    assert sum(job.backup_seconds for job in jobs) < 0.05 * sum(job.slot_seconds for job in jobs)


@pytest.mark.parametrize("turned_off_by", ["job", "stage"])
def test_backups_can_be_turned_off(turned_off_by):
    cluster = SimulatedCluster()
    cluster.act = stalling(0)
    stage = replace(Stage("map", toy_jobs.splits(2), "parts"), backups=turned_off_by != "stage")
    assert cluster.run(Plan([stage], [0]), backups=turned_off_by != "job").stats.backups_started == 0


def test_a_killed_and_replaced_worker_costs_little():
    for killed_s in (0.5, 1.5):
        cluster = SimulatedCluster(workers=4, slots=2)
        healthy = cluster.run(toy_jobs.map_only(32)).stats
        cluster.after(killed_s, cluster.lose, "w1")
        cluster.after(killed_s + 0.3, cluster.add_worker, "w1", 2)
        assert cluster.run(toy_jobs.map_only(32)).stats.seconds < 1.3 * healthy.seconds
