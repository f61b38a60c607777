"""The options of jobs, readers and writers, as flags."""

import re
from typing import Any

import click

from aiomr.cli.flags import size, together

INPUT_FORMATS = ["text", "files", "csv", "tsv", "jsonl", "parquet", "fixed", "records"]
OUTPUT_FORMATS = ["text", "csv", "tsv", "jsonl", "parquet", "fixed", "records"]
NONE = object()  # a flag that says "none", as opposed to one that is left out

_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "0": "\0", "\\": "\\"}


def assignments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value or value.startswith("="):
            raise click.BadParameter(f"{value!r} is not NAME=VALUE")
    return dict(value.split("=", 1) for value in values)


def _types(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    return assignments(ctx, param, tuple(name for value in values for name in _split(value))) or None


def _names(ctx: click.Context, param: click.Parameter, value: str | None) -> list[str] | None:
    return None if value is None else _split(value)


def _columns(ctx: click.Context, param: click.Parameter, value: str | None) -> object:
    if value is None or value.lower() in ("", "none"):
        return value if value is None else NONE
    names = _split(value)
    return names[0] if len(names) == 1 else names


def _or_none(ctx: click.Context, param: click.Parameter, value: str | None) -> object:
    return NONE if value and value.lower() == "none" else value


def _unescaped(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    return value and re.sub(r"\\([tnr0\\])", lambda match: _ESCAPES[match[1]], value)


def _split(names: str) -> list[str]:
    """At commas, apart from those in double quotes."""
    import csv

    return next(csv.reader([names]), [])


def _count(flag: str, name: str, least: int, help: str) -> Any:
    return click.option(flag, name, type=click.IntRange(min=least), metavar="N", help=help)


def _switch(flags: str, name: str, help: str) -> Any:
    return click.option(flags, name, is_flag=True, default=None, help=help)


# Each flag's name is its owner and the keyword that the owner takes.
job_flags = together(
    click.option("--name", "job_name", help="Shown in lists [default: the job file's name]."),
    _count("--retries", "job_retries", 0, "Further attempts after a task's own failure [default: 3]."),
    _switch("--backups/--no-backups", "job_backups", "Run stragglers a second time [default: on]."),
    _count("--skip-bad-records", "job_skip_bad_records", 0, "How many records may be skipped [default: 0]."),
    click.option(
        "--record-timeout-s",
        "--record-timeout",
        "job_record_timeout_s",
        type=float,
        metavar="S",
        help="A call that takes longer is killed, and its record is bad.",
    ),
    click.option(
        "--resume", "job_resume", metavar="JOB", help="Keep a failed or cancelled job's finished tasks."
    ),
    _count("--max-slots", "job_max_slots", 1, "At most this many tasks at once."),
)
reader_flags = together(
    click.option(
        "--input-format", type=click.Choice(INPUT_FORMATS), help="[default: by extension, else text]"
    ),
    click.option(
        "--encoding",
        "read_encoding",
        metavar="NAME",
        callback=_or_none,
        help="Of the input [default: utf-8]. With the format `files`, `none` gives bytes.",
    ),
    click.option(
        "--errors", "read_errors", metavar="HOW", help="For undecodable text: strict, replace, ignore..."
    ),
    click.option(
        "--delimiter",
        "read_delimiter",
        callback=_unescaped,
        help=r"Between records of text, or fields of CSV. \t, \n, \r and \0 are understood.",
    ),
    _switch("--offsets", "read_offsets", "Text: keys are (path, byte offset)."),
    _switch(
        "--header/--no-header", "read_header", "CSV: the first row names the columns [default: it does]."
    ),
    _count("--skip-rows", "read_skip_rows", 0, "CSV: rows above the header."),
    click.option(
        "--columns", "read_columns", metavar="A,B", callback=_names, help="CSV, Parquet: read only these."
    ),
    click.option(
        "--types",
        "read_types",
        metavar="A=int,B=float",
        multiple=True,
        callback=_types,
        help="CSV: convert these columns.",
    ),
    _count("--record-bytes", "read_record_bytes", 1, "Fixed: the size of a record."),
    _count("--key-bytes", "read_key_bytes", 0, "Fixed: how much of it is the key."),
    click.option(
        "--split-bytes", "read_split_bytes", metavar="SIZE", callback=size, help="Input for each task."
    ),
)
writer_flags = together(
    click.option(
        "--output-format", type=click.Choice(OUTPUT_FORMATS), help="[default: by extension, else text]"
    ),
    _switch("--overwrite", "write_overwrite", "Replace the output, once the new one is complete."),
    click.option(
        "--compression",
        "write_compression",
        metavar="NAME",
        callback=_or_none,
        help="gzip, bz2, xz, zstd or none.",
    ),
    click.option(
        "--key", "write_key", metavar="A[,B]", callback=_columns, help="The key's columns, or `none`."
    ),
    click.option(
        "--value", "write_value", metavar="A[,B]", callback=_columns, help="The value's columns, or `none`."
    ),
    click.option(
        "--output-columns",
        "write_columns",
        metavar="A,B",
        callback=_names,
        help="CSV: the columns, in order.",
    ),
    click.option(
        "--output-delimiter",
        "write_delimiter",
        callback=_unescaped,
        help="Between records of text, or fields of CSV.",
    ),
    _switch("--output-header/--no-output-header", "write_header", "CSV: write a header [default: yes]."),
    click.option("--output-errors", "write_errors", metavar="HOW", help="Text: for what UTF-8 cannot hold."),
    click.option(
        "--schema",
        "write_schema",
        metavar="A=int64,B=string",
        multiple=True,
        callback=_types,
        help="Parquet: the columns and their Arrow types.",
    ),
    _switch(
        "--spreadsheet", "write_spreadsheet", "CSV: write it for Excel, where no text becomes a formula."
    ),
)


def options_of(owner: str, flags: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments that the flags give to "job", "read" or "write"."""
    return {
        name.removeprefix(owner + "_"): None if value is NONE else value
        for name, value in flags.items()
        if name.startswith(owner + "_") and value is not None
    }
