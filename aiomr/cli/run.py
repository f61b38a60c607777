"""`aiomr run`."""

import json
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from aiomr.cli.flags import json_flag, url_flag
from aiomr.cli.run_flags import assignments, job_flags, options_of, reader_flags, writer_flags
from aiomr.cli.submitting import add_file, add_side_file, cluster_for, detach_flag, progress_flag, submit
from aiomr.formats.paths import STDIN_NAME, absolute
from aiomr.protocol.errors import UsageError

if TYPE_CHECKING:
    from aiomr.protocol.jobs import Encoding

MAX_SENT_STDIN_BYTES = 512 << 20
_SENT_STDIN_BYTES = 16 << 20  # on this machine, more is read from a temporary file


@click.command()
@click.argument("job_file", metavar="JOB.py", type=click.Path(exists=True, dir_okay=False))
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="OUT", help="A folder, or one file such as counts.csv [default: stdout]."
)
@click.option(
    "--arg",
    "args",
    metavar="NAME=VALUE",
    multiple=True,
    callback=assignments,
    help="A keyword argument, as text.",
)
@click.option(
    "--json-arg",
    "json_args",
    metavar="NAME=JSON",
    multiple=True,
    callback=assignments,
    help="One of any type.",
)
@click.option(
    "--file",
    "--files",
    "files",
    multiple=True,
    type=click.Path(exists=True),
    help="A side file or folder, placed in each task's working folder.",
)
@click.option(
    "--partitions", type=click.IntRange(1, 65_536), metavar="N", help="For the reducer [default: by size]."
)
@url_flag
@detach_flag
@json_flag
@progress_flag
@job_flags
@reader_flags
@writer_flags
def run(
    job_file: str,
    inputs: tuple[str, ...],
    output: str | None,
    url: str | None,
    detach: bool,
    as_json: bool,
    progress: bool | None,
    **flags: Any,
) -> None:
    """Run a job file on some input.

    JOB.py defines `mapper(key, value)`, and maybe `combiner` and `reducer(key, values)`; or
    `pipeline(records)`, which takes a Dataset and returns one. Each INPUT is a file, a folder, a glob, an
    s3:// URL, or - for standard input. With no URL, the job runs on every core of this machine.

    With --json, records are printed as JSON Lines; with -o or --detach, the job itself is printed.
    """
    output = None if output == "-" else output
    printed: Encoding = _printed_encoding(flags, as_json) if output is None else "columns"
    with ExitStack() as stack:
        cluster = stack.enter_context(cluster_for(url, detach))  # first, so that it starts while we import
        from aiomr.client.shipping import job_file_code
        from aiomr.protocol.jobs import JOB_FILE_LOADER, JobFile

        code = job_file_code(job_file)
        for path in flags["files"]:
            add_side_file(code, path)
        program = JobFile(
            code=code,
            main=os.path.basename(job_file),
            args={
                **flags["args"],
                **{name: _parsed(name, text) for name, text in flags["json_args"].items()},
            },
            inputs=_input_paths(inputs, code, stack, remote=bool(url)),
            input_format=flags["input_format"],
            input_options=options_of("read", flags),
            output=output and absolute(output),
            output_format=output and flags["output_format"],
            output_options=options_of("write", flags),
            encoding="columns" if detach else printed,  # a detached job's records are read from Python
            partitions=flags["partitions"],
        )
        options = {"name": os.path.basename(job_file)[:200], **options_of("job", flags)}
        submit(cluster, program, options, JOB_FILE_LOADER, detach=detach, as_json=as_json, progress=progress)


def _printed_encoding(flags: dict[str, Any], as_json: bool) -> "Encoding":
    encoding = flags["output_format"] or ("jsonl" if as_json else "text")
    if encoding not in ("text", "jsonl"):
        raise UsageError(f"only text and jsonl can be printed: for {encoding}, give -o")
    if options := options_of("write", flags):
        raise UsageError(f"the option {next(iter(options))!r} is for an output: give -o")
    return "jsonl" if encoding == "jsonl" else "text"


def _parsed(name: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--json-arg {name} is not JSON: {error}") from None


def _input_paths(
    inputs: tuple[str, ...], code: dict[str, bytes], stack: ExitStack, remote: bool
) -> list[str]:
    if inputs.count("-") > 1:
        raise UsageError("standard input can be read only once")
    return [_standard_input(code, stack, remote) if path == "-" else absolute(path) for path in inputs]


def _standard_input(code: dict[str, bytes], stack: ExitStack, remote: bool) -> str:
    """It travels with the job, so that other machines, and a replay, can read it."""
    most = MAX_SENT_STDIN_BYTES if remote else _SENT_STDIN_BYTES
    data = sys.stdin.buffer.read(most + 1)
    if len(data) <= most:
        add_file(code, STDIN_NAME, data)
        return STDIN_NAME
    if remote:
        raise UsageError(f"standard input is over {most >> 20} MiB: save it where the workers can read it")
    import shutil
    import tempfile

    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="aiomr-")), "stdin")
    with open(path, "wb") as file:
        file.write(data)
        shutil.copyfileobj(sys.stdin.buffer, file)
    return path
