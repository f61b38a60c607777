"""A worker's runners: starting them, talking to them, and explaining their deaths."""

import asyncio
import contextlib
import itertools
import mmap
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from aiomr.protocol.attempts import Crashed, Outcome
from aiomr.protocol.pipe import LENGTH, POSITION_BYTES, Forget, FromRunner, Progress, ToRunner, pack
from aiomr.protocol.sync import WantPermits
from aiomr.protocol.work import NO_POSITION, Work
from aiomr.runner.forkserver import ENDED
from aiomr.worker.forks import ForkServer

_READ_BYTES = 1 << 16
_MAX_PIPE_BYTES = 1 << 20
_decode = msgspec.msgpack.Decoder(FromRunner).decode


class Listener(Protocol):
    """Hears of one attempt. `ended` is called once, last."""

    def logged(self, data: bytes) -> None: ...
    def progressed(self, progress: Progress) -> None: ...
    def wanted(self, want: WantPermits) -> None: ...
    def ended(self, outcome: Outcome) -> None: ...


class Runner:
    """Usable at once: what is sent waits in the socket until the process exists."""

    def __init__(self, request: Callable[[list[int]], None], free: Callable[["Runner"], None]) -> None:
        self._request, self._free = request, free
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as theirs:
            position_fd = _shared_file()
            theirs.callback(os.close, position_fd)
            os.ftruncate(position_fd, POSITION_BYTES)
            self._position = memoryview(mmap.mmap(position_fd, POSITION_BYTES)).cast("q")
            self._socket, far_end = socket.socketpair()
            theirs.enter_context(far_end)
            self._log, log_fd = os.pipe()
            theirs.callback(os.close, log_fd)
            request([far_end.fileno(), log_fd, position_fd])
        self._socket.setblocking(False)
        os.set_blocking(self._log, False)
        self._loop.add_reader(self._socket.fileno(), self._receive)
        self._loop.add_reader(self._log, self._read_log)
        self._received, self._unsent = bytearray(), bytearray()
        self._listener: Listener | None = None
        self._verdict: Outcome | None = None  # why we killed it
        self._timeout_s: float | None = None
        self._seen, self._seen_at = (NO_POSITION, 0), 0.0
        self.jobs: set[str] = set()  # whose code it has loaded
        self.ended_jobs: list[str] = []

    def start(self, work: Work, listener: Listener) -> None:
        self._listener = listener
        self._timeout_s = work.assignment.options.record_timeout_s
        self._position[0], self._position[1] = self._seen = (NO_POSITION, 0)
        self.jobs.add(work.assignment.job)
        self.send(work)

    def kill(self, verdict: Outcome) -> None:
        if self._verdict is None:
            self._verdict = verdict
            self._request([])

    def enforce_timeout(self, now_s: float) -> None:
        if self._timeout_s is None or self._listener is None:
            return
        position = (self._position[0], self._position[1])
        if position != self._seen:
            self._seen, self._seen_at = position, now_s
        elif position[0] != NO_POSITION and now_s - self._seen_at > self._timeout_s:
            self.kill(Crashed(f"no answer within record_timeout_s={self._timeout_s:g}", position[0]))

    def forget_ended_jobs(self) -> None:
        while self.ended_jobs and self._listener is None:
            self.send(Forget(self.ended_jobs.pop()))

    def died(self, crash: Crashed) -> None:
        self._verdict = self._verdict or msgspec.structs.replace(crash, position=self._record())
        while self._receive():  # it may have finished its attempt first
            pass
        self._end(self._verdict)
        self.close()

    def close(self) -> None:
        self._loop.remove_reader(self._log)
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        os.close(self._log)
        self._socket.close()

    def send(self, message: ToRunner) -> None:
        waiting = bool(self._unsent)
        self._unsent += pack(message)
        if not waiting and not self._flush():
            self._loop.add_writer(self._socket.fileno(), self._writable)

    def _writable(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket.fileno())

    def _flush(self) -> bool:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # the fork server will say how it died
        return not self._unsent

    def _record(self) -> int | None:
        position = self._position[0]
        return None if position == NO_POSITION else position

    def _receive(self) -> bool:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(self._socket.fileno())
            return False
        received = self._received
        received += data
        while len(received) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(received)[0]
            if len(received) < end:
                break
            body = received[LENGTH.size : end]
            del received[:end]
            try:
                message = _decode(body)
            except (msgspec.DecodeError, UnicodeError) as error:
                self.kill(Crashed(f"the runner sent a message that cannot be read ({error})"))
            else:
                self._handle(message)
        return True

    def _handle(self, message: FromRunner) -> None:
        if self._listener is None:
            return
        if isinstance(message, Progress):
            self._listener.progressed(message)
        elif isinstance(message, WantPermits):
            self._listener.wanted(message)
        else:
            self._end(message)

    def _end(self, outcome: Outcome) -> None:
        if (listener := self._listener) is None:
            return
        self._read_log()
        self._listener = None
        if self._verdict is None:
            self.forget_ended_jobs()
            self._free(self)
        listener.ended(outcome)

    def _read_log(self) -> None:
        for _ in range(_MAX_PIPE_BYTES // _READ_BYTES):
            try:
                data = os.read(self._log, _READ_BYTES)
            except BlockingIOError:
                return
            if not data:
                self._loop.remove_reader(self._log)
                return
            if self._listener is not None:
                self._listener.logged(data)


class Runners:
    """Keeps idle runners, and makes another when none is left. Its caller counts the slots."""

    def __init__(self, forks: ForkServer, slots: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count()
        self._all: dict[int, Runner] = {}
        self._idle: list[Runner] = []  # the last is the warmest
        self._forks: ForkServer | None = None
        self._adopt(forks)
        self._idle += [self._fork() for _ in range(slots)][::-1]

    def take(self) -> Runner:
        return self._idle.pop() if self._idle else self._fork()

    def watch(self) -> None:
        """To be called several times a second while attempts run."""
        if self._forks is not None and self._forks.is_stopped():
            self._forks.kill()
        now_s = time.monotonic()
        for runner in self._all.values():
            runner.enforce_timeout(now_s)

    def forget(self, job: str) -> None:
        for runner in self._all.values():
            if job in runner.jobs:
                runner.jobs.remove(job)
                runner.ended_jobs.append(job)
                runner.forget_ended_jobs()

    def close(self) -> None:
        self._end_forks()
        while self._all:
            self._all.popitem()[1].close()

    def _adopt(self, forks: ForkServer) -> ForkServer:
        self._forks = forks
        self._loop.add_reader(forks.socket.fileno(), self._hear, forks)
        return forks

    def _fork(self) -> Runner:
        forks = self._forks or self._adopt(ForkServer())
        number = next(self._numbers)
        runner = self._all[number] = Runner(lambda fds: forks.request(number, fds), self._idle.append)
        return runner

    def _hear(self, forks: ForkServer) -> None:
        try:
            data = forks.socket.recv(ENDED.size, socket.MSG_WAITALL)
        except ConnectionError:
            data = b""
        if data:
            number, code, stopped = ENDED.unpack(data)
            cause = "SIGSTOP (stopped from outside)" if stopped else _describe(code)
            self._bury([number], Crashed(cause, killed=-code in (signal.SIGKILL, signal.SIGTERM)))
        else:
            code = self._end_forks()
            cause = f"the worker's fork server ended with {_describe(code)}; the worker's stderr may say why"
            self._bury(list(self._all), Crashed(cause, killed=code < 0))

    def _bury(self, numbers: list[int], crash: Crashed) -> None:
        # All leave the pool first, as hearing of one's death starts the next attempt.
        dead = [self._all.pop(number) for number in numbers]
        self._idle[:] = [runner for runner in self._idle if runner not in dead]
        for runner in dead:
            runner.died(crash)

    def _end_forks(self) -> int:
        forks, self._forks = self._forks, None
        if forks is None:
            return 0
        self._loop.remove_reader(forks.socket.fileno())
        return forks.close()


def _describe(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit status {exit_code}"
    try:
        name = signal.Signals(-exit_code).name
    except ValueError:
        return f"signal {-exit_code}"
    if name == "SIGKILL":
        return "SIGKILL (killed from outside, perhaps for lack of memory)"
    return f"{name} ({(signal.strsignal(-exit_code) or '').lower()})"


def _shared_file() -> int:
    if sys.platform == "linux":
        return os.memfd_create("aiomr-position")  # needs no disk space
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
