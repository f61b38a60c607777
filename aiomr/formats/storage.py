"""Input files, wherever they are stored."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

from aiomr.formats.paths import is_s3
from aiomr.protocol.errors import UsageError


class File(NamedTuple):
    path: str
    size_bytes: int
    version: int | str  # its time of change, or its ETag


class Storage(Protocol):
    """Reading a file that is no longer as it was listed raises `changed(file)`."""

    def find(self, path: str) -> list[File]:
        """The files that a path, folder or glob stands for, in name order."""

    def open_file(self, file: File) -> AbstractContextManager[BinaryIO]: ...

    def read_each(self, files: Sequence[File]) -> Iterator[bytes]:
        """The content of many small files."""


def storage_of(path: str) -> Storage:
    if is_s3(path):
        from aiomr.formats import s3

        return s3
    from aiomr.formats import local

    return local


def find_all(paths: Sequence[str]) -> list[File]:
    return [file for path in paths for file in storage_of(path).find(path)]


def changed(file: File) -> UsageError:
    return UsageError(f"{file.path} was changed or removed while the job ran; run it again on files at rest")


def nothing_at(path: str) -> UsageError:
    return UsageError(f"no file matches {path}")
