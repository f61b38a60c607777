"""A runner's life: take work from the worker, do it, and say how it went."""

import contextlib
import faulthandler
import logging
import mmap
import os
import socket
import sys
import threading
import time
from typing import NoReturn

import msgspec
import pyarrow

from aiomr.protocol.attempts import Failed, Fault, Outcome
from aiomr.protocol.pipe import LENGTH, POSITION_BYTES, Forget, FromRunner, Progress, ToRunner, pack
from aiomr.protocol.sync import Permits, WantPermits
from aiomr.protocol.work import Work
from aiomr.runner import attempt

PROGRESS_EVERY_S = 0.25
TIGHT_BUDGET_BYTES = 1 << 30

_decode = msgspec.msgpack.Decoder(ToRunner).decode


class _Link:
    def __init__(self, socket_fd: int, position_fd: int) -> None:
        os.set_inheritable(socket_fd, False)
        self._socket = socket.socket(fileno=socket_fd)
        self._reader = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._asking = threading.Lock()
        self._attempt: str | None = None
        self._busy = threading.Event()
        self.position = memoryview(mmap.mmap(position_fd, POSITION_BYTES)).cast("q")
        os.close(position_fd)

    def permits(self, want: WantPermits) -> Permits:
        with self._asking:
            if self._attempt is None:
                raise RuntimeError("the attempt has ended")
            self._send(pack(want))
            permits = self.receive()
        assert isinstance(permits, Permits)
        return permits

    def receive(self) -> ToRunner:
        try:
            (length,) = LENGTH.unpack(self._reader.read(LENGTH.size))
            body = self._reader.read(length)
        except Exception:
            os._exit(0)  # the worker is gone
        message: ToRunner = _decode(body)
        return message

    def do(self, work: Work) -> None:
        self._attempt = work.assignment.id
        self._busy.set()
        if work.budget_bytes < TIGHT_BUDGET_BYTES:
            # Arrow's own allocator is faster, but keeps what it has freed where NumPy cannot use it.
            pyarrow.set_memory_pool(pyarrow.system_memory_pool())
        pid = os.getpid()
        outcome = attempt.execute(work, self)
        _flush_log()
        if os.getpid() != pid:
            os._exit(0)  # a copy that the user's code forked and let return must not speak for the runner
        self._busy.clear()
        with self._asking:
            self._attempt = None
        self._send(_pack_outcome(outcome))

    def send_progress(self) -> NoReturn:
        while True:
            self._busy.wait()
            time.sleep(PROGRESS_EVERY_S)
            current = self._attempt
            # Counters that cannot be sent now are reported when the attempt ends.
            with contextlib.suppress(Exception):
                if current is not None and (progress := attempt.progress()) is not None:
                    message: FromRunner = Progress(current, *progress)
                    self._send(pack(message))

    def _send(self, data: bytes) -> None:
        with self._sending:
            self._socket.sendall(data)


def _pack_outcome(outcome: Outcome) -> bytes:
    try:
        return pack(outcome)
    except (OverflowError, TypeError, ValueError) as error:
        detail = ascii(outcome.fault if isinstance(outcome, Failed) else error)[:4000]
        return pack(Failed(Fault("the attempt's report cannot be sent", detail), final=True))


def _capture_log(log_fd: int) -> None:
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    os.close(log_fd)
    # By lines, so that what was printed before a crash is not lost in a buffer.
    sys.stdout, sys.stderr = (
        open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for fd in (1, 2)
    )
    faulthandler.enable(all_threads=False)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")


def _flush_log() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the user's code may have closed or replaced it
            stream.flush()


def serve(socket_fd: int, log_fd: int, position_fd: int) -> NoReturn:
    _capture_log(log_fd)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # unlike `random`, it would keep the fork server's state
    link = _Link(socket_fd, position_fd)
    threading.Thread(target=link.send_progress, name="aiomr-progress", daemon=True).start()
    while True:
        message = link.receive()
        if isinstance(message, Work):
            link.do(message)
        elif isinstance(message, Forget):
            attempt.forget(message.job)
        del message
