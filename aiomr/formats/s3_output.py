"""Output to S3, which has no rename.

Parts go straight into the folder, under names that hold their attempt and job. One conditional write of the
manifest is the commit. A single file is put together from hidden parts, and appears when its upload ends.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from aiomr.formats import s3
from aiomr.formats.manifest import MANIFEST, Manifest, Part, encode_manifest
from aiomr.formats.output import Assemble, Output
from aiomr.formats.s3_store import exceptions, explained, listed, locate, manifest_in, obstore
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError

_CHUNK_BYTES = 16 << 20  # S3 takes 10,000 chunks to an object
_CHUNKS_AT_ONCE = 3
_JOB_ATTRIBUTE = "aiomr-job"


class _Upload(io.RawIOBase):
    """An object that appears only on `finish`."""

    def __init__(self, url: str, job: str) -> None:
        self._store, self._key = locate(url)
        self._attributes: Any = {_JOB_ATTRIBUTE: job}
        self._small = bytearray()
        self._multipart: Any = None
        self._size_bytes = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size_bytes

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self._size_bytes += size
        self._small += memoryview(data)
        if len(self._small) >= _CHUNK_BYTES:
            self._multipart = self._multipart or obstore.open_writer(
                self._store,
                self._key,
                attributes=self._attributes,
                buffer_size=_CHUNK_BYTES,
                max_concurrency=_CHUNKS_AT_ONCE,
            )
            self._multipart.write(bytes(self._small))
            self._small.clear()
        return size

    def finish(self, mode: Any = "overwrite") -> None:
        """obstore cannot put a condition on a multipart upload, so `mode` binds only a small object."""
        if self._multipart is None:
            data = bytes(self._small)
            self._store.put(self._key, data, attributes=self._attributes, mode=mode, use_multipart=False)
        else:
            self._multipart.write(bytes(self._small))
            self._multipart.close()


@dataclass
class S3Output(Output):
    # What the commit removes besides its own losers: the parts of these jobs, and those with these names.
    earlier_jobs: frozenset[str] = frozenset()
    earlier_names: frozenset[str] = frozenset()

    @property
    def _parts_folder(self) -> str:
        parent, _, name = self.path.rpartition("/")
        return f"{parent}/.{name}.aiomr-{self.job}" if self.single else self.path

    def _parts(self) -> dict[str, File]:
        folder = self._parts_folder
        return {file.path[len(folder) + 1 :]: file for file in listed(folder)}

    def claim(self) -> None:
        with explained(self.path):
            if self.single:
                self.found = self._state()[1]
                if self.found and not self.overwrite:
                    raise self.exists()
            else:
                manifest, self.found = manifest_in(self.path)
                names = list(self._parts())
                self.earlier_jobs = frozenset(filter(None, map(s3.job_of_part, names)))
                self.earlier_names = frozenset(self._check_replaceable(names, manifest)) - {MANIFEST}
            # Finds a key that may not write, before any work.
            probe = f"{self._parts_folder}/{self.part_name('probe')}"
            _Upload(probe, self.job).finish()
            _delete([probe])

    def _check_replaceable(self, names: list[str], manifest: Manifest | None) -> list[str]:
        others = [name for name in names if not s3.job_of_part(name)]
        if others and not self.overwrite:
            raise self.exists()
        self.check_ours(others, manifest)
        return others

    def _state(self) -> tuple[str | None, str | None]:
        """The job that wrote what is at the path, and its ETag."""
        if not self.single:
            manifest, tag = manifest_in(self.path)
            return manifest.job if manifest else None, tag
        store, key = locate(self.path)
        try:
            result = store.get(key, options={"head": True})
        except FileNotFoundError:
            return None, None
        return result.attributes.get(_JOB_ATTRIBUTE), result.meta["e_tag"]

    def _condition(self) -> Any:
        """Under which the commit may write; None if it has done so."""
        job, tag = self._state()
        if job == self.job:
            return None
        if tag not in (self.found, None):
            raise self.overtaken()
        return "create" if tag is None else {"e_tag": tag}

    def part_name(self, attempt_id: str) -> str:
        attempt = attempt_id.replace(f"{self.job}_", "").replace("/", "-")
        return f"part-{attempt}.{self.job}.aiomr{self.suffix}"

    @contextmanager
    def stage(self, name: str) -> Iterator[Any]:
        url = f"{self._parts_folder}/{name}"
        with explained(self.path):
            upload = _Upload(url, self.job)
            yield upload
            upload.finish()
            job, tag = self._state()
            if job == self.job or tag not in (self.found, None):  # too late for any commit to remove it
                _delete([url])
                raise self.overtaken()

    def commit(self, parts: list[Part], assemble: Assemble, is_whole: bool) -> list[str]:
        with explained(self.path):
            if condition := self._condition():
                try:
                    (self._commit_file if self.single else self._commit_folder)(parts, assemble, condition)
                except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                    if self._state()[0] != self.job:  # else a twin was quicker, or a request went twice
                        self._tidy()
                        raise self.overtaken() from None
            names = self._tidy()
        return [self.path] if self.single else [f"{self.path}/{name}" for name in names]

    def _staged(self, parts: list[Part], present: dict[str, File]) -> list[File]:
        for part in parts:
            if part.name not in present or present[part.name].size_bytes != part.size_bytes:
                raise UsageError(f"{part.name}, written for {self.path}, has been removed or changed")
        return [present[part.name] for part in parts]

    def _commit_folder(self, parts: list[Part], assemble: Assemble, condition: Any) -> None:
        present = self._parts()
        self._staged(parts, present)
        self._check_replaceable(list(present), manifest_in(self.path)[0])
        if not parts:
            empty = _Upload(f"{self.path}/{self.part_name('empty')}", self.job)
            assemble(empty, [])
            empty.finish()
            parts = [Part(self.part_name("empty"), empty.tell(), 0)]
        manifest = _Upload(f"{self.path}/{MANIFEST}", self.job)
        manifest.write(encode_manifest(self.job, parts))
        manifest.finish(condition)

    def _commit_file(self, parts: list[Part], assemble: Assemble, condition: Any) -> None:
        whole = _Upload(self.path, self.job)
        assemble(whole, _opened(self._staged(parts, self._parts())))
        if condition := self._condition():  # again, as that may have taken long
            whole.finish(condition)

    def abort(self) -> None:
        with explained(self.path):
            self._tidy()

    def _tidy(self) -> list[str]:
        """Remove what no reader can reach, and return the names of this job's published parts."""
        manifest = None if self.single else manifest_in(self.path)[0]
        kept = [part.name for part in manifest.parts] if manifest and manifest.job == self.job else []
        jobs, names = (
            ({self.job, *self.earlier_jobs}, self.earlier_names) if kept else ({self.job}, frozenset())
        )
        present = self._parts()
        unwanted = {name for name in present if s3.job_of_part(name) in jobs or name in names} - set(kept)
        _delete([present[name].path for name in sorted(unwanted)])
        return kept


def _opened(files: list[File]) -> Iterator[BinaryIO]:
    for file in files:
        with s3.open_file(file) as stream:
            yield stream


def _delete(urls: list[str]) -> None:
    if urls:
        with suppress(FileNotFoundError):
            locate(urls[0])[0].delete([url.split("/", 3)[3] for url in urls])
