"""Fetching from a holder over real sockets. The coordinator is a stand-in that only says what is held."""

import asyncio
import contextlib
import io
import os
import socket
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web

from aiomr.protocol import routes
from aiomr.protocol.attempts import (
    Assignment,
    Holder,
    PartInput,
    ShuffleInput,
    partition_label,
    partition_range,
)
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import END_FRAME, pack_frame, read_frames
from aiomr.protocol.jobs import Options
from aiomr.protocol.outputs import OutputWriter
from aiomr.protocol.sync import Holding, Prefetch
from aiomr.worker import transfer
from aiomr.worker.calls import Caller, Refused
from aiomr.worker.fetch import Fetcher
from aiomr.worker.holder import OutputHolder, Unavailable
from aiomr.worker.line import Line
from aiomr.worker.prefetch import Prefetcher
from aiomr.worker.store import Store

TOKEN, DIGEST, MAPS = "token", 77, 3
SIZES = {0: 10, 1: 700_000, 3: 1}  # by partition; 2 is empty


def body_of(task, partition, run):
    return bytes([task, partition, run]) * SIZES[partition]


def expected(partition):
    return {task: [body_of(task, partition, run) for run in (0, 1)] for task in range(MAPS)}


def bodies(pieces):
    found = {}
    for piece in pieces:
        with open(piece.path, "rb") as file:
            for offset, length in piece.spans:
                file.seek(offset)
                found.setdefault(piece.task, []).extend(bytes(b) for _, b in read_frames(file.read, length))
    return found


def reading(source):
    return Assignment("r", "j", 1, 0, 0, "", Options(), [], inputs=[source])


def share(url, partition, digest=DIGEST):
    return reading(ShuffleInput(0, partition_range(partition), [Holder("w", url, digest)]))


@pytest.fixture
async def scene(tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def serve(app):
            if isinstance(app, web.RouteDef):
                route, app = app, web.Application()
                app.add_routes([route])
            runner = web.AppRunner(app, shutdown_timeout=0.01)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            sock = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, sock).start()
            return f"http://127.0.0.1:{sock.getsockname()[1]}"

        async def holding(request):
            asked.append(request.path)
            return web.Response(body=msgspec.msgpack.encode(Holding(DIGEST, outputs)))

        async def new_caller(token=TOKEN, silence_s=60):
            return await stack.enter_async_context(contextlib.aclosing(Caller(token, None, silence_s, 4)))

        asked, outputs = [], [(task, f"a{task}") for task in range(MAPS)]
        held, scratch = tmp_path / "held", tmp_path / "scratch"
        held.mkdir(), scratch.mkdir()
        for task, attempt in outputs:
            writer = OutputWriter(data := io.BytesIO())
            for run in (0, 1):
                for p in SIZES:
                    writer.add(pack_frame(0, [body_of(task, p, run)]), partition_label(p), partition_label(p))
            writer.finish()
            (held / attempt).write_bytes(data.getvalue())
        caller = await new_caller()
        holder = OutputHolder(
            "w", Store(str(held)), Line(caller, await serve(web.get(routes.HOLDING, holding)))
        )
        url = await serve(holder.application(TOKEN))
        fetcher = Fetcher(caller, str(scratch))
        yield SimpleNamespace(**locals())


async def failure(fetcher, assignment):
    with pytest.raises(Unavailable) as caught:
        await fetcher.fetch(assignment, [])
    return caught.value.outcome


async def test_every_partition_arrives_and_the_coordinator_is_asked_once(scene):
    got = await asyncio.gather(*(scene.fetcher.fetch(share(scene.url, p), []) for p in range(4)))
    assert [bodies(pieces) for pieces in got] == [expected(0), expected(1), {}, expected(3)]
    assert len(scene.asked) == 1


async def test_a_workers_own_outputs_are_read_in_place(scene):
    fetcher = Fetcher(scene.caller, str(scene.scratch), scene.holder)
    assert bodies(await fetcher.fetch(share("http://127.0.0.1:1", 1), [])) == expected(1)
    assert os.listdir(scene.scratch) == []


async def test_another_digest_is_stale(scene):
    outcome = await failure(scene.fetcher, share(scene.url, 0, DIGEST + 1))
    assert (outcome.stale, outcome.attempts) == (True, [])


@pytest.mark.parametrize("index_is_cached", [False, True])
@pytest.mark.parametrize(
    "damage", [os.unlink, lambda path: os.truncate(path, 0), lambda p: os.truncate(p, 99)]
)
async def test_a_lost_output_is_named(scene, damage, index_is_cached):
    if index_is_cached:
        await scene.fetcher.fetch(share(scene.url, 0), [])
    damage(scene.held / "a1")
    assert (await failure(scene.fetcher, share(scene.url, 1))).attempts == ["a1"]
    assert (await failure(scene.fetcher, reading(PartInput("a1", "w", scene.url)))).attempts == ["a1"]


async def test_an_output_cut_short_while_it_is_sent_fails_its_checksum(scene):
    pieces = await scene.fetcher.fetch(reading(PartInput("a0", "w", scene.url)), [])
    assert len(bodies(pieces)[0]) == 2 * len(SIZES)
    os.truncate(scene.held / "a0", 1000)

    async def late(request):
        return await transfer.send(request, None, [(str(scene.held / "a0"), pieces[0].spans)])

    url = await scene.serve(web.get(routes.OUTPUT, late))
    with pytest.raises(DamagedData):
        bodies(await scene.fetcher.fetch(reading(PartInput("a0", "w", url)), []))


@pytest.mark.parametrize("rest", [b"", b"12345", b"12345" + END_FRAME, b"x" * (10 + len(END_FRAME))])
async def test_an_answer_without_its_end_is_refused(scene, rest):
    async def answer(request):
        return web.Response(body=pack_frame({"items": [[0, "a0", 10]]})[0] + rest)

    outcome = await failure(scene.fetcher, share(await scene.serve(web.post(transfer.PIECES, answer)), 0))
    assert "cut short" in outcome.detail


async def test_a_frozen_peer_times_out_and_is_named(scene):
    fetcher = Fetcher(await scene.new_caller(silence_s=0.1), str(scene.scratch))
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        outcome = await failure(fetcher, share(url, 0))
    assert (outcome.attempts, outcome.stale) == ([], False)
    assert url in outcome.detail and "--advertise" in outcome.detail


async def test_a_redirect_is_not_followed(scene):
    async def redirect(request):
        raise web.HTTPTemporaryRedirect(scene.url + transfer.PIECES)

    outcome = await failure(scene.fetcher, share(await scene.serve(web.post(transfer.PIECES, redirect)), 0))
    assert "307" in outcome.detail and scene.asked == []


async def test_only_the_health_check_is_open_and_no_name_leaves_the_folder(scene):
    stranger = await scene.new_caller("wrong")
    async with stranger.open(scene.url + "/healthz"):
        pass
    for caller, path, message, status in [
        (stranger, "/rpc/outputs/a0", None, 401),
        (stranger, transfer.PIECES, 0, 401),
        (stranger, transfer.PREFETCH, 0, 401),
        (scene.caller, "/rpc/outputs/..%2Fheld%2Fa0", None, 404),
        (scene.caller, transfer.PIECES, 0, 422),
    ]:
        with pytest.raises(Refused) as caught:
            await caller.call(scene.url + path, bytes, message)
        assert caught.value.status == status


@pytest.mark.parametrize(("max_bytes", "copied"), [(1 << 30, 2), (5_000_000, 1)])
async def test_only_what_was_not_prefetched_is_fetched(scene, max_bytes, copied):
    scene.holder.store.finished["j"] = {0: [(0, "a0"), (0, "a-loser"), (1, "a1")]}
    with contextlib.closing(Prefetcher(scene.caller, str(scene.scratch), max_bytes)) as cache:
        cache.order(Prefetch("j", 0, [1], [scene.url]))
        while not cache.take("j", 0, scene.url, partition_range(1)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        made = []
        pieces = await Fetcher(scene.caller, str(scene.scratch), None, cache).fetch(share(scene.url, 1), made)
        assert bodies(pieces) == expected(1)
        assert os.path.getsize(made[0]) // (6 * SIZES[1]) == MAPS - copied
        assert len(cache.forget("j")) == 1
