"""A job as the coordinator knows it: what was submitted, and the stage graph that planning made of it."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

JobState = Literal["running", "succeeded", "failed", "cancelled"]

# The opaque byte strings of a job. Workers download each once and store it under this name.
#   program: the user's code and side files, for every task
#   data:    records given in the script, for the planning task only
#   code:    the steps as the planning task loaded them, where `program` does not already hold them
BlobName = Literal["program", "data", "code"]

# How a job's kept records are encoded: columns for Python, or rendered lines.
Encoding = Literal["columns", "text", "jsonl"]

MAX_TASKS_PER_STAGE = 1_000_000
MAX_PARTITIONS = 65_536


class Options(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a job is run, as opposed to what it computes."""

    name: Annotated[str, Meta(max_length=200)] = ""
    retries: Annotated[int, Meta(ge=0, le=1000)] = 3
    backups: bool = True
    skip_bad_records: Annotated[int, Meta(ge=0, le=2**62)] = 0
    record_timeout_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    resume: Annotated[str, Meta(max_length=64)] | None = None
    max_slots: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class Submission(Struct, frozen=True):
    """A new job. The submitter picks the id (`new_job_id`), so sending it twice makes one job."""

    id: str
    loader: str  # "module:function" that the planning task calls to get the job's steps
    options: Options
    uses: list[str] = []  # earlier jobs whose kept records this one reads
    hidden: bool = False  # made by aiomr for its own ends, and left out of lists


class Split(Struct, frozen=True, array_like=True):
    data: bytes  # opaque, for the task that reads it
    size_bytes: int = 0
    hosts: tuple[str, ...] = ()  # host or worker names where reading it is cheap


class FromSplits(Struct, frozen=True, tag=True):
    """One task for each split."""

    splits: list[Split]


class FromShuffle(Struct, frozen=True, tag=True):
    """One task for each partition that holds records, reading its share of every task of `stages`.

    Task i reads `partition_range(i)`. If `ranged`, it reads the i-th range between at most
    `partitions - 1` boundaries picked once from the samples of `stages`; if also `reverse`, task 0 has
    the highest range.
    """

    stages: list[int]
    partitions: int
    ranged: bool = False
    reverse: bool = False


class FromParts(Struct, frozen=True, tag=True):
    """Task i reads the whole output of task i of `stage`. A task with no records there costs none here."""

    stage: int
    job: str | None = None  # an earlier job, or None for this one


class FromReceipts(Struct, frozen=True, tag=True):
    """A single task, whose only input is `Stage.receipts_of`."""


class Stage(Struct, frozen=True):
    """Stages are numbered by their place in `Plan.stages`, and read only lower numbers of their job.

    Each stage has at most one consumer of its output, and any number of consumers of its receipts.
    """

    name: str  # unique in the job; task 12 of stage "map" is "map-12"
    input: FromSplits | FromShuffle | FromParts | FromReceipts
    # shuffle, parts: an attempt leaves an output file on its worker, and is lost with it.
    # nothing: all that it yields is in its report (a count, a receipt).
    # staged: as nothing, but it wrote to the sink. The commit task must get every attempt's receipt,
    #         and `resume` never keeps such a task.
    # commit: the job's last stage. No backups; starts only when no staged attempt is still running.
    output: Literal["shuffle", "parts", "nothing", "staged", "commit"]
    receipts_of: list[int] = []  # each task waits for these stages and gets their winners' receipts
    backups: bool = True
    params: bytes = b""  # opaque, for the stage's tasks


class Plan(Struct, frozen=True):
    """What the planning task makes of a submission. The job succeeds when every stage is finished."""

    stages: list[Stage]
    result: list[int]  # the stages whose records, in this order, are the job's
    # `resume` is refused when one of these differs from the earlier job's, and otherwise runs the earlier
    # job's stage inputs and params. Names are for the message: "inputs", "steps", "partitioning".
    fingerprints: dict[str, str] = {}
    limit: int | None = None  # the job is done once the first tasks of `result` hold this many records
    meta: bytes = b""  # opaque, for planning later jobs that read this one's records


class Kept(Struct, frozen=True):
    """An earlier job's kept records, as the planning of a later job sees them."""

    stages: list[int]
    meta: bytes


class Rendering(Struct, frozen=True):
    """The `program` of a job with `RENDER_LOADER`, which keeps another job's records as lines."""

    job: str
    encoding: Encoding


class JobFile(Struct, frozen=True):
    """The `program` of a job with `JOB_FILE_LOADER`: source code and absolute paths, and nothing pickled."""

    code: dict[str, bytes]  # relative path -> content, importable and in the task's working folder
    main: str
    args: dict[str, object] = {}
    inputs: list[str] = []
    input_format: str | None = None  # None: by extension, else text
    input_options: dict[str, object] = {}
    output: str | None = None  # None: the records are kept, in `encoding`
    output_format: str | None = None
    output_options: dict[str, object] = {}
    encoding: Encoding = "columns"
    partitions: int | None = None
    # With no inputs, the job's `data` blob is a JSON array of [key, value].


RENDER_LOADER = "aiomr.api.loaders:load_rendering"
JOB_FILE_LOADER = "aiomr.api.loaders:load_job_file"


def new_job_id() -> str:
    return "j-" + os.urandom(6).hex()
