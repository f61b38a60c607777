"""Many lines at once: finding them in bytes, and cutting them into keys and values.

Lines are an Arrow array of bytes whose rows keep their line feed, so its content is the stream itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from aiomr.formats.cells import flat, joined, literal
from aiomr.records import arrow

Places = NDArray[np.int64]


def lines_in(data: bytes, hadoop_lines: bool = False) -> Any:
    """With `hadoop_lines`, CR and CRLF end lines too."""
    if hadoop_lines:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    starts = np.zeros(len(ends) + 1, np.int64)
    np.add(ends, 1, out=starts[1:])
    return arrow.strings(arrow.BINARY, starts, data)


class Fielded:
    """Lines, and where their separators are. Places count from the start of the first line."""

    def __init__(self, lines: Any, separator: bytes) -> None:
        offsets = arrow.offsets(lines)
        offsets = offsets - offsets[0]
        self.data = np.frombuffer(flat(lines), np.uint8)
        self.starts, self.stops = offsets[:-1], offsets[1:] - 1
        self._width = len(separator)
        self._found = np.append(_occurrences(self.data, separator), len(self.data))
        self._first = np.searchsorted(self._found, self.starts)

    def field_stops(self, number: int) -> Places:
        """Where each line's field of that number, from 1, ends; in a line with fewer, where the line does."""
        found = self._found.take(self._first + (number - 1), mode="clip")
        stops: Places = np.minimum(found, self.stops)
        return stops

    def field_starts(self, number: int) -> Places:
        """Beyond the end of a line that has fewer fields."""
        return self.starts if number == 1 else self.field_stops(number - 1) + self._width

    def between(self, starts: Places, stops: Places) -> Any:
        """A part of each line."""
        bounds = np.stack([starts, stops], axis=1).ravel()
        parts_and_gaps = arrow.strings(arrow.BINARY, bounds, self.data)
        return pc.take(parts_and_gaps, arrow.from_numpy(np.arange(0, len(bounds), 2)), boundscheck=False)


def _occurrences(data: NDArray[np.uint8], separator: bytes) -> Places:
    if len(separator) == 1:
        return np.flatnonzero(data == separator[0])
    # `replace` goes from the left, which settles where a separator such as "::" is in ":::".
    marked = data.tobytes().replace(separator, bytes([separator[0] ^ 1]) + separator[1:])
    return np.flatnonzero(data != np.frombuffer(marked, np.uint8))


@dataclass(frozen=True, slots=True)
class Cut:
    """A line's key is its first `fields` fields. The next reader gets `joiner` between key and value."""

    separator: bytes
    fields: int
    joiner: bytes
    always_join: bool  # even where the line is all key

    @property
    def changes_lines(self) -> bool:
        return self.always_join or self.joiner != self.separator

    def apart(self, lines: Any) -> tuple[Any, Any]:
        """Each line's key and its tail: the joiner and the value, or nothing."""
        text = Fielded(lines, self.separator)
        stops = text.field_stops(self.fields)
        keys = text.between(text.starts, stops)
        if not self.changes_lines:
            return keys, text.between(stops, text.stops)
        values = text.between(np.minimum(stops + len(self.separator), text.stops), text.stops)
        tails = joined([self.joiner, values])
        return keys, tails if self.always_join else pc.if_else(mask(stops < text.stops), tails, literal(b""))

    def rejoined(self, lines: Any) -> Any:
        return joined([*self.apart(lines), b"\n"]) if self.changes_lines else lines


def mask(truths: NDArray[np.bool_]) -> Any:
    return pc.cast(arrow.from_numpy(truths.view(np.uint8)), "bool")
