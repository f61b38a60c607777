"""Whole files: a record is a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aiomr.formats.content import PIECE_BYTES, is_plain
from aiomr.formats.contracts import Batch, Place, Unreadable
from aiomr.formats.decoding import undecodable
from aiomr.formats.file_reader import FileReader
from aiomr.formats.options import MAX_RECORD_BYTES
from aiomr.formats.splits import Span
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError
from aiomr.records.blocks import Block
from aiomr.records.columns import Objects


@dataclass(kw_only=True)
class WholeFileReader(FileReader):
    encoding: str | None = "utf-8"

    def check(self, files: Sequence[File]) -> None:
        for file in files:
            if file.size_bytes > MAX_RECORD_BYTES:
                raise _too_large(file)

    def cuts_in(self, file: File, size_bytes: int, wanted: range, slots: int) -> Sequence[int]:
        return ()

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        yield self._batch([(span.file.path, self._content(span.file, stored))])

    def read_small(self, spans: Iterator[tuple[Span, bytes]]) -> Iterator[Batch]:
        waiting: list[tuple[str, bytes]] = []
        size_bytes = 0
        for span, stored in spans:
            data = stored if is_plain(span.file) else self._content(span.file, stored)
            waiting.append((span.file.path, data))
            size_bytes += len(data) + 64
            if size_bytes >= PIECE_BYTES:
                yield self._batch(waiting)
                waiting, size_bytes = [], 0
        if waiting:
            yield self._batch(waiting)

    def _content(self, file: File, stored: bytes | None) -> bytes:
        with self.open(file, stored) as stream:
            data = stream.read(file.size_bytes if is_plain(file) else MAX_RECORD_BYTES + 1)
        if len(data) > MAX_RECORD_BYTES:
            raise _too_large(file)
        return data

    def _batch(self, contents: list[tuple[str, bytes]]) -> Batch:
        paths: list[str] = []
        values: list[str | bytes] = []
        unreadable = []
        encoding = self.encoding
        for path, data in contents:
            try:
                values.append(data.decode(encoding).removeprefix("\ufeff") if encoding else data)
                paths.append(path)
            except UnicodeError as error:
                unreadable.append(self._undecodable(len(paths), path, data, error))
        block = Block(Objects(paths, str), Objects(values, str if encoding else bytes))
        size_bytes = sum(len(data) for _, data in contents)
        return Batch(block, size_bytes, 0.0, lambda row: Place(paths[row]), unreadable)

    def _undecodable(self, row: int, path: str, data: bytes, error: UnicodeError) -> Unreadable:
        place = Place(path, data.count(b"\n", 0, getattr(error, "start", 0)) + 1)
        cause = f"{undecodable(error, str(self.encoding))}, or encoding=None for bytes"
        return Unreadable(row, data, cause, lambda: place)


def _too_large(file: File) -> UsageError:
    return UsageError(
        f"{file.path} is larger than the limit of {MAX_RECORD_BYTES >> 20:,} MiB for one record; "
        "read it in parts, with read_text or read_fixed"
    )
