"""The commands that look at jobs, and the servers' own."""

import json
import re
import signal

import pytest

import aiomr
from aiomr.cli.main import COMMANDS, main
from tests.support.programs import run, write_script
from tests.support.servers import Servers

FAILING = """
    def mapper(path, line):
        yield line[0], len(line)

    def reducer(letter, lengths):
        print("reducing", letter, "\\x1b[2J")
        shortest = min(lengths)
        yield 1 / (shortest - 1)
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help(name):
    command = main.get_command(None, name)
    assert command.help
    assert all(param.help for param in command.params if param.param_type_name == "option")


def test_a_detached_job_can_be_followed(cli, cluster):
    job = cli("run", "wc.py", "in.txt", "--detach", "--name", "two\nlines\x1b[2J").stdout.strip()
    assert json.loads(cli("status", job, "--wait", "--json").stdout)["state"] == "succeeded"
    assert re.search(rf"^{job} +succeeded .* two\\nlines\\x1b\[2J$", cli("jobs").stdout, re.M)
    assert "already ended" in cli("cancel", job).stderr
    assert json.loads(cli("workers", "--json").stdout)[0]["slots"] == 2
    assert sorted(cluster.job(job).records()) == [("a", 2), ("b", 2), ("c", 1)]


def test_wrong_use(cli, run_cli, cluster, tmp_path):
    assert "j-nothing" in cli("status", "j-nothing", status=2).stderr
    empty = {"AIOMR_HOME": str(tmp_path / "home")}
    assert "no job 'j-nothing'" in run_cli("logs", "j-nothing", env=empty, status=2).stderr
    assert "--url" in run_cli("jobs", env=empty, status=2).stderr
    assert "token" in run_cli("jobs", "--url", cluster.url, env={"AIOMR_TOKEN": "wrong"}, status=2).stderr


def test_a_failed_local_job_can_be_examined_and_replayed(run_cli, tmp_path):
    write_script(tmp_path, FAILING, "job.py")
    error = run_cli("run", "job.py", "in.txt", "--retries", "0", status=1).stderr
    job, task = re.search(r"aiomr replay (\S+) (\S+)", error).groups()
    assert "ZeroDivisionError" in run_cli("status", job).stdout
    assert r"reducing b \x1b[2J" in run_cli("logs", job, "--task", task).stdout
    done = run_cli("replay", job, task, "--pdb", input="p letter, shortest\nc\n", status=1)
    assert "('b', 1)" in done.stdout and done.stdout.count("(Pdb)") == 2
    assert "ZeroDivisionError" in done.stderr


def test_a_replay_never_touches_the_output(cli, tmp_path):
    job = json.loads(cli("run", "wc.py", "in.txt", "-o", "out", "--json").stdout)
    (tmp_path / "out").rename(tmp_path / "moved")
    before = sorted(tmp_path.rglob("*"))
    stages = [stage["name"] for stage in job["stages"]]
    assert "changes nothing" in cli("replay", job["id"], f"{stages[-1]}-0", status=2).stderr
    assert "finished" in cli("replay", job["id"], "map-0").stderr
    assert "map-12" in cli("replay", job["id"], "nonsense", status=2).stderr
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_coordinator_makes_a_private_token_and_keeps_it(tmp_path, monkeypatch, run_cli):
    monkeypatch.setenv("AIOMR_HOME", str(tmp_path / "home"))
    with Servers(tmp_path / "servers", token=None) as servers:
        servers.start_coordinator("--log-level", "info")
        token = run_cli("token").stdout.strip()
        [stored] = (tmp_path / "home" / "tokens").iterdir()
        assert stored.stat().st_mode & 0o777 == 0o600 and len(token) >= 32
        port = servers.url.rpartition(":")[2]
        assert "cannot listen" in run_cli("coordinator", "--port", port, status=2).stderr
        servers.coordinator.send_signal(signal.SIGTERM)
        assert servers.coordinator.wait() == 0
        servers.start_coordinator()
        with aiomr.connect(servers.url, token) as cluster:
            assert cluster.workers() == []
    assert not any(token in log.read_text() for log in (tmp_path / "servers").glob("*.log"))


@pytest.mark.slow
def test_limits_and_json_logs(servers, run_cli, tmp_path):
    servers.start_coordinator("--max-submission", "1MB", "--log-json")
    done = run_cli("run", "wc.py", "-", env=servers.env, input="a" * 30_000_000, status=1)
    assert "refuses" in done.stderr and "limit" in done.stderr
    [log] = (tmp_path / "servers").glob("*.log")
    assert {json.loads(line)["level"] for line in log.read_text().splitlines()} == {"info"}


@pytest.mark.slow
def test_tls(servers, run_cli, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run([*making.split(), "-out", cert, "-keyout", key])
    tls = ["--tls-cert", cert, "--tls-key", key, "--tls-ca", cert]
    servers.start_coordinator(*tls)
    assert servers.url.startswith("https://")
    assert "AIOMR_TLS_CA" in run_cli("jobs", env=servers.env, status=2).stderr
    monkeypatch.setenv("AIOMR_TLS_CA", str(cert))
    servers.start_worker("--slots", "1", *tls)
    assert sorted(run_cli("run", "wc.py", "in.txt", env=servers.env).stdout.split()) == list("122abc")
