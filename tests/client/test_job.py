"""Following, stopping and reading a job."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import aiomr


def held(gate):
    wait = gate.wait

    def mapper(position, item):
        print("working on", item)
        aiomr.increment("seen")
        wait()
        yield item, position

    return aiomr.from_items(["x"]).map(mapper)


def test_a_job_that_is_not_waited_for_is_live(cluster, gate, wait_until):
    job = held(gate).run(wait=False, name="live", backups=False)
    wait_until(lambda: job.counters.get("seen") == 1)
    wait_until(lambda: any("working on x" in log.text for log in job.logs()))
    assert job.state == "running" and job in cluster.jobs()
    gate.open()
    assert job.wait() is job
    assert (job.state, job.counters["seen"], list(job.records())) == ("succeeded", 1, [("x", 0)])
    assert job.url == f"{cluster.url}/#/jobs/{job.id}"
    assert job.stats["attempts"] >= 2
    assert cluster.job(job.id).name == "live"


def test_cancel(cluster, gate, wait_until):
    job = held(gate).run(wait=False)
    wait_until(gate.reached)
    job.cancel()
    assert job.state == "cancelled"
    with pytest.raises(aiomr.JobFailed, match="cancelled") as caught:
        job.wait()
    assert caught.value.job is job


def test_a_deleted_job_is_gone(cluster):
    job = aiomr.from_items([1]).run()
    job.delete()
    job.delete()
    assert job not in cluster.jobs()
    with pytest.raises(aiomr.Error, match=job.id):
        cluster.job(job.id)
    with pytest.raises(aiomr.Error, match="deleted"):
        list(job.records())


def test_a_job_that_wrote_has_files_and_no_records(cluster, tmp_path):
    job = aiomr.from_items([1]).write_text(tmp_path / "out.txt")
    assert job.files == [str(tmp_path / "out.txt")]
    with pytest.raises(aiomr.Error, match="keeps no records"):
        list(job.records())


async def test_awaiting_leaves_the_loop_free(cluster, gate):
    job = held(gate).run(wait=False)

    async def open_gate():
        while not gate.reached():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        gate.open()

    async def read():
        return [pair async for pair in job.records()]

    assert await asyncio.gather(job, read(), open_gate()) == [job, [("x", 0)], None]


async def test_awaiting_a_failed_job_raises(cluster):
    with pytest.raises(aiomr.JobFailed, match="ZeroDivisionError"):
        await aiomr.from_items([0]).map(lambda k, v: [(k, 1 / v)]).run(wait=False, retries=0)


async def test_giving_up_on_an_awaited_job_cancels_it(cluster, gate):
    job = held(gate).run(wait=False)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(job, 0.05)
    assert job.state == "cancelled"


async def test_a_cancelled_read_loses_no_record(cluster):
    records = aiomr.from_items(["a", "b"], splits=2).run().records()
    reading = asyncio.ensure_future(anext(records))
    await asyncio.sleep(0)
    assert reading.cancel()
    assert [pair async for pair in records] == [(0, "a"), (1, "b")]


@pytest.mark.parametrize("where", ["two_workers", "inline"])
def test_records_stream_in_order_and_a_stream_may_be_abandoned(where, request):
    request.getfixturevalue(where)
    job = aiomr.from_items(range(4)).map(lambda _, n: ((n, f"{i:0100}") for i in range(20_000))).run()
    assert next(job.records()) == (0, "0" * 100)
    assert list(job.records()) == job.collect() == [(n, f"{i:0100}") for n in range(4) for i in range(20_000)]


@pytest.mark.parametrize("where", ["cluster", "inline"])
def test_skipped_records_are_listed_and_told_once(where, request, tmp_path, capfd):
    request.getfixturevalue(where)
    (tmp_path / "in.txt").write_text("1\nx\n3\n")
    job = aiomr.read_text(tmp_path / "in.txt").map(lambda _, line: [(int(line), 1)]).run(skip_bad_records=1)
    assert job.wait().collect() == [(1, 1), (3, 1)]
    [bad] = job.skipped
    assert (bad.path, bad.line) == (str(tmp_path / "in.txt"), 2)
    assert "x" in bad.record and "ValueError" in bad.error
    assert capfd.readouterr().err.count("skipped 1 bad record") == 1


def test_threads_share_the_open_cluster(cluster):
    def square(n):
        return aiomr.from_items([n]).map(lambda _, v: [(v, v * v)]).run()

    with ThreadPoolExecutor(6) as pool:
        jobs = list(pool.map(square, range(18)))
    assert [job.collect() for job in jobs] == [[(n, n * n)] for n in range(18)]
    assert set(jobs) <= set(cluster.jobs())


@pytest.mark.parametrize("where", ["cluster", "inline"])
def test_resume_runs_only_the_rest_with_todays_code(where, request):
    request.getfixturevalue(where)
    items = aiomr.from_items(range(4), splits=4)
    with pytest.raises(aiomr.JobFailed) as caught:
        items.map(lambda _, n: [(n, "old" if n < 3 else 1 / 0)]).run(retries=0, max_slots=1)
    finished = caught.value.job.view.error.finished_tasks
    job = items.map(lambda _, n: [(n, "new")]).run(resume=caught.value.job.id)
    values = [value for _, value in job.records()]
    assert finished and values.count("old") == finished and values[3] == "new"


@pytest.mark.parametrize("where", ["cluster", "inline"])
def test_a_task_cannot_run_a_job(where, request):
    request.getfixturevalue(where)
    with pytest.raises(aiomr.JobFailed, match="a task cannot run a job"):
        aiomr.from_items([1]).map(lambda k, v: aiomr.from_items([v]).collect()).run(retries=0)
