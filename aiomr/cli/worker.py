"""`aiomr worker`."""

import signal
from typing import Any

import click

from aiomr.cli.flags import given, log_flags, tls_flags, url_flag
from aiomr.client.tokens import DEFAULT_URL, checked_url, token_for
from aiomr.clusters.local import MAX_SLOTS, checked_memory
from aiomr.protocol.errors import ClusterError, UsageError
from aiomr.worker.server import WorkerSettings, run


@click.command()
@url_flag
@click.option(
    "--slots", type=click.IntRange(1, MAX_SLOTS), metavar="N", help="Tasks at once [default: usable cores]."
)
@click.option(
    "--memory",
    metavar="SIZE",
    help="For the worker and its runners, such as 4GB [default: by the machine's].",
)
@click.option(
    "--work-dir", type=click.Path(file_okay=False), help="For shuffle files, spills and kept results."
)
@click.option("--name", help="Shown in lists and logs, and matched with the hosts of a source's splits.")
@click.option(
    "--advertise",
    metavar="HOST",
    help="Where other workers reach this one [default: the address that reaches the coordinator].",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="For other workers' fetches [default: a free one]."
)
@click.option(
    "--drain-s",
    type=click.FloatRange(min=0),
    metavar="S",
    help=f"How long to go on after SIGTERM [default: {WorkerSettings._field_defaults['drain_s']:g}].",
)
@tls_flags
@log_flags
def worker(url: str | None, memory: str | None, log_level: str, log_json: bool, **flags: Any) -> None:
    """Run a worker, which takes tasks from a coordinator.

    It needs the coordinator's token: AIOMR_TOKEN, or the one stored on this machine. SIGTERM makes it finish
    what it holds, and leave.
    """
    import uvloop

    from aiomr.cli.server_log import start_log

    start_log(log_level, log_json)
    url = checked_url(url or DEFAULT_URL)
    try:
        token = token_for(url)
    except ClusterError as error:
        raise UsageError(str(error)) from None
    memory_bytes = None if memory is None else checked_memory(memory)
    settings = WorkerSettings(url=url, token=token, memory_bytes=memory_bytes, **given(flags))
    if uvloop.run(run(settings)) == signal.SIGINT:
        raise click.exceptions.Exit(130)
