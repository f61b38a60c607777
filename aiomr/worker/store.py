"""The output files that a worker holds, and where in them a range lies."""

import os
import re
from array import array
from bisect import bisect_left
from itertools import pairwise

from aiomr.protocol.attempts import Range
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.jobs import MAX_PARTITIONS
from aiomr.protocol.outputs import Index, read_index

Spans = list[tuple[int, int]]

MAX_CACHED_FRAMES = 1_000_000  # about 24 MB for a hash shuffle
_ATTEMPT_ID = re.compile(r"\w[\w.+@=-]{0,200}")


class CompactIndex:
    """Gives what `spans_in` gives, by bisection, and takes three words for each frame."""

    __slots__ = ("_firsts", "_lasts", "_offsets", "_runs")

    def __init__(self, index: Index, labels: dict[bytes, bytes]) -> None:
        self._firsts = firsts = [labels.setdefault(entry[0], entry[0]) for entry in index]
        self._lasts = lasts = [labels.setdefault(entry[1], entry[1]) for entry in index]
        self._offsets = array("Q", [0, *(offset + length for _, _, offset, length in index)])
        # Labels rise within each spilled run, and start again with the next.
        starts = [i for i in range(1, len(index)) if firsts[i] < firsts[i - 1] or lasts[i] < lasts[i - 1]]
        self._runs = list(pairwise([0, *starts, len(index)]))

    def __len__(self) -> int:
        return len(self._offsets)

    def spans(self, wanted: Range) -> Spans:
        spans: Spans = []
        for start, end in self._runs:
            start = bisect_left(self._lasts, wanted.low, start, end)
            if wanted.high is not None:
                end = bisect_left(self._firsts, wanted.high, start, end)
            if start < end:
                offset = self._offsets[start]
                if spans and sum(spans[-1]) == offset:
                    offset = spans.pop()[0]
                spans.append((offset, self._offsets[end] - offset))
        return spans


class Store:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._indexes: dict[str, CompactIndex] = {}
        self._cached_frames = 0
        self._labels: dict[bytes, bytes] = {}  # so that all indexes share one object for each partition
        self.finished: dict[str, dict[int, list[tuple[int, str]]]] = {}  # job, stage -> (task, attempt)

    def attempts(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except FileNotFoundError:
            return []

    def path(self, attempt: str) -> str:
        if not _ATTEMPT_ID.fullmatch(attempt):
            raise DamagedData(f"{attempt!r} is not the id of an attempt")
        return f"{self._folder}/{attempt}"

    def spans(self, attempt: str, wanted: Range) -> Spans:
        """Raises `DamagedData` if the output's index cannot be read."""
        return (self._indexes.get(attempt) or self._load(attempt)).spans(wanted)

    def whole(self, attempt: str) -> Spans:
        """As `spans`, for all of an output. It is read once, so its index is not kept."""
        index = read_index(self.path(attempt))
        return [(0, sum(index[-1][2:]))] if index else []

    def release(self, attempts: list[str]) -> list[str]:
        """Forget these outputs, and return the paths to remove."""
        for attempt in attempts:
            self._cached_frames -= len(self._indexes.pop(attempt, ()))
        return [self.path(attempt) for attempt in attempts if _ATTEMPT_ID.fullmatch(attempt)]

    def _load(self, attempt: str) -> CompactIndex:
        if len(self._labels) > 2 * MAX_PARTITIONS:
            self._labels.clear()
        index = CompactIndex(read_index(self.path(attempt)), self._labels)
        # Reducers read all outputs in turn, so pushing out the oldest would make every look-up miss.
        while self._indexes and self._cached_frames + len(index) > MAX_CACHED_FRAMES:
            self._cached_frames -= len(self._indexes.popitem()[1])
        self._indexes[attempt] = index
        self._cached_frames += len(index)
        return index
