"""Cutting files into splits of about equal work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aiomr.formats.contracts import Portion
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError

MAX_SPLIT_BYTES = 64 << 20
MAX_SPLITS = 1_000_000
# A slot gets a second split only when each would have this much, which dwarfs the cost of a task.
_WORTHWHILE_BYTES = 2 << 20
_SPLITS_PER_SLOT = 4
# Opening a file costs about as much as mapping this many bytes.
_FILE_COST_BYTES = 512
END = 1 << 62


# Where a file is cut: about how many bytes in, and the exact position in its format's own unit.
Cut = tuple[int, int]


class Span(NamedTuple):
    """The records of a file that start in a range of its content. The last span stops at `END`."""

    file: File
    start: int
    stop: int
    size_bytes: int


def split_count(total_bytes: int, slots: int) -> int:
    rounds = min(max(total_bytes // (slots * _WORTHWHILE_BYTES), 1), _SPLITS_PER_SLOT)
    return slots * max(rounds, -(-total_bytes // (slots * MAX_SPLIT_BYTES)))


def cut(
    files: Sequence[File],
    sizes: Sequence[int],
    slots: int,
    split_bytes: int | None,
    cuts_in: Callable[[File, int, range], Sequence[Cut]],
) -> list[Portion]:
    """Lay the files end to end, and cut at even steps.

    `cuts_in(file, size, wanted)` says where a file can in fact be cut, near the `wanted` offsets.
    """
    cost = 0 if split_bytes else min(_FILE_COST_BYTES, sum(sizes) // max(len(sizes), 1) // 8)
    total = sum(sizes) + cost * max(len(sizes) - 1, 0)
    step = split_bytes or max(-(-total // split_count(total, max(slots, 1))), 1)
    if total // step > MAX_SPLITS and split_bytes:
        raise UsageError(f"split_bytes={split_bytes} makes more than {MAX_SPLITS:,} splits; raise it")
    splits: list[list[Span]] = [[]]
    position, edge = 0, step
    for file, size in zip(files, sizes, strict=True):
        start = done = 0
        if position + size > edge:
            stops = cuts_in(file, size, range(edge - position, size, step))
            if not stops and splits[-1] and edge - position < size / 2:  # most of it lies beyond the edge
                splits.append([])
            for offset, stop in stops:
                splits[-1].append(Span(file, start, stop, offset - done))
                splits.append([])
                start, done = stop, offset
        splits[-1].append(Span(file, start, END, size - done))
        position += size + cost
        if position >= edge:
            edge = (position // step + 1) * step
            if not start or position % step <= cost:
                splits.append([])
    return [Portion(_packed(spans), sum(span.size_bytes for span in spans)) for spans in splits if spans]


def _packed(spans: list[Span]) -> list[tuple[object, ...]]:
    """Plain tuples pickle several times faster than named ones."""
    return [span.file + span[1:] for span in spans]


def spans_of(split: list[tuple[str, int, int | str, int, int, int]]) -> list[Span]:
    return [
        Span(File(path, stored, version), start, stop, size)
        for path, stored, version, start, stop, size in split
    ]
