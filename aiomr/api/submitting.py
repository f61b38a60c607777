"""Turning a program and the user's options into a job on the current cluster."""

import os
import pickle
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec

from aiomr.api.cluster import current
from aiomr.plan.flow import Flow, ReadKept
from aiomr.plan.program import Discard, Keep, Program, Write, dump_program
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import BlobName, Options, Submission, new_job_id

if TYPE_CHECKING:
    from aiomr.api.job import Job

PROGRAM_LOADER = "aiomr.runner.planning:load_submitted"

FilePath = str | os.PathLike[str]


class JobOptions(TypedDict, total=False):
    name: str
    wait: bool
    retries: int
    backups: bool
    skip_bad_records: int
    record_timeout_s: float | None
    resume: "str | Job | None"
    files: FilePath | Iterable[FilePath] | None
    max_slots: int | None
    progress: bool | None


def submit(flow: Flow, ending: Keep | Discard | Write, options: Mapping[str, Any]) -> "Job":
    options = dict(options)
    if unknown := options.keys() - JobOptions.__annotations__.keys():
        raise UsageError(
            f"there is no option {min(unknown)!r}; the options are {', '.join(JobOptions.__annotations__)}"
        )
    wait, progress = options.pop("wait", True), options.pop("progress", None)
    program = Program(flow, ending, side_files(options.pop("files", None)), os.getcwd())
    _check_variables(program)
    uses = [segment.head.job for segment in flow.segments if isinstance(segment.head, ReadKept)]
    submission = Submission(new_job_id(), PROGRAM_LOADER, _checked(options), list(dict.fromkeys(uses)))
    cluster = current()
    code, data = dump_program(program)
    blobs: dict[BlobName, bytes] = {"program": code, "data": data} if data else {"program": code}
    return cluster.submit(submission, blobs, wait=wait, progress=progress)


def side_files(paths: FilePath | Iterable[FilePath] | None) -> dict[str, bytes]:
    """Each file by its name, and each folder with all that it holds."""
    files: dict[str, bytes] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths or ()):
        members = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        for member in members:
            name = os.path.relpath(member, os.path.dirname(os.path.abspath(path)))
            try:
                content = member.read_bytes()
            except OSError as error:
                raise UsageError(f"cannot read the side file {member}: {error.strerror}") from None
            if files.setdefault(name, content) != content:
                raise UsageError(f"two side files are named {name}: rename one")
    return files


def _checked(options: dict[str, Any]) -> Options:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    options["name"] = options.get("name") or (Path(script).name if script else "python")
    options["resume"] = getattr(options.get("resume"), "id", options.get("resume"))
    try:
        return msgspec.convert(options, Options)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        name = place.rstrip("`")
        raise UsageError(f"{name}={options.get(name)!r} makes no sense: {problem.lower()}") from None


def _check_variables(program: Program) -> None:
    """A runner has one copy of each module, so two steps cannot see different settings in it."""
    seen: dict[tuple[str, str], bytes] = {}
    for packed in program.packed():
        for (module, name), data in packed.variables.items():
            if seen.setdefault((module, name), data) == data or name.startswith("_"):
                continue
            before, after = pickle.loads(seen[module, name]), pickle.loads(data)
            if before != after and not isinstance(after, list | dict | set):
                raise UsageError(
                    f"{module}.{name} was {before!r:.100} for one step of this job and {after!r:.100} for "
                    "another: give each step its value in a variable of its own, or with functools.partial"
                )
