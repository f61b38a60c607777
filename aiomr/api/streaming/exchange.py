"""Feeding a process while reading both of its outputs, so that no full pipe can stop either side."""

import fcntl
import os
import selectors
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any

from aiomr.formats.options import MAX_RECORD_BYTES
from aiomr.protocol.errors import UsageError

PIPE_BYTES = 1 << 20
_RUN_BYTES = 256 << 10
# Programs read and write 4 KiB at a time. Waking for each would cost more than a short wait for many.
_TRICKLE_BYTES = 16 << 10
_NAP_S = 0.001


def exchange(
    process: Any, pieces: Iterator[memoryview], on_stderr: Callable[[bytes], None]
) -> Generator[bytes, None, None]:
    """Its stdout, in runs of whole lines, until it has closed all three pipes or has had all its input."""
    feeder, output = _Feeder(process.stdin.fileno(), pieces), _Runs()
    with selectors.DefaultSelector() as selector:
        for pipe in (process.stdin, process.stdout, process.stderr):
            _widen(pipe.fileno())
            selector.register(pipe, selectors.EVENT_WRITE if pipe is process.stdin else selectors.EVENT_READ)
        while selector.get_map():
            moved_bytes = 0
            for ready, _ in selector.select():
                pipe = ready.fileobj
                if pipe is process.stdin:
                    count = feeder.feed()
                else:
                    count = len(data := os.read(ready.fd, PIPE_BYTES))
                    if pipe is process.stderr:
                        on_stderr(data)
                    elif run := output.add(data):
                        yield run
                moved_bytes += count or _TRICKLE_BYTES
                if not count:
                    selector.unregister(pipe)
                    pipe.close()
            if moved_bytes < _TRICKLE_BYTES:
                time.sleep(_NAP_S)


def _widen(descriptor: int) -> None:
    os.set_blocking(descriptor, False)
    if sys.platform == "linux":
        with suppress(PermissionError):  # past the user's allowance, the usual size does
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class _Feeder:
    def __init__(self, descriptor: int, pieces: Iterator[memoryview]) -> None:
        self._descriptor, self._pieces = descriptor, filter(len, pieces)
        self._left = memoryview(b"")

    def feed(self) -> int:
        """How many bytes the pipe took: 0 when there are no more, or the program wants no more."""
        self._left = self._left or next(self._pieces, self._left)
        try:
            count = os.write(self._descriptor, self._left) if self._left else 0
        except BrokenPipeError:  # as `head` does; its exit status tells whether that is a failure
            return 0
        self._left = self._left[count:]
        return count


class _Runs:
    def __init__(self) -> None:
        self._held: list[bytes] = []
        self._held_bytes = 0

    def add(self, data: bytes) -> bytes:
        """Whole lines, once there are enough. No `data` is the end, and gives all that is left."""
        end = data.rfind(b"\n") + 1
        if not data or (end and self._held_bytes + end >= _RUN_BYTES):
            run = b"".join([*self._held, memoryview(data)[:end]])
            self._held, self._held_bytes = [data[end:]], len(data) - end
            return run
        self._held.append(data)
        self._held_bytes += len(data)
        if self._held_bytes > MAX_RECORD_BYTES:
            raise UsageError(
                f"a program wrote a line longer than the limit of {MAX_RECORD_BYTES >> 20:,} MiB"
            )
        return b""
