"""What the readers of text, JSON Lines and CSV share: encodings, pieces and line numbers."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from aiomr.formats.content import Transcoding
from aiomr.formats.contracts import Place
from aiomr.formats.decoding import is_bytewise, mark_bytes
from aiomr.formats.file_reader import FileReader
from aiomr.formats.framing import Framing, Lines, TooLong, pieces
from aiomr.formats.splits import END, Span
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError

_LONGEST_MARK_BYTES = 4


@dataclass(kw_only=True)
class LineReader(FileReader):
    encoding: str = "utf-8"
    errors: str = "strict"

    @cached_property
    def transcoding(self) -> Transcoding:
        return None if is_bytewise(self.encoding) else (self.encoding, self.errors)

    @cached_property
    def codec(self) -> tuple[str, str]:
        """How to decode a piece."""
        return ("utf-8", "surrogatepass") if self.transcoding else (self.encoding, self.errors)

    @cached_property
    def framing(self) -> Framing:
        return Lines()

    def pieces(
        self, span: Span, stored: bytes | None, framing: Framing | None = None, first: int = 0
    ) -> Generator[tuple[int, bytes]]:
        """The span's records in runs, each with its offset. None starts before `first`."""
        framing = framing or self.framing
        try:
            with self.open(span.file, stored) as stream:
                offset, data = self._get_to(stream, span, framing, first)
                yield from pieces(stream, framing, offset, data, span.start, span.stop)
        except TooLong as error:
            raise UsageError(self.too_long(span.file, error.offset, framing)) from None

    def _get_to(self, stream: BinaryIO, span: Span, framing: Framing, first: int) -> tuple[int, bytes]:
        if span.start > max(first, _LONGEST_MARK_BYTES) and stream.seekable():
            first = first or self.mark_bytes(stream.read(_LONGEST_MARK_BYTES), span.file)
            first = max(first, framing.foothold(stream, first, span.start))
        elif not first:
            head = stream.read(_LONGEST_MARK_BYTES)
            first = self.mark_bytes(head, span.file)
            return first, head[first:]
        stream.seek(first)
        return first, b""

    def mark_bytes(self, head: bytes, file: File) -> int:
        return mark_bytes(head, file.path, *self.codec)

    def too_long(self, file: File, offset: int, framing: Framing) -> str:
        return (
            f"{file.path} has a line at byte {offset:,} that is longer than the limit of "
            f"{framing.limit_bytes >> 20:,} MiB; if its records end in another way, read it with "
            "read_text(delimiter=) or read_fixed"
        )


class LineNumbers:
    """Numbers the lines of a file when asked, reading it once if the questions come in order."""

    def __init__(self, reader: LineReader, file: File, stored: bytes | None) -> None:
        self._reader = reader
        self._file = file
        self._stored = stored
        self._pieces: Iterator[tuple[int, bytes]] | None = None
        self._offset, self._data, self._line = 0, b"", 1

    def place(self, offset: int, lines_on: int = 0) -> Place:
        """The place of the line that is `lines_on` after the one that starts at `offset`."""
        count_lines = self._reader.framing.count_lines
        if self._pieces is None or offset < self._offset:
            self._pieces = self._reader.pieces(Span(self._file, 0, END, 0), self._stored)
            self._offset, self._data, self._line = 0, b"", 1
        while offset > self._offset + len(self._data) and (piece := next(self._pieces, None)):
            self._line += count_lines(self._data)
            self._offset, self._data = piece
        self._line += count_lines(self._data[: offset - self._offset])
        self._offset, self._data = offset, self._data[offset - self._offset :]
        return Place(self._file.path, self._line + lines_on)
