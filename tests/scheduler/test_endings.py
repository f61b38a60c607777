"""Commit, abort, cancel, delete and resume."""

import pytest
from msgspec.structs import replace

from aiomr.protocol.attempts import Failed, Fault
from aiomr.protocol.errors import Error
from aiomr.scheduler import events, views
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster

BUG = Failed(Fault("it failed"), final=True)


def failed_job(cluster, plan, stage, task, **options):
    cluster.act = lambda a, _: Act(0.5, BUG) if (a.stage, a.task) == (stage, task) else None
    view = cluster.run(plan, **options)
    cluster.act = lambda *_: None
    assert view.state == "failed"
    return view


def test_a_finished_job_leaves_only_its_result_and_a_deleted_one_nothing():
    cluster = SimulatedCluster()
    job = cluster.run(toy_jobs.map_reduce(4, 2)).id
    cluster.run_for(0.1)
    assert cluster.files() == {part.attempt for part in views.result(cluster.scheduler, job)}
    assert views.kept_bytes(cluster.scheduler, job) == 120
    cluster.ask(events.Delete(job))
    cluster.run_for(0.1)
    assert (cluster.files(), cluster.journal, views.job_ids(cluster.scheduler)) == (set(), [], [])


def test_deleting_a_job_that_another_reads_frees_it_afterwards():
    cluster = SimulatedCluster()
    first = cluster.run(toy_jobs.map_reduce(4, 2)).id
    second = cluster.submit(toy_jobs.next_round(first, 2), [first])
    cluster.ask(events.Delete(first))
    assert views.job_ids(cluster.scheduler) == [second]
    assert cluster.wait(second).state == "succeeded"
    assert {job for job, _ in cluster.journal} == {second}


def test_only_kept_records_of_a_job_that_succeeded_can_be_read():
    cluster = SimulatedCluster()
    written = cluster.run(toy_jobs.map_write(1)).id
    failed = failed_job(cluster, toy_jobs.map_reduce(1, 1), 0, 0).id
    for used, reason in [(written, "kept no records"), (failed, "it failed"), ("j-0", "has been deleted")]:
        error = cluster.run(toy_jobs.next_round(used, 1), [used]).error
        assert error.usage and reason in error.message


def test_the_commit_waits_for_losers_to_die_and_gets_no_backup():
    cluster = SimulatedCluster(workers=3)
    cluster.act = lambda a, _: (
        Act(30, stalls=True) if a.stage >= 0 and (a.task, a.attempt) == (0, 0) else None
    )
    job = cluster.run(toy_jobs.map_write(2)).id
    (commit,) = cluster.runs_of(job, "commit")
    assert len(cluster.runs_of(job, "map")) == 3
    assert all(run.ended_s < commit.started_s for run in cluster.runs_of(job, "map"))


def test_a_commit_whose_worker_is_lost_runs_again():
    cluster = SimulatedCluster()
    job = cluster.submit(toy_jobs.map_write(2))
    cluster.run_until(lambda: cluster.commits)
    cluster.lose(cluster.runs[-1].worker)
    assert cluster.wait(job).state == "succeeded"
    assert cluster.commits == [cluster.commits[0]] * 2


@pytest.mark.parametrize("restart", [False, True])
def test_cancel_comes_too_late_once_the_commit_has_started(restart):
    cluster = SimulatedCluster()
    job = cluster.submit(toy_jobs.map_write(2))
    cluster.run_until(lambda: cluster.commits)
    if restart:
        cluster.restart_coordinator()
    cluster.ask(events.Cancel(job))
    assert (cluster.wait(job).state, cluster.aborts) == ("succeeded", [])


@pytest.mark.parametrize("restart", [False, True])
def test_a_cancelled_job_removes_what_it_staged_before_it_ends(restart):
    cluster = SimulatedCluster()
    job = cluster.submit(toy_jobs.map_write(6))
    cluster.run_for(1.5)
    cluster.ask(events.Cancel(job))
    if restart:
        cluster.restart_coordinator()
    assert cluster.wait(job).state == "cancelled"
    maps = cluster.runs_of(job, "map")
    assert cluster.aborts == [(job, [], [run.assignment.id for run in maps[:2]])]
    assert all(run.ended_s < cluster.runs[-1].started_s for run in maps)


def test_a_failed_commit_is_aborted():
    cluster = SimulatedCluster()
    cluster.act = lambda a, _: Act(outcome=BUG) if a.stage == 1 and not a.abort else None
    assert cluster.run(toy_jobs.map_write(2)).state == "failed"
    assert len(cluster.aborts) == 1


def test_a_job_that_staged_nothing_needs_no_abort():
    cluster = SimulatedCluster()
    failed_job(cluster, toy_jobs.join_write(4, 2), 0, 0)
    assert cluster.aborts == []


def test_an_abort_that_cannot_run_does_not_keep_the_job_from_ending():
    cluster = SimulatedCluster(workers=1)
    job = cluster.submit(toy_jobs.map_write(2))
    cluster.run_for(0.5)
    cluster.lose("w1")
    cluster.ask(events.Cancel(job))
    view = cluster.wait(job, limit_s=60)
    assert view.state == "cancelled" and "may not have been removed" in view.notes[-1]


def test_a_failed_task_can_be_replayed_even_after_a_restart():
    cluster = SimulatedCluster()
    job = failed_job(cluster, toy_jobs.map_reduce(4, 2), 1, 1).id
    cluster.restart_coordinator()
    with pytest.raises(Error, match="no longer on the workers"):
        views.assignment(cluster.scheduler, job, "reduce-1")
    cluster.run_for(1)
    assert len(views.assignment(cluster.scheduler, job, "reduce-1").inputs[0].holders) == 2
    for unknown in ("reduce-2", "reduce", "other-1", "map-²", "map--1"):
        with pytest.raises(KeyError):
            views.assignment(cluster.scheduler, job, unknown)


def test_resume_keeps_finished_tasks_and_outlives_the_old_job():
    cluster = SimulatedCluster(workers=1)
    old = failed_job(cluster, toy_jobs.map_reduce(5, 2), 0, 3)
    job = cluster.submit(toy_jobs.map_reduce(5, 2), resume=old.id)
    cluster.run_for(0.1)
    cluster.ask(events.Delete(old.id))
    cluster.restart_coordinator()
    view = cluster.wait(job)
    assert set(cluster.tasks_run(job, "map")) == {3, 4}
    assert view.notes == ["resuming j-1: 3 finished tasks keep the earlier code's results"]
    assert view.stats.tasks_resumed == old.error.finished_tasks == 3
    assert sorted(cluster.records(job)) == toy_jobs.records_of(5)


def test_resume_uses_the_old_splits():
    cluster = SimulatedCluster(workers=1)
    old = failed_job(cluster, toy_jobs.map_only(5), 0, 3).id
    assert cluster.records(cluster.run(toy_jobs.map_only(2), resume=old).id) == toy_jobs.records_of(5)


def test_a_resumed_job_can_be_resumed_and_staged_tasks_run_again():
    cluster = SimulatedCluster(workers=1)
    plan = toy_jobs.sort_write(4, 3)
    first = failed_job(cluster, plan, 2, 1).id
    second = failed_job(cluster, plan, 4, 2, resume=first).id
    third = cluster.run(plan, resume=second).id
    assert [cluster.tasks_run(second, stage) for stage in ("map", "reduce", "sort")] == [[], [], [1, 2]]
    assert (cluster.tasks_run(third, "sort"), sorted(cluster.tasks_run(third, "write"))) == ([], [0, 1, 2])


def test_resume_waits_for_workers_to_come_back_after_a_restart():
    cluster = SimulatedCluster(workers=1)
    old = failed_job(cluster, toy_jobs.map_only(5), 0, 3).id
    files = cluster.lose("w1").files
    cluster.restart_coordinator()
    cluster.add_worker("empty")
    cluster.after(2, cluster.add_worker, "w1", 1, files)
    assert cluster.run(toy_jobs.map_only(5), resume=old).stats.tasks_resumed == 3


def test_resume_with_no_allowance_runs_again_the_tasks_that_skipped():
    cluster = SimulatedCluster(workers=1)
    skip = Act(outcome=lambda done: replace(done, tally=replace(done.tally, skipped=1)))
    cluster.act = lambda a, _: skip if a.job == "j-1" and a.task in (1, 3) else None
    old = cluster.run(toy_jobs.map_only(4), skip_bad_records=1).id
    view = cluster.run(toy_jobs.map_only(4), resume=old)
    assert (view.state, cluster.tasks_run(view.id, "map")) == ("succeeded", [1, 3])


def test_resume_is_refused_with_the_reason():
    cluster = SimulatedCluster()
    plan = toy_jobs.map_only(2, fingerprints={"inputs": "a", "steps": "b"})
    failed, succeeded = failed_job(cluster, plan, 0, 1).id, cluster.run(plan).id
    changed = replace(plan, fingerprints={"inputs": "other", "steps": "b"})
    for old, reason in [(failed, "in its inputs."), (succeeded, "it succeeded"), ("j-0", "no such job")]:
        error = cluster.run(changed, resume=old).error
        assert error.usage and reason in error.message
