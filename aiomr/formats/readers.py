"""Every reader, built from its options. Nothing here touches a file, except `named`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aiomr.formats import options as check
from aiomr.formats.contracts import Reader
from aiomr.formats.custom import Source, SourceReader
from aiomr.formats.deferred import DeferredReader
from aiomr.formats.paths import FORMATS, Paths, all_absolute, extension_of
from aiomr.protocol.errors import UsageError

TYPE_NAMES = ("str", "int", "float", "bool", "decimal", "date", "datetime")


def text(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    errors: str = "strict",
    delimiter: str | None = None,
    offsets: bool = False,
    split_bytes: int | None = None,
) -> Reader:
    """Read lines of text, as records `(path, line)`.

    `paths` is a file, folder, glob or `s3://` URL, or a list of them. A line ends at LF, CRLF or CR, or
    else at `delimiter`, and comes without its ending. `encoding` and `errors` are as for `open`. With
    `offsets=True` the key is `(path, byte offset)`.
    """
    encoding = check.codec_name(encoding)
    check.check_errors(errors)
    check.check_delimiter(delimiter)
    check.check_flag("offsets", offsets)
    _check_encodable(delimiter, encoding)
    options = {"encoding": encoding, "errors": errors, "delimiter": delimiter, "offsets": offsets}
    return _reader("text.TextReader", paths, split_bytes, options)


def files(paths: Paths, *, encoding: str | None = "utf-8", split_bytes: int | None = None) -> Reader:
    """Read whole files, as records `(path, content)`. The content is bytes if `encoding` is None."""
    encoding = None if encoding is None else check.codec_name(encoding)
    return _reader("files.WholeFileReader", paths, split_bytes, {"encoding": encoding})


def csv(
    paths: Paths,
    *,
    delimiter: str | None = None,
    header: bool = True,
    skip_rows: int = 0,
    columns: Sequence[str] | None = None,
    types: Mapping[Any, Callable[[str], Any] | str] | None = None,
    encoding: str = "utf-8",
    split_bytes: int | None = None,
) -> Reader:
    """Read CSV or TSV, as records `(path, row)`. A row is a dict of str, or a list if `header=False`.

    `delimiter` is by default the comma, semicolon or tab that each file's header uses. `skip_rows` passes
    over lines above the header. `columns` picks columns by name or, with `header=False`, names them all.
    `types` converts columns, as in `{"n": int}`; an empty cell then becomes None.
    """
    encoding = check.codec_name(encoding)
    check.check_csv_delimiter(delimiter)
    check.check_flag("header", header)
    check.check_count("skip_rows", skip_rows, 0)
    _check_encodable(delimiter, encoding)
    options = {
        "delimiter": delimiter,
        "header": header,
        "skip_rows": skip_rows,
        "columns": check.column_names("columns", columns),
        "types": _checked_types({} if types is None else types),
        "encoding": encoding,
    }
    return _reader("csv_reader.CsvReader", paths, split_bytes, options)


def jsonl(paths: Paths, *, encoding: str = "utf-8", split_bytes: int | None = None) -> Reader:
    """Read JSON Lines, as records `(path, parsed line)`. Blank lines are passed over."""
    return _reader("jsonl.JsonlReader", paths, split_bytes, {"encoding": check.codec_name(encoding)})


def parquet(paths: Paths, *, columns: Sequence[str] | None = None, split_bytes: int | None = None) -> Reader:
    """Read Parquet, as records `(path, dict)`. Only `columns` are read, if they are given."""
    options = {"columns": check.column_names("columns", columns)}
    return _reader("parquet_reader.ParquetReader", paths, split_bytes, options)


def fixed(paths: Paths, *, record_bytes: int, key_bytes: int = 0, split_bytes: int | None = None) -> Reader:
    """Read binary records of `record_bytes` each, as `(the first key_bytes, the rest)`."""
    check.check_count("record_bytes", record_bytes, 1, check.MAX_RECORD_BYTES)
    check.check_count("key_bytes", key_bytes, 0, record_bytes)
    options = {"record_bytes": record_bytes, "key_bytes": key_bytes}
    return _reader("fixed.FixedReader", paths, split_bytes, options, path_keys=False)


def records(paths: Paths, *, split_bytes: int | None = None) -> Reader:
    """Read the exact records that `write_records` wrote. They may hold pickles: read only files you trust."""
    return _reader("records.RecordsReader", paths, split_bytes, {}, path_keys=False)


def custom(source: Source) -> Reader:
    """Read from a `Source` of your own."""
    return SourceReader(source)


def _tsv(paths: Paths, **options: Any) -> Reader:
    return csv(paths, **{"delimiter": "\t", **options})


BY_NAME: dict[str, Callable[..., Reader]] = {
    "text": text,
    "files": files,
    "csv": csv,
    "tsv": _tsv,
    "jsonl": jsonl,
    "parquet": parquet,
    "fixed": fixed,
    "records": records,
}


def named(format: str | None, paths: Paths, options: Mapping[str, Any]) -> Reader:
    """The reader of a format or, for None, of the one that the files' extensions say."""
    paths = all_absolute(paths)
    format = format or _format_of(paths, options)
    if format not in BY_NAME:
        raise UsageError(f"there is no input format {format!r}; choose from {', '.join(BY_NAME)}")
    check.check_keywords(f"{format} input", csv if format == "tsv" else BY_NAME[format], options)
    return BY_NAME[format](paths, **options)


def _format_of(paths: list[str], options: Mapping[str, Any]) -> str:
    from aiomr.formats.storage import find_all

    if "record_bytes" in options:
        return "fixed"
    examples = {FORMATS.get(extension_of(file.path), "text"): file.path for file in find_all(paths)}
    if examples.keys() == {"csv", "tsv"}:
        return "csv"
    if len(examples) > 1:
        found = " and ".join(f"{name} ({path})" for name, path in examples.items())
        raise UsageError(f"the input mixes {found}; narrow the paths, or name the input format")
    return next(iter(examples), "text")


def _reader(
    kind: str, paths: Paths, split_bytes: int | None, options: Mapping[str, Any], path_keys: bool = True
) -> Reader:
    if split_bytes is not None:
        check.check_count("split_bytes", split_bytes, 1)
    return DeferredReader(
        kind, {"paths": all_absolute(paths), "split_bytes": split_bytes, **options}, path_keys
    )


def _check_encodable(delimiter: str | None, encoding: str) -> None:
    try:
        (delimiter or "").encode(encoding)
    except UnicodeError:
        raise UsageError(f"delimiter={delimiter!r} cannot occur in text of encoding={encoding!r}") from None


def _checked_types(types: Mapping[Any, Any]) -> dict[Any, Any]:
    if not isinstance(types, Mapping):
        raise UsageError(f'types= must be a dict such as {{"n": int}}, not {types!r}')
    for column, kind in types.items():
        if not callable(kind) and kind not in TYPE_NAMES:
            raise UsageError(
                f"types= has {kind!r} for column {column!r}; "
                f"give a function or one of {', '.join(TYPE_NAMES)}"
            )
    return dict(types)
