"""Input from S3. In a folder that aiomr wrote, only the parts in the manifest count."""

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, cast

from aiomr.formats.manifest import MANIFEST
from aiomr.formats.paths import is_glob, is_hidden
from aiomr.formats.s3_store import exceptions, explained, head, listed, locate, manifest_in
from aiomr.formats.storage import File, changed, nothing_at
from aiomr.protocol.errors import UsageError

_PART = re.compile(r"part-[^/]*\.([^./]+)\.aiomr(\.[^/]*)?")
_LEAST_READ_BYTES = 512 << 10
_MOST_READ_BYTES = 8 << 20
_READS_AT_ONCE = 16


def job_of_part(name: str) -> str | None:
    return found[1] if (found := _PART.fullmatch(name)) else None


def find(path: str) -> list[File]:
    with explained(path):
        if not path.endswith("/") and (file := head(path)):
            return [file]
        names = path.rstrip("/").split("/")
        depth, everything = len(names), listed(path)
        if not everything and is_glob("/".join(names[3:])):
            depth = next(index for index in range(3, len(names)) if is_glob(names[index]))
            everything = listed("/".join(names[:depth]))

        def is_wanted(file: File) -> bool:
            return _matches(file.path.split("/")[depth:], names[depth:])

        files = sorted(filter(is_wanted, everything), key=lambda file: file.path.split("/"))
        if not (files := _committed(files, {file.path for file in everything})):
            raise nothing_at(path)
        return files


def _matches(names: list[str], patterns: list[str]) -> bool:
    """Whether a key is a match of a glob, or is inside one and not hidden."""
    if not patterns:
        return not any(map(is_hidden, names))
    if not names:
        return False
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or (not is_hidden(names[0]) and _matches(names[1:], patterns))
    is_match = fnmatchcase(names[0], patterns[0]) and is_hidden(patterns[0]) >= is_hidden(names[0])
    return is_match and _matches(names[1:], patterns[1:])


def _committed(files: list[File], present: set[str]) -> list[File]:
    """Without the parts of attempts that lost, of jobs still running, and of the output before this one."""
    parts: dict[str, dict[str, File]] = {}
    for file in files:
        folder, _, name = file.path.rpartition("/")
        if name.startswith("part-"):
            parts.setdefault(folder, {})[name] = file
    replaced: dict[File, list[File]] = {}
    for folder, by_name in parts.items():
        manifest = manifest_in(folder)[0] if f"{folder}/{MANIFEST}" in present else None
        replaced |= {file: [] for name, file in by_name.items() if manifest or job_of_part(name)}
        if manifest:
            if missing := [part.name for part in manifest.parts if f"{folder}/{part.name}" not in present]:
                raise UsageError(
                    f"{folder} lacks {missing[0]}, which its manifest lists; is it being replaced?"
                )
            in_order = [by_name[part.name] for part in manifest.parts if part.name in by_name]
            replaced[next(iter(by_name.values()))] = in_order
    return [each for file in files for each in replaced.get(file, [file])]


def _fetch(file: File, start: int, stop: int) -> bytes:
    if start >= stop:
        return b""
    with explained(file.path):
        store, key = locate(file.path)
        try:
            return bytes(store.get(key, options={"if_match": file.version, "range": (start, stop)}).bytes())
        except (exceptions.PreconditionError, FileNotFoundError):
            raise changed(file) from None


class _Ranges(io.BufferedIOBase):
    """An object as a file. It reads further ahead the longer it is read in order."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._position = self._start = 0
        self._data = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size_bytes)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start, file_bytes = self._position, self._file.size_bytes
        stop = file_bytes if size is None or size < 0 else min(start + size, file_bytes)
        if start >= stop:
            return b""
        end = self._start + len(self._data)
        if start < self._start or stop > end:
            in_order = self._start <= start <= end
            kept = self._data[start - self._start :] if in_order else b""
            ahead = min(max(2 * len(self._data) * in_order, _LEAST_READ_BYTES), _MOST_READ_BYTES)
            self._data = kept + _fetch(
                self._file, start + len(kept), min(max(stop, start + ahead), file_bytes)
            )
            self._start = start
        self._position = stop
        return self._data[start - self._start : stop - self._start]


def open_file(file: File) -> AbstractContextManager[BinaryIO]:
    return cast(BinaryIO, _Ranges(file))


def read_each(files: Sequence[File]) -> Iterator[bytes]:
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        for file in files:
            waiting.append(pool.submit(_fetch, file, 0, file.size_bytes))
            if len(waiting) >= 2 * _READS_AT_ONCE:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
