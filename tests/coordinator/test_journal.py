"""The state folder, through restarts, damage and a full disk."""

import asyncio
import os
import resource
import shutil
import signal
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest

from aiomr.coordinator import journal
from aiomr.coordinator.database import FILE_NAME
from aiomr.protocol import routes
from aiomr.protocol.errors import ClusterError
from tests.coordinator.rig import REQUEST, TOKEN, Rig, one_stage, session, until

VERSION_1 = Path(__file__).with_name("journal-v1.sqlite")


@pytest.fixture
async def remote(servers):
    """A rig whose coordinator is a process."""
    rig, servers.token = Rig(None), TOKEN
    await asyncio.to_thread(servers.start_coordinator, "--worker-timeout-s", 3)
    rig.url = servers.url
    async with session(rig.url) as rig.http:
        yield rig
        await rig.close()


async def test_the_folder_is_private_and_a_second_coordinator_is_refused(rig):
    await rig.submit()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [rig.folder, *rig.folder.iterdir()])
    with pytest.raises(ClusterError, match="another coordinator"):
        await Rig(rig.folder).start()
    await rig.submit()


async def test_a_job_goes_on_after_sigkill_with_what_was_acknowledged(remote, servers):
    worker, job = await remote.worker(), await remote.submit()
    await worker.plan(one_stage(2))
    await worker.produce([b"", b""])
    lost = await worker.take()
    servers.coordinator.kill()
    servers.coordinator.wait()
    await asyncio.to_thread(servers.start_coordinator)
    assert (await worker.sync()).unknown
    await worker.join()
    again = await worker.produce({lost.task: b""})
    assert again != lost.id
    assert (await remote.json("GET", f"/v1/jobs/{job}"))["state"] == "succeeded"


@pytest.mark.slow
async def test_a_frozen_coordinator_does_not_blame_its_workers(remote, servers):
    worker = await remote.worker()
    servers.coordinator.send_signal(signal.SIGSTOP)
    await asyncio.sleep(4)  # the fault itself: longer than the workers' time-out
    servers.coordinator.send_signal(signal.SIGCONT)
    job = await remote.submit()
    await remote.json("GET", f"/v1/jobs/{job}?wait=0.2")  # for several ticks
    assert not (await worker.sync()).unknown


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
async def test_a_disk_that_refuses_writes_is_a_clear_error_and_loses_nothing(remote, servers):
    def limit_files(size):
        resource.prlimit(servers.coordinator.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async def health_becomes(status):
        async with asyncio.timeout(60):
            while (await remote.http.get("/healthz")).status != status:  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    before = await remote.submit()
    limit_files(600_000)
    too_large = REQUEST | {"pairs": [[0, "x" * 900_000]]}
    assert "cannot write its journal" in await remote.refusal("POST", "/v1/jobs", 507, json=too_large)
    await health_becomes(200)  # the refused job does not block those that fit
    fits = await remote.submit()

    limit_files(1)
    await remote.refusal("POST", f"/v1/jobs/{before}/cancel", 507)
    await remote.refusal("GET", f"/v1/jobs/{before}", 507)
    await remote.refusal("POST", "/v1/jobs", 507, json=REQUEST)
    await health_becomes(503)
    limit_files(resource.RLIM_INFINITY)
    await health_becomes(200)

    servers.coordinator.kill()
    servers.coordinator.wait()
    await asyncio.to_thread(servers.start_coordinator)
    listed = [(job["id"], job["state"]) for job in await remote.json("GET", "/v1/jobs")]
    assert listed == [(fits, "running"), (before, "cancelled")]


async def test_a_job_too_large_for_the_disk_does_not_fail_those_written_with_it(rig, monkeypatch):
    monkeypatch.setattr(journal, "PATIENCE_S", 600)
    other = await rig.submit()
    await rig.core.journal.read("PRAGMA max_page_count = 100")  # SQLite then says that the disk is full
    too_large = REQUEST | {"pairs": [[0, "x" * 900_000]]}
    with rig.stalled_disk():
        refused = asyncio.create_task(rig.refusal("POST", "/v1/jobs", 507, json=too_large))
        await until(lambda: len(rig.core.jobs()) == 2)
        cancelled = asyncio.create_task(rig.json("POST", f"/v1/jobs/{other}/cancel"))
        await until(lambda: other not in rig.core.running)
    assert "disk is full" in await refused and (await cancelled)["state"] == "cancelled"
    await rig.start()
    assert rig.core.jobs() == [other]


async def test_deleting_a_job_gives_its_space_back(rig):
    job = await rig.submit({"program": os.urandom(12 << 20)})
    await rig.json("DELETE", f"/v1/jobs/{job}", 204)
    await rig.start()
    assert sum(path.stat().st_size for path in rig.folder.iterdir()) < 200_000
    assert rig.core.jobs() == []


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("PRAGMA user_version = 999", "another journal format"),
        ("UPDATE meta SET entry_version = 999", "another journal format"),
        ("UPDATE entries SET entry = x'c1'", "damaged"),
        (None, "cannot open the journal"),
    ],
)
async def test_a_journal_that_cannot_be_read_is_refused(rig, sql, message):
    await rig.submit()
    await rig.stop()
    if sql:
        with closing(sqlite3.connect(rig.folder / FILE_NAME, isolation_level=None)) as db:
            db.execute(sql)
    else:
        (rig.folder / FILE_NAME).write_bytes(b"not a database" * 100)
    for _ in range(2):  # the first refusal lets go of the lock
        with pytest.raises(ClusterError, match=message):
            await rig.start()


async def test_a_journal_of_format_1_opens(rig):
    """The file was written by a real cluster. Never regenerate it: a new format adds a file of its own."""
    await rig.stop()
    shutil.copy(VERSION_1, rig.folder / FILE_NAME)
    await rig.start(keep_s=1e12)
    jobs = {job["name"]: job for job in await rig.json("GET", "/v1/jobs")}
    assert {name: job["state"] for name, job in jobs.items()} == {
        "sorted": "succeeded",
        "written": "succeeded",
        "broken": "failed",
        "stopped": "cancelled",
        "waiting": "running",
    }
    assert (jobs["sorted"]["records"], jobs["sorted"]["counters"]["seen"]) == (3, 3)
    assert "ZeroDivisionError" in jobs["broken"]["error"]["message"]
    assert "hello" in (await rig.json("GET", f"/v1/jobs/{jobs['sorted']['id']}/logs"))[0]["text"]
    planning = await (await rig.worker()).take()
    async with rig.http.get(routes.BLOB.format(job=planning.job, name="program")) as response:
        assert planning.job == jobs["waiting"]["id"] and b"def mapper" in await response.read()
