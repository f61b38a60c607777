"""Many clients at once, for long enough to show a leak. AIOMR_TEST_SOAK_JOBS=2000 is the full size."""

import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.coordinator.web import Api
from tests.support.waiting import wait_until

JOBS = int(os.environ.get("AIOMR_TEST_SOAK_JOBS", "200"))
CLIENTS = 20
MIB = 1 << 20

SMALL = """
def mapper(key, n):
    print("mapping", n)
    yield n % 3, n
def reducer(remainder, ns):
    return sum(ns)
"""
# Its last task outlasts all the small jobs.
LARGE = """
import os, time, aiomr
def pipeline(records, tasks, gate):
    def mapper(_, task):
        while task == tasks - 1 and not os.path.exists(gate):
            time.sleep(0.05)
        return [(n % 1000, 1) for n in range(20_000)]
    return aiomr.from_items(range(tasks), splits=tasks).map(mapper).reduce(lambda _, ones: len(ones))
"""


def small_job(api, number):
    ns = range(number, number + 6)
    job = api.run(SMALL, pairs=[[None, n] for n in ns])
    assert job["state"] == "succeeded", job["error"]
    assert dict(api.records(job["id"])) == {r: sum(n for n in ns if n % 3 == r) for r in range(3)}
    api.call("DELETE", f"/v1/jobs/{job['id']}", status=204)


def rush(api, jobs, gate):
    args = {"tasks": jobs // 4, "gate": str(gate)}
    large = api.submit(LARGE, pairs=[], args=args, options={"backups": False})
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda number: small_job(api, number), range(jobs)))
    assert api.call("GET", f"/v1/jobs/{large}")["state"] == "running"
    gate.touch()
    assert api.ended(large)["state"] == "succeeded"
    assert dict(api.records(large)) == dict.fromkeys(range(1000), 20 * args["tasks"])
    api.call("DELETE", f"/v1/jobs/{large}", status=204)


def files_in(folder):
    return [os.path.join(root, name) for root, _, names in os.walk(folder) for name in names]


def tree(process):
    return [root := psutil.Process(process.pid), *root.children(recursive=True)]


@pytest.mark.slow
@pytest.mark.timeout(180 + JOBS)
def test_many_clients_get_right_answers_and_leave_nothing_behind(servers, tmp_path):
    api = Api(servers.start(workers=2, slots=2))
    parts = [servers.coordinator, *servers.workers]

    def work_files():
        return {path for name in ("w0", "w1") for path in files_in(servers.folder / name)}

    def usage():
        wait_until(lambda: work_files() <= at_start, what="the workers' files to go")
        return [
            (sum(p.memory_info().rss for p in tree(part)), sum(p.num_fds() for p in tree(part)))
            for part in parts
        ]

    at_start = work_files()
    rush(api, 3 * CLIENTS, tmp_path / "warm")  # imports, pools and caches are no leak
    before = usage()
    rush(api, JOBS, tmp_path / "gate")
    print("(bytes of memory, open files) of the coordinator and each worker:", before, "then", usage())
    assert api.call("GET", "/v1/jobs") == []

    def is_back():
        # A worker is five processes, whose allocators each keep some of what the large job freed.
        slack = [(10 * MIB, 4), (100 * MIB, 8), (100 * MIB, 8)]
        return all(
            now <= then + more
            for part in zip(usage(), before, slack, strict=True)
            for now, then, more in zip(*part, strict=True)
        )

    wait_until(is_back, what="memory and open files to be given back")
    # The write-ahead log is reused, and stays at a few megabytes.
    assert sum(map(os.path.getsize, files_in(servers.folder / "state"))) < 10 * MIB
    servers.coordinator.terminate()
    servers.coordinator.wait()
    assert sum(map(os.path.getsize, files_in(servers.folder / "state"))) < 100_000
