"""Where CSV rows end, by the rules of Python's `csv`: a quote opens a field only at its start."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from aiomr.formats.content import PIECE_BYTES
from aiomr.formats.framing import LINE_END, Lines

# Also how far a split may have to look back, to prove that it does not start inside quotes.
MAX_ROW_BYTES = 64 << 20
_QUOTE, _CR, _LF = b'"\r\n'


class CsvRows(Lines):
    limit_bytes = MAX_ROW_BYTES

    def __init__(self, delimiter: bytes) -> None:
        self._delimiter = delimiter

    def last_end(self, data: bytes) -> int:
        end = super().last_end(data)
        if b'"' not in data or np.searchsorted(self._quotes(data), end) % 2 == 0:
            return end
        return int(self._ends(data).max(initial=0))

    def next_start(self, data: bytes, position: int) -> int:
        if b'"' not in data:
            return super().next_start(data, position)
        ends = self._ends(data)
        return int(ends[ends >= position].min(initial=len(data)))

    def ends_in_quotes(self, data: bytes) -> bool:
        return b'"' in data and len(self._quotes(data)) % 2 == 1

    def _ends(self, data: bytes) -> NDArray[np.intp]:
        view = np.frombuffer(data, np.uint8)
        breaks = view == _LF
        if b"\r" in data:
            breaks[:-1] |= (view[:-1] == _CR) & ~breaks[1:]
        lines = np.flatnonzero(breaks)
        return np.compress(np.searchsorted(self._quotes(data), lines) % 2 == 0, lines + 1)

    def _quotes(self, data: bytes) -> NDArray[np.intp]:
        """The quotes that open and close fields, in turn. A doubled one closes and opens again."""
        view = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(view == _QUOTE)
        openers = quotes[::2]
        before = view[openers[openers > 0] - 1]
        if len(self._delimiter) == 1 and not before.tobytes().translate(None, b'"\r\n' + self._delimiter):
            return quotes
        kept: list[int] = []
        starts = (self._delimiter, b"\n", b"\r")
        for at in quotes.tolist():
            if len(kept) % 2 or at == 0 or data.endswith(starts, 0, at) or (kept and kept[-1] == at - 1):
                kept.append(at)
        return np.array(kept, np.intp)

    def foothold(self, stream: BinaryIO, first: int, start: int) -> int:
        # Only an odd run of quotes leads into or out of a field, and no field is longer than the limit.
        line_start, high = None, start
        while high > max(first, start - self.limit_bytes - PIECE_BYTES):
            low = stream.seek(max(first, high - PIECE_BYTES))
            data = stream.read(high - low)
            if b'"' in data and b'"' in data.replace(b'""', b""):
                return self._sure_row_start(stream, first, min(start, high + PIECE_BYTES))
            if line_start is None and (end := Lines().last_end(data)):
                line_start = low + end
            high = low
        return first if line_start is None else line_start

    def _sure_row_start(self, stream: BinaryIO, first: int, before: int) -> int:
        """A line starts either a row or inside quotes. Where both readings end a row, one truly ends."""
        for window_bytes in (PIECE_BYTES // 8, 4 * PIECE_BYTES, 32 * PIECE_BYTES):
            if (low := before - window_bytes) <= first:
                break
            stream.seek(low)
            data = stream.read(before - low)
            if line := LINE_END.search(data):
                data = data[line.end() :]
                agreed = np.intersect1d(self._ends(data), self._ends(b'"' + data) - 1, assume_unique=True)
                if len(agreed):
                    return low + line.end() + int(agreed[-1])
        return first
