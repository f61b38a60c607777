"""The file that an attempt leaves on its worker: labelled frames, an index frame, and the index's offset.

A frame's labels are its partition or, for a sort, its first and last key. Workers serve frames by label
without looking inside them.
"""

import os
from collections.abc import Sequence
from typing import BinaryIO

import xxhash

from aiomr.protocol.attempts import Range
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import Bytes, pack_frame, read_frame

OUTPUT_VERSION = 1
_TRAILER_BYTES = 8

Index = list[tuple[bytes, bytes, int, int]]  # first label, last label, offset, length


class OutputWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = xxhash.xxh3_64()
        self.index: Index = []
        self.size_bytes = 0

    def add(self, frame: Sequence[Bytes], first: bytes = b"", last: bytes = b"") -> int:
        """Append what `pack_frame` returned, and return its size."""
        length = sum(map(len, frame))
        self._file.writelines(frame)
        self._digest.update(frame[0])  # holds the checksum of the rest
        self.index.append((first, last, self.size_bytes, length))
        self.size_bytes += length
        return length

    def finish(self) -> int:
        """Write the index, and return a digest of the content."""
        self._file.writelines(pack_frame([OUTPUT_VERSION, self.index]))
        self._file.write(self.size_bytes.to_bytes(_TRAILER_BYTES, "little"))
        self._file.flush()
        return self._digest.intdigest() >> 1


def read_index(path: str) -> Index:
    try:
        with open(path, "rb") as file:
            end = file.seek(-_TRAILER_BYTES, os.SEEK_END)
            start = file.seek(min(int.from_bytes(file.read(), "little"), end))
            ((version, index), _), _ = read_frame(file.read, end - start)
    except OSError as error:
        raise DamagedData(f"cannot read {path}: {error.strerror}") from None
    if version != OUTPUT_VERSION:
        raise DamagedData(f"{path} has format version {version}")
    return [tuple(entry) for entry in index]


def spans_in(index: Index, wanted: Range) -> list[tuple[int, int]]:
    """The (offset, length) of the frames that reach into a range, with neighbours joined."""
    spans: list[tuple[int, int]] = []
    for first, last, offset, length in index:
        if last < wanted.low or (wanted.high is not None and first >= wanted.high):
            continue
        if spans and sum(spans[-1]) == offset:
            spans[-1] = (spans[-1][0], spans[-1][1] + length)
        else:
            spans.append((offset, length))
    return spans
