"""Which tasks a healthy job runs, where, and in what order."""

import pytest
from msgspec.structs import replace

from aiomr.protocol.attempts import Failed, Fault, Planned
from aiomr.protocol.jobs import FromParts, FromShuffle, FromSplits, Plan, Split, Stage
from aiomr.scheduler import stages, views
from aiomr.scheduler.settings import Settings
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster


def most_at_once(runs):
    return max(sum(other.started_s <= run.started_s < other.ended_s for other in runs) for run in runs)


def test_a_job_starts_with_a_planning_task_that_knows_the_cluster():
    cluster = SimulatedCluster(workers=3, slots=2)
    view = cluster.run(toy_jobs.map_reduce(4, 2))
    assert cluster.runs[0].assignment.cluster_slots == 6
    assert views.attempts(cluster.scheduler, view.id, cluster.now_s)[0].task == "plan-0"
    assert sorted(cluster.records(view.id)) == toy_jobs.records_of(4)


def test_a_job_needs_no_tick():
    cluster = SimulatedCluster(task_s=0.001, settings=Settings(tick_s=100))
    assert cluster.run(toy_jobs.sort_write(2, 2)).stats.seconds < 0.1


def test_independent_stages_run_side_by_side():
    cluster = SimulatedCluster(workers=2)
    job = cluster.run(toy_jobs.join_write(2, 1)).id
    assert most_at_once(cluster.runs_of(job, "map") + cluster.runs_of(job, "map2")) == 2


def test_a_part_is_read_as_soon_as_it_is_made_and_where_it_is():
    cluster = SimulatedCluster(workers=2)
    cluster.act = lambda a, _: Act(5) if (a.stage, a.task) == (0, 0) else None
    job = cluster.run(toy_jobs.map_then_write(2), backups=False).id
    maps, writes = cluster.runs_of(job, "map"), cluster.runs_of(job, "write")
    assert writes[0].ended_s < max(run.ended_s for run in maps)
    assert {r.assignment.task: r.worker for r in maps} == {r.assignment.task: r.worker for r in writes}


def test_an_empty_partition_costs_no_task_and_gives_no_receipt():
    cluster = SimulatedCluster()
    job = cluster.run(toy_jobs.join_write(2, 400)).id
    joins = cluster.tasks_run(job, "join")
    assert len(joins) <= 6 < max(joins)
    assert len(cluster.commits[0][1]) == len(joins)


def test_a_job_with_no_input_still_commits():
    cluster = SimulatedCluster()
    view = cluster.run(toy_jobs.sort_write(0, 3))
    assert [stage.tasks for stage in view.stages] == [0, 0, 0, 1, 0, 1]
    assert cluster.commits == [(view.id, [], [])]


@pytest.mark.parametrize("reverse", [False, True])
def test_the_ranges_of_a_sort_cover_everything_in_order(reverse):
    cluster = SimulatedCluster()
    sort = Stage("sort", FromShuffle([0], 4, ranged=True, reverse=reverse), "parts")
    job = cluster.run(Plan([Stage("map", toy_jobs.splits(8), "shuffle"), sort], [1])).id
    ranges = [run.assignment.inputs[0].range for run in cluster.runs_of(job, "sort")][:: -1 if reverse else 1]
    assert len(ranges) == 4
    assert [b"", *(each.high for each in ranges)] == [*(each.low for each in ranges), None]


def test_boundaries_balance_bytes_and_never_cut_a_key():
    assert stages.pick_boundaries([(bytes([n]), 1) for n in range(100)], 4) == [b"\x19", b"\x32", b"\x4b"]
    assert stages.pick_boundaries([(b"a", 1)] * 90 + [(b"b", 5), (b"c", 5)], 3) == [b"b", b"c"]
    assert stages.pick_boundaries([(b"a", 1)] * 9, 3) == []


def test_the_samples_of_many_maps_are_thinned_without_losing_their_spread():
    samples = [(bytes([n]), 2) for n in range(200)]
    kept = [stages.thinned(samples, task, stages.MAX_SAMPLES // 10) for task in range(20)]
    assert {(len(each), sum(size for _, size in each)) for each in kept} == {(10, 400)}
    assert len({label for each in kept for label, _ in each}) == 200


def test_the_largest_tasks_start_first_and_ties_go_in_order():
    cluster = SimulatedCluster(workers=1)
    splits = FromSplits([Split(b"0", size) for size in (1, 5, 1, 9, 5)])
    job = cluster.run(Plan([Stage("map", splits, "nothing")], [0])).id
    assert cluster.tasks_run(job, "map") == [3, 1, 4, 0, 2]


def test_a_split_is_read_where_it_lives():
    cluster = SimulatedCluster(workers=3)
    homes = ["w3"] * 3 + ["w1"] * 3 + ["w2"] * 3
    splits = FromSplits([Split(b"0", hosts=(home,)) for home in homes])
    job = cluster.run(Plan([Stage("map", splits, "nothing")], [0])).id
    assert all(run.worker == homes[run.assignment.task] for run in cluster.runs_of(job, "map"))


def test_no_slot_idles_for_the_sake_of_locality():
    cluster = SimulatedCluster(workers=3)
    splits = FromSplits([Split(b"0", hosts=("w1",))] * 3)
    job = cluster.run(Plan([Stage("map", splits, "nothing")], [0])).id
    assert most_at_once(cluster.runs_of(job, "map")) == 3


def test_a_large_shuffle_is_prefetched_by_the_workers_that_then_reduce_it():
    cluster = SimulatedCluster(workers=2, settings=Settings(prefetch_min_bytes=100))
    job = cluster.run(toy_jobs.map_reduce(20, 4)).id
    homes = {p: name for name, w in cluster.workers.items() for each in w.prefetches for p in each.partitions}
    assert homes == {run.assignment.task: run.worker for run in cluster.runs_of(job, "reduce")}


def test_a_small_shuffle_is_not_prefetched():
    cluster = SimulatedCluster(workers=2)
    cluster.run(toy_jobs.map_reduce(20, 4))
    assert not any(worker.prefetches for worker in cluster.workers.values())


def test_short_tasks_travel_in_batches():
    cluster = SimulatedCluster(workers=1, slots=2, task_s=0.0002)
    view = cluster.run(toy_jobs.map_only(1000))
    assert view.stats.attempts == 1001
    assert cluster.syncs < 250


def test_tasks_queued_behind_a_slow_one_move_to_an_idle_slot():
    cluster = SimulatedCluster(workers=2, task_s=0.001)
    cluster.act = lambda a, _: Act(30) if a.task == 20 else None
    job = cluster.submit(toy_jobs.map_only(200), backups=False)
    cluster.run_until(lambda: cluster.done(job, "map") == 199, limit_s=2)
    assert {run.assignment.attempt for run in cluster.runs} == {0}


@pytest.mark.parametrize("task_s", [0.001, 1.0])
def test_max_slots_caps_the_tasks_at_once(task_s):
    cluster = SimulatedCluster(workers=2, slots=4, task_s=task_s)
    job = cluster.run(toy_jobs.map_only(40), max_slots=3).id
    assert most_at_once(cluster.runs_of(job, "map")) == 3


def test_running_jobs_share_the_slots():
    cluster = SimulatedCluster(workers=2, slots=2)
    first = cluster.submit(toy_jobs.map_only(100))
    cluster.run_for(2.5)
    second = cluster.submit(toy_jobs.map_only(100))
    cluster.run_for(5)
    assert [cluster.view(job).stages[0].running for job in (first, second)] == [2, 2]


def test_a_small_job_is_not_stuck_behind_a_large_one_of_short_tasks():
    cluster = SimulatedCluster(workers=1, task_s=0.002)
    cluster.submit(toy_jobs.map_only(5000))
    cluster.run_for(0.5)
    assert cluster.run(toy_jobs.map_reduce(2, 1)).stats.seconds < 0.5


def test_a_job_waits_for_a_worker_and_says_so():
    cluster = SimulatedCluster(workers=0)
    job = cluster.submit(toy_jobs.map_only(1))
    cluster.run_until(lambda: cluster.view(job).notes, limit_s=10)
    cluster.add_worker("late")
    view = cluster.wait(job)
    assert view.state == "succeeded"
    assert view.notes == ["waiting for a worker: start one with `aiomr worker --url URL`"]


def test_warnings_and_planning_notes_are_passed_on_once():
    cluster = SimulatedCluster()
    plan = toy_jobs.map_only(3)
    cluster.act = lambda a, _: Act(
        outcome=Planned(plan, notes=["found mapper"])
        if a.stage < 0
        else lambda d: replace(d, warnings=["odd"])
    )
    assert cluster.run(plan).notes == ["found mapper", "odd"]


def test_a_wrong_plan_fails_its_job_only():
    cluster = SimulatedCluster()
    view = cluster.run(Plan([Stage("map", FromParts(3), "parts")], [0]))
    assert "plan is wrong" in view.error.message
    assert cluster.run(toy_jobs.map_only(1)).state == "succeeded"


def test_take_runs_one_task_if_that_is_enough():
    cluster = SimulatedCluster(workers=4)
    job = cluster.run(toy_jobs.map_only(100, limit=2)).id
    assert cluster.tasks_run(job, "map") == [0]
    assert cluster.records(job) == [0, 1]


def test_take_runs_more_tasks_only_as_it_needs_them():
    cluster = SimulatedCluster(workers=4)
    view = cluster.run(toy_jobs.map_only(100, limit=20))
    assert len(cluster.tasks_run(view.id, "map")) <= 16
    assert cluster.records(view.id) == toy_jobs.records_of(7)
    assert view.records == 20


@pytest.mark.parametrize(("limit", "state"), [(6, "succeeded"), (7, "failed")])
def test_take_fails_only_for_a_task_that_it_needs(limit, state):
    cluster = SimulatedCluster(workers=4)
    cluster.act = lambda a, _: Act(0.01, Failed(Fault("mapper failed"))) if a.task == 2 else None
    view = cluster.run(toy_jobs.map_only(10, limit=limit))
    assert 2 in cluster.tasks_run(view.id, "map")
    assert view.state == state


def test_take_leaves_alone_the_later_side_of_a_union():
    cluster = SimulatedCluster(workers=4)
    later = [Stage("map2", toy_jobs.splits(4), "shuffle"), Stage("reduce", FromShuffle([1], 2), "parts")]
    job = cluster.run(Plan([Stage("map", toy_jobs.splits(4), "parts"), *later], [0, 2], limit=5)).id
    assert cluster.tasks_run(job, "map2") == []
