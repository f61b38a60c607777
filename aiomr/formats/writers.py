"""Every writer, built from its options. Nothing here touches a file.

The output is a folder of parts, or one file if the path ends in the format's extension. `key` and `value`
are each a column's name, a tuple of names to spread a tuple over, or None to leave that side out.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aiomr.formats import options as check
from aiomr.formats.contracts import Writer
from aiomr.formats.custom import Sink, SinkWriter
from aiomr.formats.deferred import DeferredWriter
from aiomr.formats.layout import AUTO, Layout, Naming
from aiomr.formats.paths import COMPRESSIONS, FORMATS, Path, absolute, compression_of, extension_of
from aiomr.protocol.errors import UsageError

_SUFFIXES = {name: suffix for suffix, name in COMPRESSIONS.items()}
_ALIASES = {"gz": "gzip", "bzip2": "bz2", "zst": "zstd"}
_PARQUET_COMPRESSIONS = ("snappy", "zstd", "gzip", "brotli", "lz4", "none")


def text(
    path: Path,
    overwrite: bool = False,
    compression: str | None = None,
    *,
    key: Naming = AUTO,
    value: Naming = AUTO,
    delimiter: str | None = None,
    errors: str = "strict",
    **unknown: Any,
) -> Writer:
    """Write lines of `key<TAB>value`, without a side that is None. `delimiter` ends each in place of LF."""
    check.check_keywords("write_text", text, unknown)
    check.check_delimiter(delimiter)
    check.check_errors(errors)
    options = {"layout": Layout.checked(key, value), "delimiter": delimiter, "errors": errors}
    return DeferredWriter("text.TextWriter", _target(path, [".txt"], overwrite, compression) | options)


def csv(
    path: Path,
    overwrite: bool = False,
    compression: str | None = None,
    *,
    key: Naming = AUTO,
    value: Naming = AUTO,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    header: bool = True,
    spreadsheet: bool = False,
    **unknown: Any,
) -> Writer:
    """Write rows as CSV, with the same `columns` in every part: by default, all that any record has.

    `spreadsheet=True` writes for Excel, where text that looks like a formula must stay text.
    """
    check.check_keywords("write_csv", csv, unknown)
    check.check_csv_delimiter(delimiter)
    check.check_flag("header", header)
    check.check_flag("spreadsheet", spreadsheet)
    target = _target(
        path, [".tsv", ".csv"] if delimiter == "\t" else [".csv", ".tsv"], overwrite, compression
    )
    options = {
        "layout": Layout.checked(key, value),
        "columns": check.column_names("columns", columns),
        "delimiter": delimiter or ("\t" if extension_of(target["path"]) == ".tsv" else ","),
        "header": header,
        "spreadsheet": spreadsheet,
    }
    return DeferredWriter("csv_writer.CsvWriter", target | options, needs_survey=columns is None)


def jsonl(
    path: Path,
    overwrite: bool = False,
    compression: str | None = None,
    *,
    key: Naming = AUTO,
    value: Naming = AUTO,
    **unknown: Any,
) -> Writer:
    """Write rows as JSON Lines: one object for each record."""
    check.check_keywords("write_jsonl", jsonl, unknown)
    target = _target(path, [".jsonl", ".ndjson"], overwrite, compression)
    return DeferredWriter("jsonl.JsonlWriter", target | {"layout": Layout.checked(key, value)})


def parquet(
    path: Path,
    overwrite: bool = False,
    compression: str | None = "snappy",
    *,
    key: Naming = AUTO,
    value: Naming = AUTO,
    columns: Sequence[str] | None = None,
    schema: Any = None,
    **unknown: Any,
) -> Writer:
    """Write rows as Parquet, with one `pyarrow.Schema` for all parts: by default, one that fits all rows."""
    check.check_keywords("write_parquet", parquet, unknown)
    compression = "none" if compression is None else _compression(compression, _PARQUET_COMPRESSIONS)
    target = _target(path, [".parquet"], overwrite, None)
    if target["compression"]:
        raise UsageError(
            f"Parquet is compressed inside the file: end {path} in .parquet, and pass compression="
        )
    if schema is not None:
        import pyarrow as pa

        if columns is not None:
            raise UsageError("pass columns= or schema=, not both")
        try:
            schema = pa.schema(schema)
        except (TypeError, ValueError) as error:
            raise UsageError(f"schema= must be a pyarrow.Schema, or a dict of Arrow types: {error}") from None
        check.column_names("schema", schema.names)
    options = {
        "layout": Layout.checked(key, value),
        "columns": check.column_names("columns", columns),
        "schema": schema,
        "codec": compression,
    }
    return DeferredWriter("parquet_writer.ParquetWriter", target | options, needs_survey=schema is None)


def fixed(
    path: Path,
    overwrite: bool = False,
    compression: str | None = None,
    *,
    record_bytes: int | None = None,
    key_bytes: int | None = None,
    key: Naming = AUTO,
    value: Naming = AUTO,
    **unknown: Any,
) -> Writer:
    """Write each key's bytes and then its value's. All records, and all keys, must be of one size."""
    check.check_keywords("write_fixed", fixed, unknown)
    if record_bytes is not None:
        check.check_count("record_bytes", record_bytes, 1, check.MAX_RECORD_BYTES)
    if key_bytes is not None:
        check.check_count("key_bytes", key_bytes, 0, record_bytes)
    options = {"layout": Layout.checked(key, value), "record_bytes": record_bytes, "key_bytes": key_bytes}
    return DeferredWriter("fixed.FixedWriter", _target(path, [".bin"], overwrite, compression) | options)


def records(path: Path, overwrite: bool = False, compression: str | None = None, **unknown: Any) -> Writer:
    """Write records exactly, whatever their Python types, for `read_records`."""
    check.check_keywords("write_records", records, unknown)
    return DeferredWriter("records.RecordsWriter", _target(path, [".records"], overwrite, compression))


def custom(sink: Sink) -> Writer:
    """Write to a `Sink` of your own."""
    return SinkWriter(sink)


def _tsv(path: Path, **options: Any) -> Writer:
    return csv(path, **{"delimiter": "\t", **options})


BY_NAME: dict[str, Callable[..., Writer]] = {
    "text": text,
    "csv": csv,
    "tsv": _tsv,
    "jsonl": jsonl,
    "parquet": parquet,
    "fixed": fixed,
    "records": records,
}


def named(format: str | None, path: Path, options: Mapping[str, Any]) -> Writer:
    """The writer of a format or, for None, of the one that the path's extension says."""
    format = format or FORMATS.get(extension_of(absolute(path).rstrip("/")), "text")
    if format not in BY_NAME:
        raise UsageError(f"there is no output format {format!r}; choose from {', '.join(BY_NAME)}")
    check.check_keywords(f"{format} output", csv if format == "tsv" else BY_NAME[format], options)
    return BY_NAME[format](path, **options)


def _compression(name: str, choices: Sequence[str]) -> str:
    if not isinstance(name, str) or (found := _ALIASES.get(name, name)) not in choices:
        raise UsageError(
            f"there is no compression={name!r} for this format; choose from {', '.join(choices)}"
        )
    return found


def _target(path: Path, extensions: list[str], overwrite: bool, compression: str | None) -> dict[str, Any]:
    check.check_flag("overwrite", overwrite)
    whole = absolute(path)
    if compression is not None:
        compression = _compression(compression, list(_SUFFIXES))
    single = extension_of(whole) in extensions
    if single and compression not in (None, compression_of(whole)):
        raise UsageError(
            f"with compression={compression!r}, the name {whole} must end in {_SUFFIXES[compression]}"
        )
    compression = compression or compression_of(whole)
    return {
        "path": whole.rstrip("/") or "/",
        "suffix": extensions[0] + (_SUFFIXES[compression] if compression else ""),
        "single": single,
        "overwrite": overwrite,
        "compression": compression,
    }
