"""A file's content: its bytes once decompressed and, if need be, transcoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, cast

from aiomr.formats.compression import decompressed
from aiomr.formats.decoding import transcoded
from aiomr.formats.paths import compression_of
from aiomr.formats.storage import File, storage_of

PIECE_BYTES = 256 << 10
_SAMPLE_BYTES = 1 << 20  # as stored
_MOST_SAMPLED_BYTES = 32 << 20  # of content

Transcoding = tuple[str, str] | None  # from this encoding, with these `errors`, to UTF-8


class _Forward:
    """Chunks as a stream that can be read, and can seek ahead."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()
        self._position = 0

    def seekable(self) -> bool:
        return False

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        parts = [self._chunk.read(size)]
        while (size := size - len(parts[-1])) and (chunk := next(self._chunks, None)) is not None:
            self._chunk = io.BytesIO(chunk)
            parts.append(self._chunk.read(size))
        data = b"".join(parts)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(position - self._position, PIECE_BYTES)):
            pass


def is_plain(file: File, transcoding: Transcoding = None) -> bool:
    """Whether the content is the stored bytes, so that reading can start anywhere."""
    return transcoding is None and compression_of(file.path) is None


def content_of(stored: BinaryIO, file: File, transcoding: Transcoding = None) -> BinaryIO:
    if is_plain(file, transcoding):
        return stored
    chunks: Iterator[bytes] = iter(partial(stored.read, PIECE_BYTES), b"")
    if compression := compression_of(file.path):
        chunks = decompressed(stored, compression, file.path)
    if transcoding:
        chunks = transcoded(chunks, file.path, *transcoding)
    return cast(BinaryIO, _Forward(chunks))


@contextmanager
def open_content(file: File, transcoding: Transcoding = None) -> Iterator[BinaryIO]:
    with storage_of(file.path).open_file(file) as stored:
        yield content_of(stored, file, transcoding)


def estimate_bytes(file: File, transcoding: Transcoding = None) -> int:
    """The size of the content: exact if it is small, else judged by how it starts."""
    with storage_of(file.path).open_file(file) as stored:
        content = content_of(stored, file, transcoding)
        # A decompressor reads ahead, so the ratio means little until much more than that has been read.
        while stored.tell() < _SAMPLE_BYTES and content.tell() < _MOST_SAMPLED_BYTES:
            if not content.read(PIECE_BYTES):
                return content.tell()
        return content.tell() * file.size_bytes // stored.tell()
