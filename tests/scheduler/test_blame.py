"""Who pays for a failure, and what the user is told."""

import pytest
from msgspec.structs import replace

from aiomr.protocol.attempts import Crashed, Failed, Fault, FetchFailed
from aiomr.scheduler import views
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster

FAULT = Fault(
    summary="mapper failed on logs/may.log, line 8899",
    error="IndexError: list index out of range",
    traceback='  File "status.py", line 7, in mapper\n    status = int(fields[8])\n',
    path="logs/may.log",
    line=8899,
    record="'GET /a'",
)


def failing(outcome, task=0, attempts=10**9, stage=0):
    return lambda a, _: (
        Act(0.01, outcome) if (a.stage, a.task) == (stage, task) and a.attempt < attempts else None
    )


def skipping(count):
    return lambda done: replace(done, tally=replace(done.tally, skipped=count), skips=[FAULT] * count)


def standing(cluster):
    return {worker.name: worker.state for worker in views.workers(cluster.scheduler)}


def test_a_failure_is_told_in_the_users_terms_with_the_next_step():
    cluster = SimulatedCluster(workers=1)
    cluster.act = failing(Failed(FAULT), task=2)
    assert cluster.run(toy_jobs.map_reduce(4, 1)).error.message == (
        "mapper failed on logs/may.log, line 8899\n"
        "  record: 'GET /a'\n"
        '  File "status.py", line 7, in mapper\n'
        "    status = int(fields[8])\n"
        "IndexError: list index out of range\n"
        "Debug it:  aiomr replay j-1 map-2 --pdb\n"
        'Go on:     resume="j-1" keeps 2 finished tasks; skip_bad_records=10 passes over such lines'
    )


@pytest.mark.parametrize(("stage", "usage"), [(-1, False), (0, True)])
def test_usage_and_planning_failures_get_no_hints(stage, usage):
    cluster = SimulatedCluster()
    cluster.act = failing(Failed(Fault("no such path"), final=True, usage=usage), stage=stage)
    error = cluster.run(toy_jobs.map_only(1)).error
    assert (error.message, error.usage) == ("no such path", usage)


@pytest.mark.parametrize(("failures", "state"), [(2, "succeeded"), (3, "failed")])
def test_user_errors_use_up_retries(failures, state):
    cluster = SimulatedCluster()
    cluster.act = failing(Failed(FAULT), attempts=failures)
    view = cluster.run(toy_jobs.map_only(1), retries=2)
    assert (view.state, cluster.tasks_run(view.id, "map")) == (state, [0, 0, 0])


def test_a_final_failure_is_not_retried():
    cluster = SimulatedCluster()
    cluster.act = failing(Failed(FAULT, final=True))
    assert cluster.tasks_run(cluster.run(toy_jobs.map_only(1)).id, "map") == [0]


def test_a_backups_failure_does_not_fail_a_task_that_is_still_running():
    cluster = SimulatedCluster()
    slow_then_failing = [Act(9, stalls=True), Act(0.1, Failed(FAULT))]
    cluster.act = lambda a, _: slow_then_failing[a.attempt] if (a.stage, a.task) == (0, 0) else None
    view = cluster.run(toy_jobs.map_only(2), retries=0)
    assert (view.state, view.stats.backups_started) == ("succeeded", 1)


@pytest.mark.parametrize("local", [True, False])
def test_a_worker_that_fails_what_others_finish_is_set_aside(local):
    cluster = SimulatedCluster(workers=3)
    cluster.act = lambda a, worker: Act(0.01, Failed(FAULT, local, local=local)) if worker == "w2" else None
    view = cluster.run(toy_jobs.map_only(30), retries=0 if local else 1)
    assert view.state == "succeeded"
    assert standing(cluster) == {"w1": "ready", "w2": "set aside", "w3": "ready"}


def test_a_worker_that_was_set_aside_is_used_once_it_is_the_last():
    cluster = SimulatedCluster(workers=2)
    cluster.act = lambda a, worker: Act(0.01, Failed(FAULT, local=True)) if worker == "w2" else None
    cluster.run(toy_jobs.map_only(4))
    cluster.act = lambda *_: None
    cluster.lose("w1")
    assert cluster.run(toy_jobs.map_only(1)).stats.seconds < 2


@pytest.mark.parametrize("workers", [1, 2, 30])
def test_a_failure_that_only_seems_local_ends_the_job(workers):
    cluster = SimulatedCluster(workers)
    cluster.act = failing(Failed(FAULT, final=True, local=True))
    view = cluster.run(toy_jobs.map_only(1))
    assert view.error.fault == FAULT
    assert len(cluster.tasks_run(view.id, "map")) == min(workers, 4)


def test_a_worker_that_its_peers_cannot_reach_is_worked_around():
    cluster = SimulatedCluster(workers=3)
    cluster.workers["w1"].unreachable = cluster.workers["w2"].unreachable = True
    view = cluster.run(toy_jobs.map_reduce(6, 3), retries=0)
    assert view.state == "succeeded"
    assert any("peers cannot reach http://w" in note for note in view.notes)


def test_workers_that_cannot_reach_one_another_at_all_still_finish():
    cluster = SimulatedCluster(workers=3)
    for worker in cluster.workers.values():
        worker.unreachable = True
    assert cluster.run(toy_jobs.map_reduce(6, 3), retries=0).state == "succeeded"


def test_a_fetch_that_never_works_ends_the_job():
    cluster = SimulatedCluster(workers=1)
    cluster.act = failing(FetchFailed(cluster.workers["w1"].id, detail="bad certificate"), stage=1)
    message = cluster.run(toy_jobs.map_reduce(1, 1)).error.message
    assert "cannot reach worker w1 at http://w1" in message and "bad certificate" in message


@pytest.mark.parametrize(("kills", "state"), [(20, "succeeded"), (1000, "failed")])
def test_a_runner_killed_from_outside_costs_no_retry_up_to_a_cap(kills, state):
    cluster = SimulatedCluster()
    cluster.act = failing(Crashed("SIGKILL", killed=True), attempts=kills)
    assert cluster.run(toy_jobs.map_only(1), retries=0).state == state


@pytest.mark.parametrize(("kills", "state"), [(20, "succeeded"), (1000, "failed")])
def test_a_lost_worker_costs_no_retry_but_a_task_cannot_kill_workers_for_ever(kills, state):
    cluster = SimulatedCluster(workers=1)

    def act(assignment, worker):
        if assignment.stage == 0 and assignment.attempt < kills:
            cluster.after(0.1, cluster.lose, worker)
            cluster.after(0.2, cluster.add_worker, worker)

    cluster.act = act
    assert cluster.run(toy_jobs.map_only(1), retries=0).state == state


def test_a_crash_gets_one_more_attempt_to_name_its_record():
    cluster = SimulatedCluster()
    cluster.act = lambda a, _: (
        Act(0.01, Failed(FAULT, final=True) if a.bad else Crashed("SIGSEGV", 7)) if a.stage == 0 else None
    )
    view = cluster.run(toy_jobs.map_only(1), retries=1)
    assert [run.assignment.bad for run in cluster.runs_of(view.id, "map")] == [{}, {}, {7: "SIGSEGV"}]
    assert view.error.fault == FAULT
    assert views.assignment(cluster.scheduler, view.id, "map-0").bad == {}


def test_a_crash_with_no_position_is_told_by_its_cause():
    cluster = SimulatedCluster()
    cluster.act = failing(Crashed("exit status 3"))
    assert cluster.run(toy_jobs.map_only(1)).error.fault.summary == "map-0 crashed: exit status 3"


def test_records_that_crash_twice_are_skipped_at_no_cost_in_retries():
    cluster = SimulatedCluster()

    def act(assignment, worker):
        if assignment.stage == 0:
            left = [position for position in (3, 8) if position not in assignment.bad]
            return Act(0.01, Crashed("SIGSEGV", left[0]) if left else skipping(2))

    cluster.act = act
    view = cluster.run(toy_jobs.map_only(1), retries=0, skip_bad_records=2)
    assert (view.state, view.skipped, len(cluster.runs_of(view.id, "map"))) == ("succeeded", 2, 5)
    assert view.notes == ["skipped 2 bad records, listed in job.skipped"]
    assert views.skipped(cluster.scheduler, view.id) == [FAULT, FAULT]


def test_crashes_at_ever_new_positions_do_not_go_on_for_ever():
    cluster = SimulatedCluster()
    cluster.act = lambda a, _: Act(0.01, Crashed("SIGSEGV", a.attempt)) if a.stage == 0 else None
    assert cluster.run(toy_jobs.map_only(1), skip_bad_records=5).state == "failed"


def test_the_allowance_of_bad_records_is_for_the_whole_job():
    cluster = SimulatedCluster()
    cluster.act = lambda a, _: Act(outcome=skipping(2)) if a.stage == 0 else None
    error = cluster.run(toy_jobs.map_only(3), skip_bad_records=5).error
    assert error.fault.summary == f"{FAULT.summary}, and skip_bad_records=5 is used up"
    assert "skip_bad_records=50 passes" in error.message
