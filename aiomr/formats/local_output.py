"""Output to a local or shared file system: stage beside the target, sync, rename.

    .NAME.aiomr-JOB/      the staging folder
        open/             where attempts write
        held-RANDOM/      the same folder, once a commit has taken it
        old/              the output being replaced, where two folders cannot be exchanged

A commit begins by renaming the parts' folder to a name of its own. That cuts off every other attempt, be
it a writer or an earlier commit, since the paths that they know no longer exist.
"""

import glob
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from aiomr.formats import renames
from aiomr.formats.manifest import MANIFEST, Manifest, Part, decode_manifest, encode_manifest
from aiomr.formats.output import Assemble, Output, numbered
from aiomr.protocol.errors import UsageError

_WRITE_BACK_BYTES = 2 << 20
_PUBLISHED = "published"  # holds the identity of the single file that is about to be renamed


class LocalOutput(Output):
    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    @property
    def _staging(self) -> Path:
        return self._target.with_name(_staging_prefix(self._target) + self.job)

    def claim(self) -> None:
        target = self._target
        try:
            finish_replacing(self.path)
            self._check_replaceable()
            self.found = self._identity(target)
            parent = next(folder for folder in target.parents if folder.exists())
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None
        if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write {self.path}: {parent} is not a folder that can be written to")

    def _check_replaceable(self) -> None:
        target = self._target
        if not target.exists():
            return
        if os.path.ismount(target):
            raise UsageError(f"{self.path} is a mount point, which cannot be replaced; name a path inside it")
        if self.single or not target.is_dir():
            if not self.overwrite:
                raise self.exists()
            if not (self.single and target.is_file()):
                wanted = "file" if self.single else "folder"
                raise UsageError(f"will not overwrite {self.path}: the output is a {wanted}, and that is not")
        elif names := os.listdir(target):
            if not self.overwrite:
                raise self.exists()
            self.check_ours(names, _manifest_in(target))

    def _identity(self, path: Path) -> str | None:
        if not self.single:
            manifest = _manifest_in(path)
            return manifest.job if manifest else None
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"

    def _is_as_found(self) -> bool:
        return self._identity(self._target) in (self.found, None)

    def part_name(self, attempt_id: str) -> str:
        return f"attempt-{attempt_id}".replace("/", "-")

    def _open_folder(self) -> Path:
        folder = self._staging / "open"
        if self._is_as_found():
            folder.mkdir(parents=True, exist_ok=True)
        if not self._is_as_found():  # looked at again, since a commit may have come between
            for empty in (folder, self._staging):
                with suppress(OSError):
                    empty.rmdir()
            raise self.overtaken()
        return folder

    @contextmanager
    def stage(self, name: str) -> Iterator[Any]:
        path = self._open_folder() / name
        try:
            with _synced(path) if not self.single else open(path, "wb") as out:
                yield out
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def commit(self, parts: list[Part], assemble: Assemble, is_whole: bool) -> list[str]:
        finish_replacing(self.path)
        if not parts and self._is_as_found():
            self._open_folder()
        held = self._take_parts()
        if self.single:
            self._commit_file(held, parts, assemble, is_whole)
            files = [self.path]
        else:
            names = [numbered(index, len(parts), self.suffix) for index in range(max(len(parts), 1))]
            self._commit_folder(held, parts, names, assemble)
            files = [os.path.join(self.path, name) for name in names]
        _sync(self._target.parent)
        self._remove_staging()
        return files

    def _take_parts(self) -> Path | None:
        held = self._staging / f"held-{os.urandom(8).hex()}"
        for folder in [*self._staging.glob("held-*"), *self._staging.glob("open")]:
            return folder.rename(held)
        return None

    def _commit_folder(
        self, held: Path | None, parts: list[Part], names: list[str], assemble: Assemble
    ) -> None:
        if self._identity(self._target) == self.job:
            return
        if not self._is_as_found():
            raise self.overtaken()
        if held is None or self._identity(held) not in (None, self.job):
            raise self._parts_lost()
        for part, name in zip(parts, names, strict=False):
            with suppress(FileNotFoundError):  # an earlier commit got this far
                (held / part.name).rename(held / name)
            self._check_part(held / name, part)
        if not parts:
            with _synced(held / names[0]) as out:
                assemble(out, [])
                parts = [Part(names[0], out.tell(), 0)]
        for loser in set(os.listdir(held)) - {MANIFEST, *names}:
            (held / loser).unlink()
        listed = [Part(name, part.size_bytes, part.records) for part, name in zip(parts, names, strict=True)]
        with _synced(held / MANIFEST) as out:
            out.write(encode_manifest(self.job, listed))
        _sync(held)
        self._replace_folder(held)

    def _replace_folder(self, held: Path) -> None:
        target = self._target
        self._check_replaceable()
        with suppress(FileNotFoundError):
            shutil.copymode(target, held)
        if self._identity(target) is None:
            held.rename(target)  # fails if something else has just filled the place
        elif not renames.exchange(str(held), str(target)):
            # Through `held`, so that a commit that has been cut off cannot move the new output away.
            target.rename(held / ".." / "old")
            finish_replacing(self.path)

    def _commit_file(self, held: Path | None, parts: list[Part], assemble: Assemble, is_whole: bool) -> None:
        target = self._target
        if not self._is_as_found():
            if not self._file_is_ours(held, parts, assemble):
                raise self.overtaken()
            return
        if held is None:
            raise self._parts_lost()
        for part in parts:
            self._check_part(held / part.name, part)
        if is_whole and len(parts) == 1:
            whole = held / parts[0].name
            _sync(whole)
        else:
            whole = held / f"whole-{held.name}"
            with _synced(whole) as out:
                assemble(out, _opened([held / part.name for part in parts]))
        with suppress(FileNotFoundError):
            shutil.copymode(target, whole)
        (held / _PUBLISHED).write_text(str(self._identity(whole)))
        self._check_replaceable()
        try:
            if self.overwrite or not renames.rename_if_absent(str(whole), str(target)):
                whole.rename(target)
        except FileExistsError:
            raise self.overtaken() from None

    def _file_is_ours(self, held: Path | None, parts: list[Part], assemble: Assemble) -> bool:
        if held is not None and (held / _PUBLISHED).exists():
            return (held / _PUBLISHED).read_text() == self._identity(self._target)
        if parts:  # only a finished commit takes the winners' parts away
            return held is None or not (held / parts[0].name).exists()
        assemble(empty := io.BytesIO(), [])
        with open(self._target, "rb") as file:
            return file.read(empty.tell() + 1) == empty.getvalue()

    def _check_part(self, path: Path, part: Part) -> None:
        if not path.exists() or path.stat().st_size != part.size_bytes:
            raise self._parts_lost()

    def _parts_lost(self) -> UsageError:
        return UsageError(
            f"parts written for {self.path} are missing from {self._staging}; "
            "every worker must see the same folder there, and nothing else may change it"
        )

    def abort(self) -> None:
        finish_replacing(self.path)
        self._remove_staging()

    def _remove_staging(self) -> None:
        # Renamed first, so that nobody finds it half removed.
        trash = self._staging.with_name(self._staging.name + ".trash")
        shutil.rmtree(trash, ignore_errors=True)
        with suppress(FileNotFoundError):
            self._staging.rename(trash)
        shutil.rmtree(trash, ignore_errors=True)


def finish_replacing(path: str) -> None:
    """If a commit has moved the old folder away and not yet put the new one in its place, do that."""
    if os.path.exists(path):
        return
    target = Path(os.path.realpath(path))
    for old in glob.glob(glob.escape(str(target.with_name(_staging_prefix(target)))) + "*/old"):
        for held in Path(old).parent.glob("held-*"):
            with suppress(FileNotFoundError):  # somebody else was quicker
                held.rename(target)


def _staging_prefix(target: Path) -> str:
    name = target.name
    if len(os.fsencode(name)) > 150:  # leave room within the 255 bytes of a name
        import hashlib

        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return f".{name}.aiomr-"


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return decode_manifest((folder / MANIFEST).read_bytes(), str(folder))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _opened(paths: list[Path]) -> Iterator[BinaryIO]:
    for path in paths:
        with open(path, "rb") as file:
            yield file


class _EagerFile(io.FileIO):
    """Starts the disk on what is written while more is being made, so that the final fsync is short."""

    _started = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        if sys.platform == "linux" and (end := self.tell()) - self._started >= _WRITE_BACK_BYTES:
            os.posix_fadvise(self.fileno(), self._started, end - self._started, os.POSIX_FADV_DONTNEED)
            self._started = end
        return written


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    path.unlink(missing_ok=True)  # an attempt that has been cut off may still have it open
    with io.BufferedWriter(_EagerFile(path, "wb")) as out:
        yield out
        out.flush()
        os.fsync(out.fileno())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
