"""The OpenAPI document and the metrics, against the tools that read them."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aiomr.protocol.attempts import Done, Failed, Fault, Tally
from aiomr.protocol.jobs import FromShuffle, Plan, Stage
from aiomr.protocol.sync import Log
from tests.coordinator.rig import TOKEN, one_stage
from tests.support.programs import run

DOCS = Path(__file__).parents[2] / "docs"

# Rules between fields, such as that `main` names a file in `code`, cannot be put in a JSON schema.
CROSS_FIELD_RULES = """
[[operations]]
include-operation-id = "submit_job"
checks.positive_data_acceptance.expected-statuses = [201, 422]

[[operations]]
include-operation-id = "get_job"
parameters = { "query.wait" = 0 }
"""
REAL_JOB = '[parameters]\n"path.id" = "{job}"'


async def busy_metrics(rig):
    worker = await rig.worker(slots=2)
    await worker.run_job([b""])
    await rig.submit()
    await worker.plan(one_stage(5))
    async with rig.http.get("/metrics") as response:
        return await response.text()


async def test_metrics_say_what_the_cluster_is_doing_and_are_documented(rig):
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(await busy_metrics(rig))
        for sample in family.samples
    }
    expected = {
        ("aiomr_jobs", "running"): 1,
        ("aiomr_jobs_submitted_total",): 2,
        ("aiomr_jobs_ended_total", "succeeded"): 1,
        ("aiomr_jobs_ended_total", "failed"): 0,
        ("aiomr_tasks", "running"): 2,
        ("aiomr_tasks", "waiting"): 3,
        ("aiomr_slots", "busy"): 2,
        ("aiomr_workers", "ready"): 1,
        ("aiomr_reports_total", "Planned"): 2,
        ("aiomr_kept_bytes",): 100,
    }
    assert {key: samples[key] for key in expected} == expected
    documented = set(re.findall(r"`(aiomr_\w+)", (DOCS / "operations.md").read_text()))
    assert documented == {name for name, *_ in samples if name.startswith("aiomr_")}


@pytest.mark.service
async def test_promtool_accepts_the_metrics(rig):
    run(["promtool", "check", "metrics"], input=await busy_metrics(rig))


async def test_the_openapi_document_has_every_public_route_and_the_request_type(rig):
    document = await rig.json("GET", "/openapi.json")
    described = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    served = {(route.method, route.resource.canonical) for route in rig.server.app.router.routes()}
    assert described == {(method, path) for method, path in served if method != "HEAD" and "/rpc" not in path}
    request = document["components"]["schemas"]["JobRequest"]
    assert request["additionalProperties"] is False
    assert all(f"`{field}`" in (DOCS / "http.md").read_text() for field in request["properties"])


@pytest.mark.service
@pytest.mark.parametrize("job_id", ["made up", "real"])
async def test_schemathesis_finds_nothing(rig, tmp_path, job_id):
    """The only worker is a stand-in, so none of the made-up code and paths is ever used."""
    worker, job = await rig.worker(), await rig.submit()
    await worker.plan(
        Plan([*one_stage(1, "shuffle").stages, Stage("reduce", FromShuffle([0], 1), "nothing")], [1])
    )
    skips = [Fault("mapper failed", "ValueError", path="/in", line=3, record="'x'")]
    await worker.report(
        task := await worker.take(), Done(Tally(2, 1, counters={"n": 0.5}), filled=b"\1", skips=skips)
    )
    await worker.sync(logs=[Log(job, task.id, 0, "printed")])
    await worker.report(await worker.take(), Failed(Fault("reducer failed"), final=True))
    (tmp_path / "schemathesis.toml").write_text(
        REAL_JOB.format(job=job) if job_id == "real" else CROSS_FIELD_RULES
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{rig.server.url}/openapi.json"]
    command += [
        "-H",
        f"Authorization: Bearer {TOKEN}",
        "--checks",
        "all",
        "--seed",
        "1",
        "--max-examples",
        "20",
    ]
    if job_id == "real":
        command += [
            "--include-path-regex",
            "id",
            "--exclude-method",
            "DELETE",
            "--phases",
            "coverage,fuzzing",
        ]
    done = await asyncio.to_thread(run, command, cwd=tmp_path, env={"no_proxy": "*"}, timeout_s=170)
    print(done.stdout)
    assert int(re.search(r"(\d+) passed", done.stdout.rpartition("Test cases")[2])[1]) > 100
