"""The process of one engine for one suite: it runs the jobs that the harness asks for."""

import gc
import shutil
import sys
import tempfile
import traceback
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

import benchmarks
from benchmarks import suites
from benchmarks.digest import blocks_in, blocks_of, digest
from benchmarks.engines import engine
from benchmarks.spec import Job, Run


def measure(job: Job, column: str, run: Run, check: bool) -> dict[str, Any]:
    gc.collect()
    with run.clock():
        lines = job.columns[column](run)
    result: dict[str, Any] = {"seconds": run.seconds, "figures": run.figures}
    if check and column != "floor":
        result["digest"] = digest(blocks_in(run.out) if lines is None else blocks_of(lines), job.sorted_by)
        if job.expect and result["digest"] != (expected := digest(blocks_of(job.expect(run, column)))):
            raise ValueError(f"the output has {result['digest']}, and should have {expected}")
    return result


def serve(suite_name: str, engine_name: str, harness: Connection) -> None:
    suite = suites.load(suite_name)
    if engine_name.startswith("aiomr"):
        # Send the functions as a script's own are sent. As parts of a local package they would take the
        # whole harness along with every job, which the peers' workers import only once.
        cloudpickle.register_pickle_by_value(benchmarks)
    start = suite.starts.get(engine_name) or engine(engine_name).start
    jobs = {job.name: job for job in suite.jobs}
    session, started = None, False
    with ExitStack() as stack:
        for name, column, inputs, scale, check in iter(harness.recv, None):
            scratch = tempfile.mkdtemp()
            try:
                if jobs[name].session and not started:
                    session, started = stack.enter_context(start()), True
                run = Run(inputs, f"{scratch}/out", scale, session, on_clock=harness.send)
                result = measure(jobs[name], column, run, check)
            except Exception as error:
                traceback.print_exc()
                result = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:300]}
            shutil.rmtree(scratch)
            harness.send(result)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], Connection(int(sys.argv[3])))
