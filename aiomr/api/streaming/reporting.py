"""A program's stderr: counters, its status, and what goes to the attempt's log."""

import re
import sys
from collections import Counter

from aiomr.plan.context import increment

_COUNTER = re.compile(r"counter:\s*([^,]*),([^,]+),([-+]?[0-9]{1,19})\s*")
_MAX_LINE_BYTES = 1 << 20
_TAIL_BYTES = 3000
_TAIL_LINES = 20


class Reporter:
    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._unfinished = b""
        self._tail = b""
        self._status = ""

    def take(self, data: bytes) -> None:
        """More of stderr or, at its end, nothing."""
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        if self._unfinished and (not data or len(self._unfinished) > _MAX_LINE_BYTES):
            lines.append(self._unfinished)
            self._unfinished = b""
        # Programs often count once for each record, so equal lines are read once.
        obeyed = {line for line, times in Counter(lines).items() if self._obey(line, times)}
        if logged := b"".join(line + b"\n" for line in lines if line not in obeyed):
            self._tail = (self._tail + logged)[-_TAIL_BYTES:]
            sys.stderr.write(_text(logged))

    def _obey(self, line: bytes, times: int) -> bool:
        if not line.startswith(self._prefix):
            return False
        report = _text(line.removeprefix(self._prefix))
        if counter := _COUNTER.fullmatch(report):
            increment(f"{counter[1]}.{counter[2]}", int(counter[3]) * times)
        elif not report.startswith("status:"):
            return False
        elif (status := report.removeprefix("status:").strip()) != self._status:
            self._status = status
            sys.stderr.write(f"status: {status}\n")
        return True

    def last_words(self) -> str:
        lines = [f"  {line}" for line in _text(self._tail).splitlines()[-_TAIL_LINES:]]
        said = "\n".join(["its stderr ends:", *lines]) if lines else "it wrote nothing to stderr"
        return f"its last status: {self._status:.200}\n{said}" if self._status else said


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
