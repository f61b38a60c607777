"""Keeps a number of worker jobs in Slurm's queue."""

import asyncio
import json
import logging
import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiomr.protocol.errors import ClusterError

COMMAND_S = 120.0
MAX_FALSE_STARTS = 3  # for each worker, before any has joined
FIRST_POLL_S, LAST_POLL_S = 0.5, 30.0  # the controller serves everybody, so it is asked less and less often
_LAST_WORDS_CHARS = 2000
# A user's defaults must not hide our jobs, and an enclosing job's grant of memory is not theirs.
_NOT_INHERITED = ("SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_MEM_PER_")

log = logging.getLogger(__name__)


def slurm(*command: str, script: str = "") -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, env=environment, timeout=COMMAND_S
        )
    except FileNotFoundError:
        raise ClusterError(f"{command[0]} is not on PATH: run this where you can submit Slurm jobs") from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{command[0]} did not answer in {COMMAND_S:g} s") from None
    if done.returncode:
        raise ClusterError(f"Slurm refuses: {done.stderr.strip()}")
    return done.stdout


class Jobs:
    """Its methods block. The lock makes `cancel` wait for an sbatch that is under way."""

    def __init__(self, count: int, args: list[str], fields: dict[str, Any], folder: str) -> None:
        self.count, self.ids = count, set[str]()
        self._folder, self._lock, self._cancelled = folder, threading.Lock(), False
        memory = [f"--mem={(fields['memory_bytes'] >> 20) + 1}M"] if fields["memory_bytes"] else []
        self._sbatch = [
            *("sbatch", "--parsable", "--job-name=aiomr", "--no-requeue", "--nodes=1", "--ntasks=1"),
            f"--cpus-per-task={fields['slots']}",
            f"--output={folder.replace('%', '%%')}/slurm-%j.log",
            *memory,
            *args,
        ]
        # Only its owner and the administrators can read a job's script, and --export does not affect it.
        program = shlex.join([sys.executable, "-P", "-m", "aiomr.clusters.keeping"])
        self._script = f"#!/bin/sh\nexec {program} <<'END'\n{json.dumps(fields)}\nEND\n"

    def fill(self) -> None:
        while len(self.ids) < self.count:
            with self._lock:
                if self._cancelled:
                    return
                self.ids = self.ids | {slurm(*self._sbatch, script=self._script).split()[-1].split(";")[0]}

    def take_ended(self) -> set[str]:
        rows = map(str.split, slurm("squeue", "--me", "--all", "--noheader", "--format=%i %T").splitlines())
        ended = self.ids - {row[0] for row in rows if row[-1] != "COMPLETING"}
        self.ids = self.ids - ended
        return ended

    def cancel(self) -> None:
        self._cancelled = True
        with self._lock:
            if self.ids:
                slurm("scancel", "--quiet", *self.ids)

    def last_words(self, job: str) -> str:
        path = Path(self._folder, f"slurm-{job}.log")
        if not path.exists():
            return f"it left no log. Nodes must see {self._folder}, unless sbatch_args has an --output"
        return path.read_text(errors="replace")[-_LAST_WORDS_CHARS:].strip()


async def supply(jobs: Jobs, worker_names: Callable[[], set[str]]) -> None:
    """Keep the jobs coming until cancelled. Raises if they cannot be submitted, or none ever works."""

    def absent() -> set[str]:
        return jobs.ids - {name.removeprefix("slurm-") for name in worker_names()}

    try:
        await asyncio.to_thread(jobs.fill)
        worked, false_starts, pause_s = False, 0, FIRST_POLL_S
        while True:
            until_s = time.monotonic() + pause_s
            pause_s = min(pause_s * 1.5, LAST_POLL_S)
            while (complete := len(jobs.ids) == jobs.count and not absent()) or time.monotonic() < until_s:
                worked = worked or bool(worker_names())
                pause_s = FIRST_POLL_S if complete else pause_s
                await asyncio.sleep(0.2)
            ended = await asyncio.to_thread(_replace_ended, jobs)
            false_starts += len(ended)
            if not worked and false_starts >= MAX_FALSE_STARTS * jobs.count:
                job = max(ended)
                raise ClusterError(f"Slurm job {job} ended before its worker joined: {jobs.last_words(job)}")
    finally:
        await asyncio.to_thread(jobs.cancel)


def _replace_ended(jobs: Jobs) -> set[str]:
    ended: set[str] = set()
    try:
        ended = jobs.take_ended()
        jobs.fill()
    except ClusterError as error:  # a controller that is restarting, or a full quota
        log.warning("%s; will try again", error)
    return ended
