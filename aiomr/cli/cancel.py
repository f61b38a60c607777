"""`aiomr cancel`."""

import click

from aiomr.api.cluster import Cluster
from aiomr.cli.finding import holder_of
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import print_json
from aiomr.client.terminal import tell


@click.command()
@click.argument("job")
@url_flag
@json_flag
def cancel(job: str, url: str | None, as_json: bool) -> None:
    """Stop a job. `aiomr run --resume JOB` keeps its finished tasks."""
    with holder_of(job, url) as deployment:
        found = Cluster(deployment).job(job)
        before = found.state
        found.cancel()
        tell(f"{job} is {found.state}" if before == "running" else f"{job} had already ended: {before}")
        if as_json:
            print_json(found.view)
