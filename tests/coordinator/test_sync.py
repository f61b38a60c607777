"""Long polls, and what waits for the journal."""

import asyncio
import os

import msgspec
import pytest

from aiomr.coordinator.blobs import CHUNK_BYTES
from aiomr.protocol import routes
from aiomr.protocol.attempts import Done, Planned, Tally
from aiomr.protocol.jobs import FromReceipts, Options, Plan, Stage, Submission
from aiomr.protocol.sync import Log, Orders, Permits, WantPermits
from tests.coordinator.rig import done, one_stage, until


async def still_waiting(rig, *tasks):
    """Whether the tasks stay unanswered while later requests come and go."""
    for _ in range(20):
        await rig.json("GET", "/healthz")
    return not any(task.done() for task in tasks)


async def test_a_newer_poll_releases_the_older_and_gets_the_work(rig):
    worker = await rig.worker()
    older, newer = await worker.poll(), await worker.poll()
    assert await older == Orders()
    job = await rig.submit()
    assert [assignment.job for assignment in (await newer).assignments] == [job]


async def test_a_poll_whose_worker_has_gone_claims_nothing_and_the_worker_is_lost(rig):
    gone, other = await rig.worker("gone"), await rig.worker("other")
    (await gone.poll()).cancel()
    await until(lambda: not rig.core.polls.is_polling("gone"))
    job = await rig.submit()
    assert (await other.take()).job == job
    await until(lambda: "gone" not in rig.core.scheduler.workers)
    assert (await gone.sync()).unknown


async def test_only_a_workers_first_hello_is_logged_as_a_join(rig, caplog):
    caplog.set_level("INFO", "aiomr")
    worker = await rig.worker()
    await worker.join()
    assert caplog.messages.count("worker joined") == 1


async def test_a_worker_that_dies_between_two_polls_is_lost(rig):
    worker = await rig.worker()
    await worker.sync(wait_s=0.01)
    await worker.http.close()
    await until(lambda: not rig.core.scheduler.workers)


async def test_acknowledgements_wait_for_the_disk_and_assignments_do_not(rig):
    worker = await rig.worker()
    with rig.stalled_disk():
        submitted = asyncio.create_task(rig.submit({"program": b"the code"}))
        planning = await worker.take()
        async with rig.http.get(routes.BLOB.format(job=planning.job, name="program")) as response:
            assert await response.read() == b"the code"
        reported = asyncio.create_task(worker.report(planning, Planned(one_stage(1))))
        assert (await worker.take()).stage == 0
        assert await still_waiting(rig, submitted, reported)
    await asyncio.gather(submitted, reported)


async def test_nobody_hears_of_an_end_before_it_is_on_disk(rig):
    worker, job = await rig.worker(), await rig.submit()
    await worker.plan(one_stage(1))
    task = await worker.take()
    with rig.stalled_disk():
        waits = asyncio.create_task(rig.json("GET", f"/v1/jobs/{job}?wait=600"))
        reported = asyncio.create_task(worker.report(task, done()))
        await until(lambda: rig.core.state(job) == "succeeded")
        asks, lists = (asyncio.create_task(rig.json("GET", path)) for path in (f"/v1/jobs/{job}", "/v1/jobs"))
        assert await still_waiting(rig, waits, asks, lists)
    assert (await waits)["state"] == (await asks)["state"] == (await lists)[0]["state"] == "succeeded"
    await reported


async def test_publishing_waits_for_the_disk(rig):
    worker, _ = await rig.worker(), await rig.submit()
    commit = Stage("commit", FromReceipts(), "commit", receipts_of=[0])
    await worker.plan(Plan([*one_stage(1, "staged").stages, commit], [0]))
    task, poll = await worker.take(), await worker.poll()
    with rig.stalled_disk():
        reported = asyncio.create_task(worker.report(task, Done(Tally(), receipt=b"r")))
        assert await still_waiting(rig, poll, reported)
    await reported
    assert (await worker.take()).receipts == [[b"r"]]


async def test_deleting_a_file_waits_for_the_disk_without_holding_up_other_orders(rig):
    worker = await rig.worker()
    job, attempts = await worker.run_job([b""])
    with rig.stalled_disk():
        deleted = asyncio.create_task(rig.json("DELETE", f"/v1/jobs/{job}", 204))
        await until(lambda: not rig.core.holds(job))
        submitted = asyncio.create_task(rig.submit())
        await worker.take()
        assert worker.dropped == [] and not deleted.done()
    await asyncio.gather(deleted, submitted)
    while not worker.dropped:
        await worker.sync(wait_s=600)
    assert worker.dropped == attempts


@pytest.mark.parametrize("size", [0, 1000, 2 * CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
async def test_blobs_come_back_whole_before_and_after_a_restart(rig, size):
    blobs = {"program": os.urandom(size), "code": b"planned"}
    worker, job = await rig.worker(), await rig.submit({"program": blobs["program"]})
    await worker.plan(one_stage(1), blobs["code"])
    for _ in range(2):
        for name, data in blobs.items():
            async with rig.http.get(routes.BLOB.format(job=job, name=name)) as response:
                assert (response.status, await response.read()) == (200, data)
        await rig.refusal("GET", routes.BLOB.format(job=job, name="data"), 404)
        await rig.start()


async def test_a_job_deleted_while_writing_can_still_clear_up(rig):
    worker, job = await rig.worker(), await rig.submit()
    commit = Stage("commit", FromReceipts(), "commit", receipts_of=[0])
    await worker.plan(Plan([*one_stage(2, "staged").stages, commit], [0]))
    task = await worker.take()
    await rig.json("DELETE", f"/v1/jobs/{job}", 204)
    await rig.refusal("GET", f"/v1/jobs/{job}", 404)
    await worker.report(task, done())
    assert (await worker.take()).abort
    for path in routes.BLOB.format(job=job, name="program"), "/metrics":
        async with rig.http.get(path) as response:
            assert response.status == 200


async def test_logs_are_kept_once_labelled_paged_and_bounded(rig):
    await rig.start(job_log_bytes=1000)
    worker, job = await rig.worker(slots=2), await rig.submit()
    await worker.plan(one_stage(2))
    first, second = await worker.take(), await worker.take()
    for offset, text in (0, "é\0"), (0, "é\0 one"), (0, "é"), (6, " two"):
        await worker.sync(logs=[Log(job, first.id, offset, text)])
    await worker.sync(logs=[Log(job, second.id, 0, "é" * 5000), Log("j-gone", "x", 0, "ignored")])
    await worker.sync(logs=[Log(job, first.id, 10, " past the limit")])
    await rig.start()
    one, two = await rig.json("GET", f"/v1/jobs/{job}/logs")
    assert one == {"task": "map-0", "attempt": first.id, "worker": "w1", "text": "é\0 one two"}
    assert len(two["text"].encode()) < 1000 and "no more are kept" in two["text"]
    for query in "task=map-1", "offset=1&limit=1":
        assert await rig.json("GET", f"/v1/jobs/{job}/logs?{query}") == [two]


async def test_permits_of_one_step_queue_behind_each_other(rig):
    want = WantPermits(await rig.submit(), "fetch", 1, 1000)
    first, second = [msgspec.msgpack.decode(await rig.rpc(routes.PERMITS, want), type=Permits) for _ in "12"]
    assert first.after_s == 0 and second.after_s > 900
    bad = msgspec.msgpack.encode(msgspec.structs.replace(want, rate_per_s=0))
    await rig.refusal("POST", routes.PERMITS, 422, data=bad)


async def test_malformed_and_oversized_messages_are_refused(rig):
    await rig.start(submission_bytes=1000)
    for path in routes.SYNC, routes.SUBMIT, routes.PERMITS:
        await rig.refusal("POST", path, 400, data=b"\x93nonsense")
        assert "1,000 bytes" in await rig.refusal("POST", path, 413, data=bytes(1001))
    escaping = msgspec.msgpack.encode((Submission("../x", "a:b", Options()), {}))
    await rig.refusal("POST", routes.SUBMIT, 422, data=escaping)
    assert "same version" in await rig.refusal("GET", "/v1/jobs", 400, headers={routes.PROTOCOL_HEADER: "0"})
