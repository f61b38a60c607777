"""The process that loads the engine once, forks a runner for each request, and says how each one ended.

It runs no user code and never has a second thread. Its worker imports this module, which therefore
imports little until `main` runs.
"""

import contextlib
import fcntl
import gc
import importlib
import os
import select
import signal
import socket
import struct
import sys
import time
from typing import NoReturn

# To start the runner with this number, send its socket, log pipe and position file along. To kill it, none.
REQUEST = struct.Struct("<q")
# The runner's number, its exit code (minus the signal, if one ended it), and whether it had been stopped.
ENDED = struct.Struct("<qi?")

PRELOADED = ("aiomr.runner.serve", "aiomr.runner.attempt")
MAX_STOPPED_S = 2.0


def tie(lifeline: int, pid: int) -> None:
    """Have the kernel kill the process group `pid` when the pipe that `lifeline` reads loses its last writer.

    Unlike PDEATHSIG this takes the whole group, and unlike a watching thread it needs no GIL. Linux only:
    elsewhere a process ends when it finds its socket closed, or its fork server kills it.
    """
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -pid)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(pid, signal.SIGKILL)


class _Child:
    def __init__(self, number: int, lifeline: int) -> None:
        self.number = number
        self.lifeline = lifeline
        self.stopped_at: float | None = None


class _Server:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._children: dict[int, _Child] = {}
        self._signalled, self._signal = os.pipe()
        os.set_blocking(self._signal, False)
        signal.set_wakeup_fd(self._signal, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.register(self._signalled, select.POLLIN)
        timeout_ms = None
        while True:
            for fd, _ in poller.poll(timeout_ms):
                if fd == self._signalled:
                    os.read(fd, 4096)
                    self._reap()
                else:
                    self._obey()
            timeout_ms = 200 if self._kill_stopped() else None

    def kill_all(self) -> None:
        for pid in self._children:
            kill_group(pid)
        for pid in self._children:
            os.waitpid(pid, 0)

    def _obey(self) -> None:
        request, fds, _, _ = socket.recv_fds(self._control, REQUEST.size, 3)
        if not request:
            raise ConnectionResetError
        (number,) = REQUEST.unpack(request)
        if fds:
            self._fork(number, fds)
        else:
            for pid, child in self._children.items():
                if child.number == number:
                    kill_group(pid)

    def _fork(self, number: int, fds: list[int]) -> None:
        lifeline, held = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(held)
            self._become_runner(lifeline, fds)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # here too, so that the group exists before anything is asked to kill it
        tie(lifeline, pid)
        self._children[pid] = _Child(number, held)
        for fd in (lifeline, *fds):
            os.close(fd)

    def _become_runner(self, lifeline: int, fds: list[int]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            tie(lifeline, os.getpid())
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._control.close()
            for fd in (self._signalled, self._signal, *(child.lifeline for child in self._children.values())):
                os.close(fd)
            gc.enable()
            from aiomr.runner.serve import serve

            serve(*fds)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self._children:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if pid == 0:
                return
            if (child := self._children.get(pid)) is None:
                continue
            if os.WIFSTOPPED(status):
                child.stopped_at = time.monotonic()
            elif os.WIFCONTINUED(status):
                child.stopped_at = None
            else:
                kill_group(pid)  # whatever the user's code had started
                os.close(self._children.pop(pid).lifeline)
                code = os.waitstatus_to_exitcode(status)
                self._control.sendall(ENDED.pack(child.number, code, child.stopped_at is not None))

    def _kill_stopped(self) -> bool:
        """Kill the runners that have been stopped for too long, and say whether any is stopped at all."""
        stopped = {pid: c.stopped_at for pid, c in self._children.items() if c.stopped_at is not None}
        for pid, since in stopped.items():
            if time.monotonic() - since > MAX_STOPPED_S:
                kill_group(pid)
        return bool(stopped)


def preload() -> None:
    gc.disable()  # loading makes no garbage, and collecting would only slow it
    for name in PRELOADED:
        importlib.import_module(name)
    import pyarrow

    pyarrow.set_cpu_count(1)
    pyarrow.set_io_thread_count(2)  # Arrow can deadlock with fewer; they start only when used
    gc.freeze()  # a runner's collections then leave these pages shared


def main() -> NoReturn:
    control = socket.socket(fileno=int(sys.argv.pop()))
    os.chdir("/")  # the folder that the worker was started in may be removed
    preload()
    server = _Server(control)
    try:
        with contextlib.suppress(ConnectionError):
            server.run()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    server.kill_all()
    control.close()
    os._exit(0)


if __name__ == "__main__":
    main()
