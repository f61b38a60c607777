"""A real worker and coordinator, with a line between them that misbehaves."""

import asyncio
import contextlib

import pytest

import aiomr
from aiomr.worker.calls import Unreachable
from aiomr.worker.line import Line
from aiomr.worker.server import WorkerSettings, run
from tests.faults.scenery import files_in, tallied, tally_in
from tests.support.waiting import wait_until


class Stuttering(Line):
    """Gives every assignment so far again with each answer."""

    assignments = ()

    async def sync(self, sync):
        orders = await super().sync(sync)
        self.assignments = orders.assignments = [*self.assignments, *orders.assignments]
        return orders


class Lossy(Line):
    """Loses reports, their answers, the first assignments and the first order to drop files."""

    reports = 0
    to_lose = frozenset({"assignments", "drop"})

    async def sync(self, sync):
        self.reports += bool(sync.reports)
        turn = self.reports % 4 if sync.reports else None
        if turn == 1:
            raise Unreachable("the request was lost")
        orders = await super().sync(sync)
        if lost := {name for name in self.to_lose if getattr(orders, name)}:
            self.to_lose -= lost
        if lost or (turn == 3 and not orders.assignments):
            raise Unreachable("the answer was lost")
        return orders


@pytest.mark.parametrize("line", [Stuttering, pytest.param(Lossy, marks=pytest.mark.slow)])
async def test_each_task_runs_once_though_messages_are_repeated_or_lost(servers, tmp_path, line):
    tally = tally_in(tmp_path)

    def mapper(key, number):
        print(number)
        tally(number)
        yield number % 2, number

    def job():
        with servers.connect():
            sums = aiomr.from_items(range(20), splits=20).map(mapper).reduce(aiomr.Sum()).run(backups=False)
            assert sorted(sums.records()) == [(0, 90), (1, 100)]
            assert sorted(int(log.text) for log in sums.logs()) == list(range(20))
            sums.delete()
        wait_until(lambda: not files_in(tmp_path, "outputs"))

    servers.start_coordinator()
    settings = WorkerSettings(servers.url, servers.token, slots=2, work_dir=str(tmp_path / "work"))
    worker = asyncio.create_task(run(settings, line_of=line))
    try:
        await asyncio.to_thread(job)
    finally:
        worker.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await worker
    assert sorted(map(int, tallied(tmp_path))) == list(range(20))
