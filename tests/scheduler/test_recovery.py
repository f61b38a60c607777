"""Lost workers, lost outputs and a lost coordinator."""

import pytest

from aiomr.protocol.errors import Error
from aiomr.protocol.jobs import Plan, Stage
from aiomr.scheduler import events, views
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster


def with_maps_done(cluster, maps=4, reduces=1):
    job = cluster.submit(toy_jobs.map_reduce(maps, reduces))
    cluster.run_until(lambda: cluster.done(job, "map") == maps)
    return job


def maps_on(cluster, job, worker):
    return [run.assignment.task for run in cluster.runs_of(job, "map") if run.worker == worker]


def lose_everything(cluster):
    for name in list(cluster.workers):
        cluster.lose(name)
        cluster.add_worker(name)
    cluster.run_for(0.1)


@pytest.mark.parametrize("noticed", [True, False])
def test_finished_maps_of_a_lost_worker_run_again(noticed):
    cluster = SimulatedCluster(workers=2)
    job = with_maps_done(cluster)
    held = maps_on(cluster, job, "w1")
    cluster.lose("w1", noticed)
    assert cluster.wait(job).counters["seen by map"] == 12
    assert cluster.tasks_run(job, "map")[4:] == held


def test_a_damaged_output_alone_is_made_again():
    cluster = SimulatedCluster(workers=2)
    job = with_maps_done(cluster)
    del cluster.workers["w1"].files[next(run.assignment.id for run in cluster.runs[1:] if run.worker == "w1")]
    assert cluster.wait(job).state == "succeeded"
    assert cluster.tasks_run(job, "map")[4:] == maps_on(cluster, job, "w1")[:1]


def test_outputs_that_nothing_needs_are_not_made_again():
    cluster = SimulatedCluster(workers=2)
    job = cluster.submit(toy_jobs.join_write(4, 2))
    cluster.run_until(lambda: cluster.done(job, "join") == 2)
    lose_everything(cluster)
    assert cluster.wait(job).state == "succeeded"
    assert [len(cluster.runs_of(job, stage)) for stage in ("map", "map2", "join")] == [2, 2, 2]


@pytest.mark.parametrize("random", [True, False])
def test_only_a_map_that_comes_out_differently_voids_its_finished_readers(random):
    cluster = SimulatedCluster(workers=2)
    cluster.random_stages = {"map"} if random else set()
    job = cluster.submit(toy_jobs.join_write(8, 4))
    cluster.run_until(lambda: cluster.done(job, "join") == 2)
    early = {run.assignment.id for run in cluster.runs_of(job, "join")[:2]}
    cluster.lose("w1")
    cluster.wait(job)
    _, kept, discarded = cluster.commits[0]
    assert sorted(record for receipt in kept for record in receipt["records"]) == toy_jobs.records_of(8)
    assert early <= (set(discarded) if random else {receipt["attempt"] for receipt in kept})


def test_a_worker_wrongly_given_up_comes_back_with_its_outputs():
    cluster = SimulatedCluster(workers=1)
    job = with_maps_done(cluster)
    cluster.workers["w1"].cut_off = True
    cluster.run_until(lambda: not views.workers(cluster.scheduler))
    cluster.workers["w1"].cut_off = False
    assert cluster.wait(job).state == "succeeded"
    assert len(cluster.runs_of(job, "map")) == 4


def test_a_worker_restarted_on_its_folder_keeps_what_is_wanted_and_drops_the_rest():
    cluster = SimulatedCluster(workers=1)
    job = with_maps_done(cluster)
    cluster.add_worker("w1", files={**cluster.lose("w1").files, "j-old_1_1_1": "junk"})
    cluster.wait(job)
    cluster.run_for(0.1)
    assert len(cluster.runs_of(job, "map")) == 4
    assert cluster.files() == {part.attempt for part in views.result(cluster.scheduler, job)}


def test_a_worker_that_reconnects_at_once_loses_nothing():
    cluster = SimulatedCluster(workers=1, task_s=5)
    job = cluster.submit(toy_jobs.map_only(1))
    cluster.run_for(1)
    cluster.step(events.Disconnected(cluster.workers["w1"].id))
    assert cluster.wait(job).stats.attempts == 2


def test_a_frozen_coordinator_does_not_blame_its_workers():
    cluster = SimulatedCluster(workers=2, task_s=5)
    job = cluster.submit(toy_jobs.map_only(2))
    cluster.run_for(1)
    cluster.scheduler.step(events.Tick(), cluster.now_s + 3600)
    assert len(views.workers(cluster.scheduler)) == 2
    assert cluster.view(job).stages[0].running == 2


def test_a_restarted_coordinator_goes_on_from_its_finished_tasks():
    cluster = SimulatedCluster(workers=2)
    job = with_maps_done(cluster)
    cluster.restart_coordinator()
    view = cluster.wait(job)
    assert (view.counters["seen by map"], len(cluster.runs_of(job, "map"))) == (12, 4)
    assert view.stats.seconds < 5


def test_maps_that_run_or_end_while_the_coordinator_is_away_are_not_repeated():
    cluster = SimulatedCluster(workers=2)
    cluster.act = lambda a, _: Act(9) if (a.stage, a.task) == (0, 1) else None
    job = cluster.submit(toy_jobs.map_only(2), backups=False)
    cluster.run_for(0.5)
    cluster.kill_coordinator()
    cluster.run_for(2)
    cluster.start_coordinator()
    assert cluster.wait(job).stats.seconds < 9.5
    assert [part.attempt for part in views.result(cluster.scheduler, job)] == [
        run.assignment.id for run in cluster.runs_of(job, "map")[:2]
    ]


def test_a_map_of_a_plan_that_the_journal_lost_is_not_taken_on():
    cluster = SimulatedCluster(workers=1, task_s=3)
    job = cluster.submit(toy_jobs.map_only(1))
    cluster.run_for(0.5)
    del cluster.journal[1:]
    cluster.plans[job] = Plan([Stage("map", toy_jobs.splits(1, first=5), "parts")], [0])
    cluster.workers["w1"].cut_off = True
    cluster.restart_coordinator()
    cluster.add_worker("w2")
    cluster.run_for(0.5)
    cluster.workers["w1"].cut_off = False
    cluster.wait(job)
    assert cluster.records(job) == [15, 16, 17]


def test_ended_jobs_look_the_same_after_a_restart():
    cluster = SimulatedCluster()
    before = [cluster.run(plan) for plan in (toy_jobs.sort_write(4, 2), toy_jobs.map_only(9, limit=4))]
    cluster.restart_coordinator()
    assert [cluster.view(view.id) for view in before] == before


def test_a_draining_worker_gets_nothing_new_and_stays_while_its_outputs_are_needed():
    cluster = SimulatedCluster(workers=2)
    job = cluster.submit(toy_jobs.map_reduce(6, 2))
    cluster.run_for(0.5)
    leaving = cluster.workers["w1"]
    leaving.draining = True
    cluster.run_until(lambda: not leaving.alive)
    assert cluster.view(job).state == "succeeded"
    assert len(maps_on(cluster, job, "w1")) == 1
    assert len(cluster.runs_of(job, "map")) == 6


def test_lost_kept_records_are_made_again_through_earlier_jobs():
    cluster = SimulatedCluster()
    first = cluster.run(toy_jobs.map_reduce(4, 2))
    second = cluster.run(toy_jobs.next_round(first.id, 2), [first.id])
    records = cluster.records(second.id)
    lose_everything(cluster)
    assert views.result(cluster.scheduler, second.id) is None
    assert cluster.records(second.id) == records
    assert cluster.view(second.id).counters == second.counters
    cluster.run_for(0.1)
    parts = [part for job in (first, second) for part in views.result(cluster.scheduler, job.id)]
    assert cluster.files() == {part.attempt for part in parts}


def test_a_later_job_has_lost_records_made_again():
    cluster = SimulatedCluster()
    first = cluster.run(toy_jobs.map_reduce(4, 2)).id
    lose_everything(cluster)
    second = cluster.run(toy_jobs.next_round(first, 2), [first]).id
    assert sorted(cluster.records(second)) == toy_jobs.records_of(4)


def test_kept_records_that_come_out_differently_are_an_error():
    cluster = SimulatedCluster()
    cluster.random_stages = {"map"}
    first = cluster.run(toy_jobs.map_reduce(4, 2)).id
    lose_everything(cluster)
    assert "other records" in cluster.run(toy_jobs.next_round(first, 2), [first]).error.message
    with pytest.raises(Error, match="lost and cannot be made again"):
        cluster.records(first)


def test_kept_records_whose_source_is_deleted_cannot_be_made_again():
    cluster = SimulatedCluster()
    first = cluster.run(toy_jobs.map_reduce(4, 2)).id
    second = cluster.run(toy_jobs.next_round(first, 2), [first]).id
    cluster.ask(events.Delete(first))
    cluster.restart_coordinator()
    assert sorted(cluster.records(second)) == toy_jobs.records_of(4)
    lose_everything(cluster)
    with pytest.raises(Error, match="j-1, whose records it reads, has been deleted"):
        cluster.records(second)


def test_a_round_does_not_look_at_the_rounds_before_the_last():
    cluster = SimulatedCluster(task_s=0.01)
    jobs = [cluster.run(toy_jobs.map_reduce(2, 2)).id]
    for _ in range(5):
        jobs.append(cluster.run(toy_jobs.next_round(jobs[-1], 2), jobs[-1:]).id)
        cluster.scheduler.jobs[jobs[-2]].stages = None  # any look would raise
    assert sorted(cluster.records(jobs[-1])) == toy_jobs.records_of(2)


def test_an_attempt_from_before_a_restart_holds_up_the_commit_until_it_is_dead():
    cluster = SimulatedCluster(workers=2)
    cluster.act = lambda a, _: Act(500, stalls=True) if (a.stage, a.task, a.attempt) == (0, 0, 0) else None
    job = cluster.submit(toy_jobs.map_write(1))
    cluster.run_for(0.5)
    cluster.act = lambda *_: None
    stray = cluster.runs[-1]
    worker = cluster.workers[stray.worker]
    finish, worker.finish = worker.finish, lambda *_, **__: None  # its runner will not die
    cluster.restart_coordinator()
    cluster.run_for(15)
    assert not cluster.commits
    worker.finish = finish
    assert cluster.wait(job).state == "succeeded"
