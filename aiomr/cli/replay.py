"""`aiomr replay`."""

import os
import tempfile
from typing import TYPE_CHECKING

import click

from aiomr.cli.finding import holder_of
from aiomr.cli.flags import url_flag
from aiomr.client.terminal import tell
from aiomr.protocol.errors import Error, UsageError

if TYPE_CHECKING:
    from aiomr.protocol.attempts import Assignment, Outcome


@click.command()
@click.argument("job")
@click.argument("task")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where your code raises.")
@url_flag
def replay(job: str, task: str, debug: bool, url: str | None) -> None:
    """Run one task again, in this process, to debug it.

    TASK is a name such as map-12, as in the job's error. It gets the same code and input as before. What it
    yields is thrown away, and the job is not changed. `print` and `breakpoint()` work.
    """
    with holder_of(job, url) as cluster, tempfile.TemporaryDirectory(prefix="aiomr-replay-") as folder:
        from aiomr.clusters.link import LoneLink
        from aiomr.runner.attempt import execute
        from aiomr.worker.replay import prepare

        assignment = cluster.client().assignment(job, task)
        if _writes(assignment):
            raise UsageError(
                f"{task} writes the job's output, and a replay changes nothing: replay an earlier task"
            )
        work = prepare(cluster.url, cluster.token, assignment, folder, os.environ.get("AIOMR_TLS_CA") or None)
        os.environ["AIOMR_RUNNER"] = "1"
        outcome = execute(work, LoneLink(), on_error=_post_mortem if debug else None)
    _report(task, outcome)


def _writes(assignment: "Assignment") -> bool:
    import msgspec

    from aiomr.plan.stages import Params

    if not assignment.params:  # the planning task
        return False
    params = msgspec.msgpack.decode(assignment.params, type=Params)
    return params.role == "commit" or params.output == "write"


def _post_mortem(error: BaseException) -> None:
    import pdb

    tell(f"{type(error).__name__}: {error}")
    pdb.post_mortem(error.__traceback__)


def _report(task: str, outcome: "Outcome") -> None:
    from aiomr.protocol.attempts import Done, Failed, Planned

    if isinstance(outcome, Done):
        tell(f"{task} finished: {outcome.tally.records_in:,} records in, {outcome.tally.records_out:,} out")
    elif isinstance(outcome, Planned):
        tell(f"{task} finished")
    elif isinstance(outcome, Failed):
        fault = outcome.fault
        record = f"  record: {fault.record}" if fault.record is not None else ""
        raise Error("\n".join(filter(None, [fault.summary, record, fault.traceback.rstrip(), fault.error])))
    else:
        raise Error(f"{task} could not run: {outcome}")
