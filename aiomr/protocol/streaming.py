"""A Hadoop Streaming job as plain data, whether it comes from the command line or over HTTP."""

from typing import Annotated

from msgspec import Meta, Struct

from aiomr.protocol.jobs import MAX_PARTITIONS

STREAMING_LOADER = "aiomr.api.streaming.loader:load_streaming"

MAX_TEXT = 100_000  # Linux passes a program no argument or variable over 128 KiB
MAX_VARIABLES = 1000

Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Variables = Annotated[dict[Text, Text], Meta(max_length=MAX_VARIABLES)]


class Streaming(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Hadoop Streaming's options. A command is split into words, and no shell reads it."""

    mapper: Annotated[Text, Meta(description="A command.", examples=["cut -f2"])] | None = None
    combiner: Text | None = None
    reducer: Annotated[Text, Meta(description="A command, or `NONE`.", examples=["uniq -c"])] | None = None
    num_reduce_tasks: Annotated[int, Meta(ge=0, le=MAX_PARTITIONS)] | None = None
    partitioner: Text | None = None
    inputformat: Text | None = None
    outputformat: Text | None = None
    cmdenv: Annotated[Variables, Meta(description="Environment variables for the commands.")] = {}
    properties: Annotated[Variables, Meta(description="What `-D` sets.")] = {}

    def job_name(self) -> str:
        names = (self.properties.get(name) for name in ("mapreduce.job.name", "mapred.job.name"))
        return next(filter(None, names), "streaming")[:200]

    def allows_backups(self) -> bool:
        """Programs with side effects rely on Hadoop's speculative execution being off when they say so."""
        return not any(
            name.endswith((".speculative", ".speculative.execution")) and value.strip().lower() == "false"
            for name, value in self.properties.items()
        )


class StreamingJob(Struct, frozen=True):
    """The `program` of a job with `STREAMING_LOADER`. Paths are absolute."""

    streaming: Streaming
    files: dict[str, bytes]  # relative path -> content, for each command's working folder
    inputs: list[str]
    output: str | None  # None: the lines are kept, as records of text
    overwrite: bool = False
