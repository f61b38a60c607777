"""`aiomr streaming`."""

from typing import TYPE_CHECKING

import click

from aiomr.cli.flags import given, json_flag, url_flag
from aiomr.cli.submitting import cluster_for, detach_flag, progress_flag, submit
from aiomr.client.terminal import tell

if TYPE_CHECKING:
    from aiomr.protocol.views import JobView

HELP_WORDS = {"-h", "-help", "-info"}


# click would read Hadoop's options as clusters of letters, and -input takes any number of words.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("words", metavar="HADOOP_OPTIONS...", nargs=-1, type=click.UNPROCESSED)
@click.option("--overwrite", is_flag=True, help="Replace an earlier job's output, once this one's is whole.")
@click.option("--retries", type=click.IntRange(0), metavar="N", help="For a task that fails [default: 3].")
@click.option("--resume", metavar="JOB", help="Keep a failed or cancelled job's finished tasks.")
@click.option("--max-slots", type=click.IntRange(1), metavar="N", help="At most this many tasks at once.")
@url_flag
@detach_flag
@json_flag
@progress_flag
def streaming(
    words: tuple[str, ...],
    overwrite: bool,
    url: str | None,
    detach: bool,
    as_json: bool,
    progress: bool | None,
    **flags: object,
) -> None:
    """Run a Hadoop Streaming job: programs that read and write lines.

    \b
      -input PATH...       files, folders, globs or s3:// URLs; may be repeated
      -output FOLDER       gets part-00000... and _SUCCESS
      -mapper COMMAND      split into words; no shell reads it [default: lines pass as they are]
      -combiner COMMAND
      -reducer COMMAND     or NONE, to write the mappers' lines unsorted
      -numReduceTasks N    0 is as NONE [default: 1]
      -file PATH...        sent to each command's working folder
      -files A,B#NAME      the same, and NAME renames B
      -cmdenv NAME=VALUE   an environment variable for the commands
      -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
      -D NAME=VALUE        separators, key fields, the comparator, the job's name...
    """
    if HELP_WORDS.intersection(words):
        print(click.get_current_context().get_help())
        return
    with cluster_for(url, detach) as cluster:  # first, so that it starts while we import
        from aiomr.cli.streaming_words import job_of
        from aiomr.protocol.streaming import STREAMING_LOADER

        program = job_of(words, overwrite)
        options = {"name": program.streaming.job_name(), "backups": program.streaming.allows_backups()}
        options |= given(flags)
        job = submit(
            cluster, program, options, STREAMING_LOADER, detach=detach, as_json=as_json, progress=progress
        )
        if not detach and not as_json:
            _tell_counters(job.view)


def _tell_counters(view: "JobView") -> None:
    """Those of the programs. `aiomr status` has each stage's too."""
    tallies = ("records_in", "records_out", "bytes_in", "bytes_out")
    built_in = {f"{stage.name}.{tally}" for stage in view.stages for tally in tallies}
    for name in sorted(view.counters.keys() - built_in):
        tell(f"counter {name}={view.counters[name]}")
