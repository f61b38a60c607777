"""Input from a local or shared file system."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import xxhash

from aiomr.formats.local_output import finish_replacing
from aiomr.formats.manifest import MANIFEST
from aiomr.formats.paths import STDIN_NAME, is_glob, is_hidden
from aiomr.formats.storage import File, changed, nothing_at
from aiomr.protocol.errors import MissingPath, UsageError


def find(path: str) -> list[File]:
    files: list[File] = []
    try:
        finish_replacing(path)
        matches = [path] if os.path.lexists(path) else _matches(path)
        for match in matches:
            _add(match, files, ())
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    if not files and not any(os.path.exists(os.path.join(match, MANIFEST)) for match in matches):
        raise MissingPath(str(nothing_at(path)))
    # "**" matches a folder, and also the files in it.
    return list(dict.fromkeys(files)) if "**" in path else files


def _matches(pattern: str) -> list[str]:
    """Wildcards pass over hidden names, as a folder's listing does, unless the pattern spells one."""
    if not is_glob(pattern):
        return []
    root = os.path.dirname(pattern.rstrip("/"))
    while not os.path.isdir(root):  # a folder that exists is no glob, whatever its name
        root = os.path.dirname(root)
    rest = pattern[len(root) :].lstrip("/")
    spells_hidden = any(map(is_hidden, rest.split("/")))
    matches = sorted(
        match.rstrip("/").split("/") for match in glob.iglob(rest, root_dir=root, recursive=True)
    )
    prefix = os.path.join(root, "")
    return [prefix + "/".join(names) for names in matches if spells_hidden or not any(map(is_hidden, names))]


def _add(path: str, files: list[File], parents: tuple[tuple[int, int], ...]) -> None:
    status = os.stat(path)
    if path == STDIN_NAME:  # its copies have different times of change
        with open(path, "rb") as stream:
            files.append(File(path, status.st_size, xxhash.xxh3_128_hexdigest(stream.read())))
    elif stat.S_ISREG(status.st_mode):
        files.append(File(path, status.st_size, status.st_mtime_ns))
    elif not stat.S_ISDIR(status.st_mode):
        raise UsageError(f"{path} is a pipe, socket or device; tasks can read only files, so save it as one")
    elif (folder := (status.st_dev, status.st_ino)) not in parents:  # else a link leads in a circle
        prefix, parents = os.path.join(path, ""), (*parents, folder)
        for name in sorted(os.listdir(path)):
            if not is_hidden(name):
                _add(prefix + name, files, parents)


def _open(file: File) -> int:
    try:
        return os.open(file.path, os.O_RDONLY)
    except FileNotFoundError:
        raise MissingPath(
            f"{file.path} is missing: it was removed while the job ran, or not every worker sees it there"
        ) from None
    except PermissionError as error:
        raise UsageError(f"cannot read {file.path}: {error.strerror}") from None


def _check(descriptor: int, file: File) -> None:
    status = os.fstat(descriptor)
    if status.st_size != file.size_bytes or (status.st_mtime_ns != file.version and file.path != STDIN_NAME):
        raise changed(file)


@contextmanager
def open_file(file: File) -> Iterator[BinaryIO]:
    with open(_open(file), "rb") as stream:
        _check(stream.fileno(), file)
        try:
            yield stream
        finally:  # also explains whatever error the change has caused
            _check(stream.fileno(), file)


def read_each(files: Sequence[File]) -> Iterator[bytes]:
    for file in files:
        descriptor = _open(file)
        try:
            data = os.read(descriptor, file.size_bytes)
            while len(data) < file.size_bytes and (more := os.read(descriptor, file.size_bytes)):
                data += more
            _check(descriptor, file)
        finally:
            os.close(descriptor)
        yield data
