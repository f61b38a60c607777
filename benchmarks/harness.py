"""Runs suites: one engine at a time, each in its own process, within time limits."""

import importlib.util
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.engines import PEER_ENVIRONMENT, engine
from benchmarks.pss import tree
from benchmarks.report import cell
from benchmarks.results import Result, Results
from benchmarks.spec import WARM_UP, Job, Suite, engine_of

ROOT = Path(__file__).parent.parent
HANG_S = 300  # for anything but a peer's timed run
# Loopback is the only network. The process namespace takes all of a peer's daemons with it when it ends.
ISOLATE = [
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && "$@"; exit', "sh"),
]


@dataclass(frozen=True)
class Settings:
    cache: Path
    scale: float
    seed: int
    repeat: int | None
    engines: Sequence[str] | None


class EngineProcess:
    """Starts at the first request, and again after a run that had to be killed."""

    def __init__(self, suite: str, name: str, cache: Path) -> None:
        self.suite, self.name = suite, name
        self.log = cache / f"{suite}-{name}.log"
        self.log.write_text("")
        self.process: subprocess.Popen[bytes] | None = None

    def _start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.scratch = tempfile.mkdtemp(prefix="bench")  # short: peers put sockets in it
        command = [sys.executable, "-m", "benchmarks.child", self.suite, self.name, str(theirs.fileno())]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("AIOMR_")}
        environment |= {"TMPDIR": self.scratch, "AIOMR_HOME": self.scratch, "PYTHONPATH": str(ROOT)}
        if engine(self.name).package:
            command = ISOLATE + command
            environment |= PEER_ENVIRONMENT
            environment |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_DIRS": self.scratch}
        with theirs, self.log.open("a") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.scratch,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def ask(self, request: tuple[Any, ...], limit_s: float) -> dict[str, Any]:
        if self.process is None:
            self._start()
        timing = False
        try:
            self.pipe.send(request)
            while self.pipe.poll(limit_s if timing else HANG_S):
                message = self.pipe.recv()
                if isinstance(message, dict):
                    return message
                timing = message
            answer = {"over_s": limit_s} if timing else {"error": f"no answer in {HANG_S} s"}
        except (EOFError, ConnectionError):
            answer = {"error": "the engine's process ended"}
        self.close(grace_s=0)
        return answer

    def close(self, grace_s: float = 5) -> None:
        if self.process is None:
            return
        processes = tree(self.process.pid)
        with self.pipe, suppress(ConnectionError, subprocess.TimeoutExpired):
            self.pipe.send(None)
            self.process.wait(grace_s)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.process = None
        shutil.rmtree(self.scratch, ignore_errors=True)


def measure(child: EngineProcess, job: Job, column: str, settings: Settings, best_peer_s: float) -> Result:
    peer = engine(child.name).package is not None

    def once(scale: float, *, check: bool = False, limit_s: float = HANG_S) -> dict[str, Any]:
        inputs = [each.folder(settings.cache, scale, settings.seed) for each in job.inputs]
        for file in (file for folder in inputs if check for file in folder.iterdir()):
            with file.open("rb", buffering=0) as stream:  # so that every engine finds it in the page cache
                while stream.read(1 << 20):
                    pass
        return child.ask((job.name, column, inputs, scale, check), limit_s)

    # A process that is new, as after a kill, is cold whatever the job says.
    if job.warm_up or (job.session and child.process is None):
        once(settings.scale * (job.warm_up or WARM_UP))
    result = Result()
    for index in range(1 if column == "floor" else settings.repeat or job.repeat):
        answer = once(settings.scale, check=index == 0, limit_s=job.limit_s if peer else HANG_S)
        if "seconds" not in answer:
            return result if result.runs_s and "over_s" in answer else Result(**answer)
        result.runs_s.append(answer["seconds"])
        result.figures = answer["figures"]
        result.digest = result.digest or answer.get("digest")
        if peer and result.runs_s[0] > max(1, 2 * best_peer_s):
            break
    return result


def engines_to_run(suite: Suite, settings: Settings) -> list[str]:
    names = []
    for name in dict.fromkeys(map(engine_of, suite.columns)):
        if settings.engines and name not in settings.engines:
            continue
        if (package := engine(name).package) and not importlib.util.find_spec(package):
            print(f"{package} is not installed: left out", file=sys.stderr)
        else:
            names.append(name)
    return names


def run_suite(name: str, suite: Suite, jobs: Sequence[Job], settings: Settings, results: Results) -> None:
    for job in jobs:
        for each in job.inputs:
            each.folder(settings.cache, settings.scale, settings.seed)
    os.sync()  # so that no engine competes with the writing of its input
    best_peer_s = dict.fromkeys((job.name for job in jobs), float("inf"))
    for engine_name in engines_to_run(suite, settings):
        work = [(job, column) for job in jobs for column in job.columns if engine_of(column) == engine_name]
        if not work:
            continue
        with closing(EngineProcess(name, engine_name, settings.cache)) as child:
            for job, column in work:
                result = measure(child, job, column, settings, best_peer_s[job.name])
                results.store(name, job.name, column, result)
                if engine(engine_name).package and result.runs_s:
                    best_peer_s[job.name] = min(best_peer_s[job.name], *result.runs_s)
                problem = f": {result.error} (see {child.log})" if result.error else ""
                print(f"{name}/{job.name}, {column}: {cell(result)}{problem}", file=sys.stderr)
