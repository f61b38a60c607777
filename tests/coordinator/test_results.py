"""Kept records on their way from workers to a client."""

import asyncio

import msgspec
import pytest
from aiohttp import web

from aiomr.coordinator.results import MAX_REBUILDS
from aiomr.protocol import routes
from aiomr.protocol.attempts import Failed, Fault
from aiomr.protocol.frames import pack_frame
from tests.coordinator.rig import PATIENT, one_stage, until


def frames_of(part):
    return [([part, i], b"part %d frame %d\n" % (part, i)) for i in range(3)]


PARTS = [b"".join(b"".join(pack_frame(header, [body])) for header, body in frames_of(n)) for n in range(7)]
FRAMES = [frame for n in range(7) for frame in frames_of(n)]


async def test_parts_come_in_order_though_they_are_fetched_ahead(rig):
    worker = await rig.worker()
    job, attempts = await worker.run_job(PARTS)
    second_asked = asyncio.Event()

    async def first(request):
        await second_asked.wait()
        return web.Response(body=PARTS[0])

    async def second(request):
        second_asked.set()
        return web.Response(body=PARTS[1])

    worker.outputs |= {attempts[0]: first, attempts[1]: second}
    assert await rig.result(job) == FRAMES


@pytest.mark.parametrize(
    "damaged", [None, PARTS[2][:-1], PARTS[2][:-1] + b"!"], ids=["gone", "cut", "flipped"]
)
async def test_a_damaged_part_is_made_again_and_no_frame_comes_twice(rig, damaged):
    worker = await rig.worker()
    job, attempts = await worker.run_job(PARTS)
    worker.outputs[attempts[2]] = damaged
    reading = asyncio.create_task(rig.result(job))
    await worker.produce(PARTS)
    assert await reading == FRAMES


async def test_a_connection_that_breaks_in_a_part_is_taken_up_where_it_broke(rig):
    worker = await rig.worker()
    job, attempts = await worker.run_job(PARTS)

    async def breaks_once(request):
        worker.outputs[attempts[0]] = PARTS[0]
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(PARTS[0][:-5])
        await first_frame
        request.transport.abort()
        return response

    worker.outputs[attempts[0]] = breaks_once
    first_frame = asyncio.Future()
    async with rig.http.get(routes.RESULT.format(job=job)) as response:
        first_frame.set_result(await response.content.readexactly(len(PARTS[0]) // 3))
        assert (first_frame.result() + await response.content.read()).startswith(b"".join(PARTS))


async def test_the_parts_of_a_lost_worker_are_made_again_on_another(rig):
    first = await rig.worker("first")
    job, _ = await first.run_job(PARTS)
    await first.runner.cleanup()
    reading = asyncio.create_task(rig.result(job))
    await until(lambda: rig.core._readers)
    await first.sync(leaving=True)
    second = await rig.worker("second")
    for _ in PARTS:
        await second.produce(PARTS)
    assert await reading == FRAMES


async def test_a_part_that_cannot_be_made_again_ends_the_stream_with_the_reason(rig):
    worker = await rig.worker()
    job, attempts = await worker.run_job(PARTS)
    del worker.outputs[attempts[1]]
    reading = asyncio.create_task(rig.result(job))
    await worker.report(await worker.take(), Failed(Fault("the input has gone"), final=True))
    *frames, (last, _) = await reading
    assert frames == frames_of(0) and "the input has gone" in last["error"]


async def test_a_part_that_is_always_damaged_is_not_made_for_ever(rig):
    worker = await rig.worker()
    job, _ = await worker.run_job([b"rubbish"])
    reading = asyncio.create_task(rig.result(job))
    for _ in range(MAX_REBUILDS):
        await worker.produce([b"rubbish"])
    assert "cut short" in (await reading)[0][0]["error"]


async def test_a_worker_that_syncs_but_cannot_be_reached_is_named(rig):
    worker = await rig.worker()
    job, _ = await worker.run_job(PARTS)
    await worker.runner.cleanup()
    # Only the reader's patience is shortened: the scheduler has its own copy of the settings.
    object.__setattr__(
        rig.core.settings, "scheduler", msgspec.structs.replace(PATIENT, worker_timeout_s=0.05)
    )
    assert "from http://127.0.0.1:" in (await rig.result(job))[0][0]["error"]


async def test_a_client_that_stops_reading_stops_the_fetching(rig):
    worker = await rig.worker()
    frame, parts, asked = b"".join(pack_frame(0, [bytes(16 << 20)])), 12, []

    async def large(request):
        asked.append(request.path)
        return web.Response(body=frame)

    job, _ = await worker.run_job([large] * parts)
    async with rig.http.get(routes.RESULT.format(job=job)) as response:
        await until(lambda: asked)
        for _ in range(300):
            await rig.json("GET", "/healthz")
        assert len(asked) < parts / 2
        response.close()
    await until(lambda: not rig.core._readers)


async def test_records_are_rendered_by_a_hidden_job_that_is_then_deleted(rig):
    worker = await rig.worker()
    job, _ = await worker.run_job(PARTS[:1])
    reading = asyncio.ensure_future(rig.http.get(f"/v1/jobs/{job}/records"))
    await worker.plan(one_stage(1))
    assert [listed["id"] for listed in await rig.json("GET", "/v1/jobs")] == [job]
    await worker.produce(PARTS[1:])
    assert await (await reading).read() == b"".join(body for _, body in frames_of(1))
    await until(lambda: rig.core.jobs() == [job])


async def test_a_reader_of_records_who_gives_up_leaves_no_job(rig):
    job, _ = await (await rig.worker()).run_job(PARTS[:1])
    reading = asyncio.ensure_future(rig.http.get(f"/v1/jobs/{job}/records"))
    await until(lambda: len(rig.core.jobs()) == 2)
    reading.cancel()
    await until(lambda: rig.core.jobs() == [job])
