"""The public API's answers that need no real worker."""

import asyncio
import json

import msgspec
import pytest

from aiomr.protocol import routes
from aiomr.protocol.jobs import JobFile
from tests.coordinator.rig import REQUEST, until

FROM_FILES = {"code": REQUEST["code"], "inputs": ["/in"]}


async def post(rig, body=REQUEST, status=201, **options):
    return await rig.json("POST", "/v1/jobs", status, data=json.dumps(body), **options)


async def blob(rig, job, name):
    async with rig.http.get(routes.BLOB.format(job=job["id"], name=name)) as response:
        return await response.read()


def nested(levels):
    return b'{"code": {"a.py": ""}, "pairs": [[1, %s]]}' % (b"[" * (levels - 3) + b"]" * (levels - 3))


async def test_a_request_becomes_a_job_file(rig):
    options = {"retries": 1, "partitions": 7, "overwrite": True, "compression": "gzip"}
    request = {"input_options": {"delimiter": ";"}, "output": "s3://b/out", "output_options": {"key": None}}
    job = await post(rig, FROM_FILES | request | {"options": options, "args": {"n": 2**63}})
    assert (job["name"], job["state"]) == ("job.py", "running")
    assert msgspec.msgpack.decode(await blob(rig, job, "program"), type=JobFile) == JobFile(
        {"job.py": REQUEST["code"]["job.py"].encode()},
        "job.py",
        {"n": 2**63},
        ["/in"],
        input_options={"delimiter": ";"},
        output="s3://b/out",
        output_options={"key": None, "overwrite": True, "compression": "gzip"},
        partitions=7,
    )
    assert (await (await rig.worker()).take()).options.retries == 1


async def test_pairs_are_passed_on_digit_for_digit(rig):
    pairs = b'[[123456789012345678901234567890,1.0],["\\u00e9",0.1000000000000000055511]]'
    job = await rig.json("POST", "/v1/jobs", 201, data=b'{"code":{"a.py":""},"pairs":%s}' % pairs)
    assert await blob(rig, job, "data") == pairs


WRONG = [
    (REQUEST | {"colour": 1}, "colour"),
    (REQUEST | {"options": {"retry": 1}}, "retry"),
    (REQUEST | {"options": {"retries": -1}}, "retries"),
    (REQUEST | {"options": {"overwrite": True}}, "needs an `output`"),
    (REQUEST | {"pairs": [[1, 2, 3]]}, "pairs"),
    (REQUEST | {"inputs": ["/in"]}, "either"),
    (REQUEST | {"input_format": "csv"}, "input_format"),
    (REQUEST | {"main": "other.py"}, "other.py"),
    (REQUEST | {"args": {"n": 2**64}}, "64 bits"),
    (REQUEST | {"code": {"a.py": "", "b.py": ""}}, "`main`"),
    (REQUEST | {"code": {"a": "", "a/b.py": ""}, "main": "a"}, "file and a folder"),
    (REQUEST | {"output": "out"}, "output"),
    (
        REQUEST | {"output": "/o", "options": {"overwrite": True}, "output_options": {"overwrite": False}},
        "disagree",
    ),
    (FROM_FILES | {"inputs": ["books"]}, "inputs"),
    (FROM_FILES | {"inputs": ["/a\0"]}, "NUL"),
    ({"code": REQUEST["code"]}, "either"),
    ([], "object"),
    *[
        (REQUEST | {"code": {name: ""}}, "relative path")
        for name in [
            "../a.py",
            "/etc/a.py",
            "a/../../b.py",
            "a//b.py",
            ".",
            "",
            "a\0.py",
            "..\\a.py",
            "é" * 200,
        ]
    ],
]


async def test_a_wrong_request_is_refused_with_its_cause_and_makes_no_job(rig):
    for body, cause in WRONG:
        assert cause in (await post(rig, body, 422))["detail"], body
    for body in b"", b"{", b'{"code": {"a.py": ""}, "pairs": [[1, "\xff"]]}', b'{"code": {"\\ud800": ""}}':
        assert "not JSON" in await rig.refusal("POST", "/v1/jobs", 400, data=body)
    for levels in 101, 200_000:
        assert "100 levels" in await rig.refusal("POST", "/v1/jobs", 422, data=nested(levels))
    assert await rig.json("GET", "/v1/jobs") == []
    await rig.json("POST", "/v1/jobs", 201, data=nested(100))


async def test_an_oversized_request_is_refused_however_it_is_sent(rig):
    await rig.start(request_bytes=1000)

    async def chunks():
        yield b" " * 2000

    for options in {"data": b" " * 1001}, {"data": chunks()}, {"data": b" " * 100_000, "compress": "gzip"}:
        assert "1,000 bytes" in await rig.refusal("POST", "/v1/jobs", 413, **options)


async def test_a_request_larger_than_aiohttps_default_is_taken(rig):
    body = json.dumps(REQUEST | {"pairs": [[0, "x" * (3 << 20)]]}).encode()

    async def chunks():
        yield body

    await rig.json("POST", "/v1/jobs", 201, data=chunks())


@pytest.mark.parametrize("query", ["wait=-1", "wait=nan", "wait=soon", "wait=1&wait=2", "wiat=1", "wait=%ff"])
async def test_a_wrong_query_is_refused(rig, query):
    await rig.refusal("GET", f"/v1/jobs/{await rig.submit()}?{query}", 422)


async def test_unknown_jobs_routes_and_methods_are_problems(rig):
    for rest in "", "/records", "/logs", "/skipped", "/attempts", "/partitions":
        assert "j-none" in await rig.refusal("GET", f"/v1/jobs/j-none{rest}", 404)
    await rig.refusal("GET", "/v2/jobs", 404)
    assert "GET,POST" in await rig.refusal("PUT", "/v1/jobs", 405)


async def test_an_idempotency_key_makes_one_job_even_across_a_restart(rig):
    key = {"headers": {"Idempotency-Key": "nightly/../2027"}}
    jobs = await asyncio.gather(*[post(rig, **key) for _ in range(5)])
    await rig.start()
    jobs.append(
        await rig.json(
            "POST", "/v1/jobs", 201, data=json.dumps(dict(reversed(REQUEST.items())), indent=2), **key
        )
    )
    assert len({job["id"] for job in jobs}) == len(await rig.json("GET", "/v1/jobs")) == 1
    assert "different request" in (await post(rig, REQUEST | {"pairs": []}, 422, **key))["detail"]
    assert (await post(rig, headers={"Idempotency-Key": "other"}))["id"] != jobs[0]["id"]


async def test_pages_of_jobs_miss_and_repeat_nothing_while_jobs_come_and_go(rig):
    jobs = [await rig.submit() for _ in range(7)]
    hidden = await rig.submit(hidden=True)
    seen, path = [], "/v1/jobs?limit=3"
    while path:
        async with rig.http.get(path) as response:
            seen += [job["id"] for job in await response.json()]
            path = "next" in response.links and response.links["next"]["url"].relative()
        await rig.json("DELETE", f"/v1/jobs/{seen[-1]}", 204)
        await rig.submit()
    assert seen == jobs[::-1]
    assert (await rig.json("GET", f"/v1/jobs/{hidden}"))["id"] == hidden


async def test_a_wait_ends_with_its_time_a_cancel_or_a_delete(rig):
    cancelled, deleted = await rig.submit(), await rig.submit()
    waits = [
        asyncio.create_task(rig.json("GET", f"/v1/jobs/{job}?wait=600", status))
        for job, status in [(cancelled, 200), (deleted, 404)]
    ]
    assert (await rig.json("GET", f"/v1/jobs/{cancelled}?wait=0.05"))["state"] == "running"
    for _ in range(2):
        assert (await rig.json("POST", f"/v1/jobs/{cancelled}/cancel"))["state"] == "cancelled"
    assert [job["id"] for job in await rig.json("GET", "/v1/jobs?state=running")] == [deleted]
    await rig.json("DELETE", f"/v1/jobs/{deleted}", 204)
    assert (await asyncio.gather(*waits))[0]["state"] == "cancelled"
    assert "cancelled" in await rig.refusal("GET", f"/v1/jobs/{cancelled}/records", 409)


async def test_jobs_past_the_limit_are_refused_until_one_ends(rig):
    await rig.start(running_jobs=1)
    job = await post(rig)
    assert "limit" in (await post(rig, status=429))["detail"]
    await rig.json("POST", f"/v1/jobs/{job['id']}/cancel")
    await post(rig)


async def test_ended_jobs_expire_by_themselves_and_running_ones_do_not(rig):
    await rig.start(keep_s=0.05)
    running, ended = await rig.submit(), await rig.submit(hidden=True)
    await rig.http.post(f"/v1/jobs/{ended}/cancel")
    await until(lambda: rig.core.jobs() == [running])


async def test_the_disk_budget_frees_the_result_that_was_read_longest_ago(rig):
    await rig.start(kept_bytes=250)
    worker = await rig.worker()
    (read, _), (_, unread_files), (newest, _) = [await worker.run_job([b""]) for _ in range(3)]
    await rig.result(read)
    rig.core.sweep()
    assert rig.core.jobs() == [read, newest]
    while not worker.dropped:
        await worker.sync(wait_s=600)
    assert worker.dropped == unread_files


async def test_log_records_carry_fields_for_structured_logs(rig, caplog):
    caplog.set_level("INFO", "aiomr.coordinator")
    job, _ = await (await rig.worker()).run_job([b""])
    assert [(record.job, record.state) for record in caplog.records if record.msg == "job ended"] == [
        (job, "succeeded")
    ]
