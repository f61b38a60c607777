"""`aiomr workers`."""

from contextlib import closing

import click

from aiomr.cli.finding import connected
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import print_json, print_table


@click.command()
@url_flag
@json_flag
def workers(url: str | None, as_json: bool) -> None:
    """List a coordinator's workers."""
    with closing(connected(url)) as cluster:
        views = cluster.client().workers()
    if as_json:
        print_json(views)
        return
    rows = [
        (
            view.name,
            view.state,
            f"{view.running}/{view.slots}",
            f"{view.memory_bytes >> 20}MiB",
            view.url,
            view.pid,
        )
        for view in views
    ]
    print_table(["NAME", "STATE", "BUSY", "MEMORY", "URL", "PID"], rows)
