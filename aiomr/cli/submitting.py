"""Running a job for a command, and reporting on it."""

import os
from typing import TYPE_CHECKING, Any

import click

from aiomr.api.cluster import Cluster
from aiomr.cli.finding import connected
from aiomr.client.terminal import tell
from aiomr.clusters.local import Local
from aiomr.protocol.errors import UsageError

if TYPE_CHECKING:
    from aiomr.api.job import Job
    from aiomr.protocol.jobs import JobFile
    from aiomr.protocol.streaming import StreamingJob

detach_flag = click.option(
    "--detach/--wait", "--no-wait", "detach", help="Print the job's id and return at once. Needs a URL."
)
progress_flag = click.option(
    "--progress/--no-progress", default=None, help="Show how the job is doing [default: on a terminal]."
)


def cluster_for(url: str | None, detach: bool) -> Cluster:
    if detach and not url:
        raise UsageError(
            "--detach needs a coordinator that outlives this command: give --url or set AIOMR_URL"
        )
    return Cluster(connected(url) if url else Local())


def add_side_file(files: dict[str, bytes], path: str, name: str = "") -> None:
    """A file, or a folder with all that it holds, under its own name or another."""
    path = os.path.abspath(path)
    inner = [os.path.join(folder, each) for folder, _, names in os.walk(path) for each in names]
    for file_path in inner if os.path.isdir(path) else [path]:
        try:
            with open(file_path, "rb") as file:
                add_file(files, (name or os.path.basename(path)) + file_path[len(path) :], file.read())
        except OSError as error:
            raise UsageError(f"cannot read the side file {file_path}: {error.strerror}") from None


def add_file(files: dict[str, bytes], name: str, content: bytes) -> None:
    if files.setdefault(name, content) != content:
        raise UsageError(f"two of the job's files would be named {name!r} in a task's folder: rename one")


def submit(
    cluster: Cluster,
    program: "JobFile | StreamingJob",
    options: dict[str, Any],
    loader: str,
    *,
    detach: bool,
    as_json: bool,
    progress: bool | None,
) -> "Job":
    import msgspec

    from aiomr.cli.printing import print_json
    from aiomr.protocol.jobs import Options, Submission, new_job_id

    try:
        submission = Submission(new_job_id(), loader, msgspec.convert(options, Options))
        blob = msgspec.msgpack.encode(program)
    except (msgspec.ValidationError, OverflowError, UnicodeEncodeError) as error:
        raise UsageError(f"wrong option: {error}") from None
    job = cluster.submit(submission, {"program": blob}, wait=not detach, progress=progress)
    if not detach:
        _tell_skipped(job)
    if program.output is None and not detach:
        _print_records(job)
    elif as_json:
        print_json(job.view)
    elif detach:
        print(job.id)
        tell(f"follow it with `aiomr status {job.id}`, or at {job.url}")
    else:
        tell(f"wrote {job.view.records:,} records to {program.output}")
    return job


def _tell_skipped(job: "Job") -> None:
    """Here, since a job that printed its records, or ran on this machine, is gone when the command ends."""
    from aiomr.cli.printing import first_few, skipped_line

    for line in first_few([skipped_line(fault) for fault in job.skipped], job.view.skipped):
        tell(line)


def _print_records(job: "Job") -> None:
    from aiomr.cli.printing import print_data

    try:
        for _, lines in job.frames():
            print_data(lines)
    finally:
        job.delete()
