"""`aiomr jobs`."""

import time
from contextlib import closing

import click

from aiomr.cli.finding import connected
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import print_json, print_table
from aiomr.client.progress import duration


@click.command()
@url_flag
@json_flag
def jobs(url: str | None, as_json: bool) -> None:
    """List a coordinator's jobs, oldest first."""
    with closing(connected(url)) as cluster:
        views = sorted(cluster.client().jobs(), key=lambda view: view.submitted_at)
    if as_json:
        print_json(views)
        return
    rows = [
        (
            view.id,
            view.state,
            time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(view.submitted_at)),
            duration(view.stats.seconds),
            f"{sum(stage.done for stage in view.stages)}/{sum(stage.tasks for stage in view.stages)}",
            view.name,
        )
        for view in views
    ]
    print_table(["ID", "STATE", "SUBMITTED", "TIME", "TASKS", "NAME"], rows)
