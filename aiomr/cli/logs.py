"""`aiomr logs`."""

import click

from aiomr.cli.finding import holder_of
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import print_json, print_text
from aiomr.client.terminal import one_line


@click.command()
@click.argument("job")
@click.option("--task", metavar="TASK", help="Only this task's, such as map-12.")
@url_flag
@json_flag
def logs(job: str, task: str | None, url: str | None, as_json: bool) -> None:
    """Print what a job's attempts printed and logged.

    Without a URL, this also finds a job that a script ran on this machine.
    """
    with holder_of(job, url) as cluster:
        views = [view for view in cluster.client().logs(job) if task in (None, view.task)]
    if as_json:
        print_json(views)
        return
    for view in views:
        print_text(one_line(f"==> {view.task} on {view.worker} ({view.attempt})"))
        print_text(view.text.removesuffix("\n"))
