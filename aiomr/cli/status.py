"""`aiomr status`."""

import click

from aiomr.cli.finding import holder_of
from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.printing import first_few, print_json, print_table, print_text, skipped_line
from aiomr.client.progress import duration, title
from aiomr.protocol.attempts import Fault
from aiomr.protocol.views import JobView


@click.command()
@click.argument("job")
@url_flag
@json_flag
@click.option("--wait", is_flag=True, help="Wait for its end, and exit with 1 unless it succeeded.")
def status(job: str, url: str | None, as_json: bool, wait: bool) -> None:
    """Show a job's stages, counters, skipped records and error.

    Without a URL, this also finds a job that a script ran on this machine.
    """
    with holder_of(job, url) as cluster:
        view = cluster.client().job(job)
        while wait and view.state == "running":
            view = cluster.client().job(job, wait_s=30)
        if as_json:
            print_json(view)
        else:
            _describe(view, cluster.client().skipped(job) if view.skipped else [])
    if wait and view.state != "succeeded":
        raise click.exceptions.Exit(1)


def _describe(view: JobView, skipped: list[Fault]) -> None:
    print_text(f"{title(view)} {view.state}, {duration(view.stats.seconds)}\n")
    print_table(
        ["STAGE", "TASKS", "RUNNING", "RECORDS IN", "RECORDS OUT"],
        [
            (s.name, f"{s.done}/{s.tasks}", s.running, f"{s.records_in:,}", f"{s.records_out:,}")
            for s in view.stages
        ],
    )
    if view.counters:
        print_text("")
        print_table(["COUNTER", "VALUE"], [(name, f"{n:,}") for name, n in sorted(view.counters.items())])
    _list("files", view.files, len(view.files))
    _list("skipped", [skipped_line(fault) for fault in skipped], view.skipped)
    _list("notes", view.notes, len(view.notes))
    if view.error:
        print_text("\n" + view.error.message)


def _list(heading: str, lines: list[str], count: int) -> None:
    if count:
        print_text("\n  ".join([f"\n{heading}:", *first_few(lines, count)]))
