"""What a path says by itself: where it is, its format and its compression."""

import os
from collections.abc import Iterable

from aiomr.protocol.errors import UsageError

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

# Standard input, which travels with the job: each worker has its own copy, in the tasks' working folder.
STDIN_NAME = "<stdin>"

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}
FORMATS = {
    ".txt": "text",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".bin": "fixed",
    ".records": "records",
}


def is_s3(path: str) -> bool:
    return path.startswith("s3://")


def absolute(path: Path) -> str:
    """The path as any machine would name it. A final slash, which says "folder", stays."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise UsageError(f"{path!r} is not a path")
    if text == STDIN_NAME:
        return text
    scheme, is_url, rest = text.partition("://")
    if is_url and scheme.isalnum():
        if scheme != "s3" or not rest.partition("/")[0]:
            raise UsageError(f"cannot use {text}: a path is a local one, or s3://BUCKET/KEY")
        return text
    # Not normalised: "link/.." is not the folder that holds the link.
    whole = text if os.path.isabs(text) else os.path.join(os.getcwd(), text)
    names = [name for name in whole.split("/") if name not in ("", ".")]
    return "/" + "/".join(names) + ("/" if names and text.endswith("/") else "")


def all_absolute(paths: Paths) -> list[str]:
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        return [absolute(paths)]
    if not (found := [absolute(path) for path in paths]):
        raise UsageError("the list of input paths is empty")
    return found


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get(path[path.rfind(".") :].lower())


def extension_of(path: str) -> str:
    """In lower case, and under any suffix of compression: ".csv" for "A.CSV.gz"."""
    if compression_of(path):
        path = path[: path.rfind(".")]
    return os.path.splitext(path)[1].lower()


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[")
