"""One job file through Python, the command line and HTTP, on a running coordinator and worker."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import aiomr
from benchmarks.engines import CORES
from benchmarks.inputs import Input, words
from benchmarks.spec import Job, Suite, Target
from examples import word_count

AIOMR = Path(sys.executable).with_name("aiomr")
JOB_FILE = Path(word_count.__file__)


def call(path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['AIOMR_TOKEN']}"}
    request = urllib.request.Request(
        os.environ["AIOMR_URL"] + path, body and json.dumps(body).encode(), headers
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def wait_until(ready, process):
    while process.poll() is None:
        with suppress(OSError):
            if ready():
                return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args} exited with status {process.returncode}")


@contextmanager
def running_cluster():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(AIOMR_URL=f"http://127.0.0.1:{port}", AIOMR_TOKEN=secrets.token_urlsafe())
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([AIOMR, *map(str, arguments)]))
            stack.callback(process.terminate)
            return process

        coordinator = start("coordinator", "--port", port, "--state-dir", f"{folder}/state")
        wait_until(lambda: call("/v1/workers") == [], coordinator)
        wait_until(
            lambda: call("/v1/workers"), start("worker", "--slots", CORES, "--work-dir", f"{folder}/work")
        )
        yield


def from_python(run):
    aiomr.read_text(run.input).map(word_count.mapper).reduce(word_count.reducer).write_text(run.out)


def from_command_line(run):
    subprocess.run([AIOMR, "run", JOB_FILE, run.input, "-o", run.out], check=True)


def from_http(run):
    code = {JOB_FILE.name: JOB_FILE.read_text()}
    job = call("/v1/jobs", {"code": code, "main": JOB_FILE.name, "inputs": [run.input], "output": run.out})
    while job["state"] == "running":
        job = call(f"/v1/jobs/{job['id']}?wait=30")
    if job["state"] != "succeeded":
        raise RuntimeError(job["error"])


COLUMNS = {"aiomr/Python": from_python, "aiomr/CLI": from_command_line, "aiomr/HTTP": from_http}
TARGETS = [Target(f"{way} at most 1.1x", 1.1, f"aiomr/{way}", ["aiomr/Python"]) for way in ("CLI", "HTTP")]

SUITE = Suite(
    "Interfaces",
    "`examples/word_count.py` on a running cluster. The command line's time includes starting its Python.",
    [
        Job("tiny-job", "100 lines", [Input(words, 100)], COLUMNS, repeat=5),
        Job("long-job", "300 MB", [Input(words, 4_000_000)], COLUMNS, TARGETS, warm_up=0),
    ],
    rank=7,
    starts={"aiomr": running_cluster},
)
