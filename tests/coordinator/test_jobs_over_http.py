"""Whole jobs through the public API, on real workers."""

import json
import re
import shutil
from pathlib import Path

import pytest

import aiomr
from tests.coordinator.web import Api, send
from tests.support.programs import run

SAME = "def mapper(key, value): yield key, value"
COUNT = (
    "def mapper(_, line): return [(word, 1) for word in line.split()]\ndef reducer(_, ones): return len(ones)"
)


@pytest.fixture
def api(cluster):
    return Api(cluster)


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_curl_example_runs_as_written(cluster, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "http.md").read_text()
    script, printed = re.search(r"```sh\n(.*?)```\s*```text\n(.*?)```", page, re.S).groups()
    env = {"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token, "no_proxy": "*"}
    assert run(["sh", "-ec", script], cwd=tmp_path, env=env).stdout == printed


def test_json_values_come_back_exactly(api):
    values = [10**30, -0.0, 1.0, 1, 0.1, 1e300, True, None, "é\u2028\n😀", {"a": [1, {"key": None}]}, []]
    pairs = [*enumerate(values), (None, None), ("k", {"key": 1})]
    job = api.run(SAME, pairs=pairs)
    assert repr(api.records(job["id"])) == repr(pairs)


def test_a_job_with_no_records_has_an_empty_answer(api):
    assert api.records(api.run(COUNT, pairs=[])["id"]) == []


def test_files_in_and_out_with_modules_arguments_and_options(api, tmp_path):
    (tmp_path / "in.data").write_text("name;n\na;1\nb;2\na;4\n")
    main = "from lib.scale import scaled\ndef mapper(_, row, by): yield row['name'], scaled(row['n'], by)\n"
    request = {
        "code": {
            "main.py": main + "def reducer(_, ns): return sum(ns)",
            "lib/scale.py": "scaled = lambda n, by: int(n) * by",
        },
        "main": "main.py",
        "args": {"by": 10},
        "inputs": [str(tmp_path / "in.data")],
        "input_format": "csv",
        "input_options": {"delimiter": ";"},
        "output": str(tmp_path / "out.csv"),
        "output_options": {"key": "name", "value": "total"},
        "options": {"partitions": 1},
    }
    job = api.run("", **request)
    assert job["files"] == [request["output"]], job["error"]
    assert (tmp_path / "out.csv").read_text().splitlines() == ["name,total", "a,50", "b,20"]
    assert "out.csv" in api.call("GET", f"/v1/jobs/{job['id']}/records", status=409)["detail"]
    assert "overwrite" in api.run("", **request)["error"]["message"]
    assert api.run("", **request | {"options": {"overwrite": True}})["state"] == "succeeded"


def test_a_job_file_that_does_not_load_fails_that_job_only(api):
    job = api.run("def mapper(:", pairs=[[1, 2]])
    assert job["state"] == "failed" and "SyntaxError" in job["error"]["message"]
    assert "failed" in api.call("GET", f"/v1/jobs/{job['id']}/records", status=409)["detail"]
    assert api.run(SAME, pairs=[[1, 2]])["state"] == "succeeded"


def test_logs_counters_and_skipped_records(api):
    source = "import aiomr\ndef mapper(k, v):\n print('saw', k)\n yield k, 1 / v\n aiomr.increment('good')"
    job = api.run(source, pairs=[["a", 1], ["b", 0]], options={"skip_bad_records": 1})
    assert (job["counters"]["good"], job["skipped"]) == (1, 1)
    (skipped,) = api.call("GET", f"/v1/jobs/{job['id']}/skipped")
    assert "ZeroDivisionError" in skipped["error"]
    logs = api.call("GET", f"/v1/jobs/{job['id']}/logs")
    assert any("saw a\n" in log["text"] and log["task"].startswith("map") for log in logs)


def test_the_records_of_a_python_job_can_be_read_or_are_refused_with_the_reason(api):
    job = aiomr.from_items(range(50_000), splits=5).run()
    assert api.records(job.id) == [(n, n) for n in range(50_000)]
    status, answer = send(f"{api.url}/v1/jobs/{aiomr.from_items([{1j}]).run().id}/records", api.token)
    assert status == 409 and "set" in json.loads(answer)["detail"]
