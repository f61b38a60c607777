"""The body of `POST /v1/jobs`, and the submission that it stands for."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from aiomr.protocol.auth import Refusal
from aiomr.protocol.jobs import JOB_FILE_LOADER, MAX_PARTITIONS, BlobName, JobFile, Options, Submission
from aiomr.protocol.streaming import STREAMING_LOADER, Streaming, StreamingJob

MAX_FILES = 10_000
MAX_NAME_BYTES = 255  # of one folder or file in a path

Path = Annotated[
    str,
    Meta(
        extra_json_schema={"pattern": "^(/|s3://)"},  # checked below, where the refusal can be in words
        max_length=4096,
        description="An absolute path on the workers, or an s3:// URL.",
        examples=["/data/books"],
    ),
]
Format = Annotated[str, Meta(max_length=32, description="Like `csv`. By default, by extension, else text.")]
Keywords = dict[str, Any]


class RequestOptions(Options, frozen=True, forbid_unknown_fields=True):
    """How the job is run, and how its output is written."""

    partitions: Annotated[int, Meta(ge=1, le=MAX_PARTITIONS)] | None = None
    overwrite: bool = False
    compression: Annotated[str, Meta(max_length=32)] | None = None


class JobRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A job file or `streaming` commands, with their input. Give either `inputs` or `pairs`."""

    code: Annotated[
        dict[str, str],
        Meta(
            max_length=MAX_FILES,
            description="Modules and side files, by relative path.",
            examples=[{"wc.py": "def mapper(key, line): return [(word, 1) for word in line.split()]"}],
        ),
    ] = {}
    main: Annotated[str, Meta(description="The job file in `code`. One file alone needs no naming.")] = ""
    args: Annotated[Keywords, Meta(description="Keyword arguments for the job file.")] = {}
    streaming: Streaming | None = None
    inputs: list[Path] = []
    # Raw, so that numbers reach the workers digit for digit.
    pairs: Annotated[list[tuple[Raw, Raw]], Meta(description="Records, as [key, value].")] | None = None
    input_format: Format | None = None
    input_options: Annotated[Keywords, Meta(description="Keyword arguments for the reader.")] = {}
    output: Path | None = None
    output_format: Format | None = None
    output_options: Annotated[Keywords, Meta(description="Keyword arguments for the writer.")] = {}
    options: RequestOptions = RequestOptions()


def to_submission(request: JobRequest, job: str) -> tuple[Submission, dict[BlobName, bytes]]:
    _check_records(request)
    loader, program, name = _program(request)
    options = {field: getattr(request.options, field) for field in Options.__struct_fields__}
    options["name"] = options["name"] or name[:200]
    options["backups"] &= not request.streaming or request.streaming.allows_backups()
    try:
        blobs: dict[BlobName, bytes] = {"program": msgspec.msgpack.encode(program)}
    except OverflowError:
        raise Refusal(422, "an integer in `args` or an option is beyond 64 bits: send it as text") from None
    if request.pairs is not None:
        blobs["data"] = msgspec.json.encode(request.pairs)
    return Submission(job, loader, Options(**options)), blobs


def _program(request: JobRequest) -> tuple[str, Struct, str]:
    """The loader, its program and the job's default name. Each kind of job that can be posted has a case."""
    _check_names(request.code)
    code = {name: text.encode() for name, text in request.code.items()}
    if streaming := request.streaming:
        _check_streaming(request)
        job = StreamingJob(streaming, code, request.inputs, request.output, request.options.overwrite)
        return STREAMING_LOADER, job, streaming.job_name()
    if not code:
        raise Refusal(422, "give `code`, with a job file in it, or `streaming`")
    main = request.main or (next(iter(request.code)) if len(request.code) == 1 else "")
    if main not in request.code:
        raise Refusal(422, f"`main` must name one of the files in `code`, and {main!r} does not")
    program = JobFile(
        code=code,
        main=main,
        args=request.args,
        inputs=request.inputs,
        input_format=request.input_format,
        input_options=request.input_options,
        output=request.output,
        output_format=request.output_format,
        output_options=_output_options(request),
        partitions=request.options.partitions,
    )
    return JOB_FILE_LOADER, program, main


def _check_streaming(request: JobRequest) -> None:
    fields = ("main", "args", "input_format", "input_options", "output_format", "output_options")
    options = ("partitions", "compression", "skip_bad_records", "record_timeout_s")
    misfits = [name for name in fields if getattr(request, name)]
    misfits += [name for name in options if getattr(request.options, name)]
    if misfits or request.pairs is not None:
        raise Refusal(422, f"`{next(iter(misfits), 'pairs')}` does not go with `streaming`")
    _output_options(request)


def _output_options(request: JobRequest) -> Keywords:
    options = dict(request.output_options)
    for name in ("overwrite", "compression"):
        if (value := getattr(request.options, name)) and options.setdefault(name, value) != value:
            raise Refusal(422, f"`options` and `output_options` disagree about `{name}`")
    if request.output is None and (options or request.output_format):
        raise Refusal(422, f"`{next(iter(options), 'output_format')}` needs an `output`")
    return options


def _check_records(request: JobRequest) -> None:
    if bool(request.inputs) == (request.pairs is not None):
        raise Refusal(422, "give either `inputs` (paths on the cluster) or `pairs` (a list of [key, value])")
    if request.pairs is not None and (request.input_format or request.input_options):
        raise Refusal(422, "`input_format` and `input_options` go with `inputs`, not with `pairs`")
    if any("\0" in path for path in [*request.inputs, request.output or ""]):
        raise Refusal(422, "a path cannot hold a NUL character")
    for field, paths in ("inputs", request.inputs), ("output", [request.output]):
        for path in paths:
            if path is not None and not path.startswith(("/", "s3://")):
                raise Refusal(422, f"{path[:200]!r} in `{field}` must be an absolute path, or an s3:// URL")


def _check_names(code: dict[str, str]) -> None:
    for name in code:
        parts = name.split("/")
        if len(name) > 1024 or any(map(_is_bad_part, parts)):
            raise Refusal(
                422, f"{name[:200]!r} in `code` must be a relative path like 'pkg/util.py', without '..'"
            )
        for depth in range(1, len(parts)):
            if (folder := "/".join(parts[:depth])) in code:
                raise Refusal(422, f"{folder!r} in `code` is both a file and a folder")


def _is_bad_part(part: str) -> bool:
    return part in ("", ".", "..") or "\0" in part or "\\" in part or len(part.encode()) > MAX_NAME_BYTES
