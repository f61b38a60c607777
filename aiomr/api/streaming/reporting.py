"""A program's stderr: counters, its status, and what goes to the attempt's log."""

import re
import sys
from collections import Counter
from itertools import filterfalse

from aiomr.plan.context import increment

_COUNTER = rb"counter:([^,]*),([^,]+),([-+]?[0-9]{1,19})\s*"
_MAX_LINE_BYTES = 1 << 20
_TAIL_BYTES = 3000
_TAIL_LINES = 20


class Reporter:
    def __init__(self, prefix: bytes) -> None:
        self._counter = re.compile(re.escape(prefix) + _COUNTER)
        self._status_prefix = prefix + b"status:"
        self._unfinished = b""
        self._tail = b""
        self._status = b""

    def take(self, data: bytes) -> None:
        """More of stderr or, at its end, nothing."""
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        if self._unfinished and (not data or len(self._unfinished) > _MAX_LINE_BYTES):
            lines.append(self._unfinished)
            self._unfinished = b""
        # Programs often count once for each record, so equal lines are read once.
        counted = {line for line, times in Counter(lines).items() if self._count(line, times)}
        if logged := b"".join(map(self._log_line, filterfalse(counted.__contains__, lines))):
            self._tail = (self._tail + logged)[-_TAIL_BYTES:]
            sys.stderr.write(_text(logged))

    def _count(self, line: bytes, times: int) -> bool:
        if counter := self._counter.fullmatch(line):
            increment(_text(counter[1] + b"." + counter[2]), int(counter[3]) * times)
        return bool(counter)

    def _log_line(self, line: bytes) -> bytes:
        if not line.startswith(self._status_prefix):
            return line + b"\n"
        before, self._status = self._status, line.removeprefix(self._status_prefix).strip()
        return b"" if self._status == before else b"status: %s\n" % self._status

    def last_words(self) -> str:
        lines = [f"  {line}" for line in _text(self._tail).splitlines()[-_TAIL_LINES:]]
        said = "\n".join(["its stderr ends:", *lines]) if lines else "it wrote nothing to stderr"
        return f"its last status: {_text(self._status):.200}\n{said}" if self._status else said


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
