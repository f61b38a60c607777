"""Starts a worker's fork server. It imports little, as it runs before anything slow is loaded."""

import contextlib
import os
import socket
import subprocess
import sys

from aiomr.runner.forkserver import REQUEST, kill_group, tie

# A runner has one slot, and the fork server must have no thread when it forks. The user's settings win:
# OpenBLAS, the only one of these that starts threads on import, ends them before a fork.
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
PARTING_S = 0.1


def runner_environment() -> dict[str, str]:
    environment = dict.fromkeys(_ONE_THREAD, os.environ.get("OMP_NUM_THREADS", "1")) | dict(os.environ)
    # By default glibc hands each array's memory back at once, and faulting it in again costs up to a tenth.
    environment.setdefault("MALLOC_MMAP_THRESHOLD_", str(16 << 20))
    environment.setdefault("MALLOC_TRIM_THRESHOLD_", str(32 << 20))
    environment.pop("AIOMR_TOKEN", None)
    environment.pop("AIOMR_URL", None)
    jemalloc = filter(None, [environment.get("JE_ARROW_MALLOC_CONF"), "background_thread:false"])
    return environment | {
        "AIOMR_RUNNER": "1",
        "PYTHONHASHSEED": "0",
        "JE_ARROW_MALLOC_CONF": ",".join(jemalloc),
    }


class TiedProcess:
    """`python -m module FD`, in a session of its own, which does not outlive this process.

    It ends by itself when its socket, FD, has no more to read.
    """

    def __init__(self, module: str, environment: dict[str, str] | None = None) -> None:
        self.socket, theirs = socket.socketpair()
        lifeline, self._held = os.pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[lifeline, theirs.fileno()],
                start_new_session=True,
            )
        tie(lifeline, self.process.pid)
        os.close(lifeline)

    def release(self) -> None:
        """Ask it to end."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_group(self.process.pid)

    def close(self) -> int:
        """Kill it if it still runs, and return its exit code."""
        self.kill()
        if self.socket.fileno() >= 0:
            self.socket.close()
            os.close(self._held)
        return self.process.wait()


class WorkerProcess(TiedProcess):
    """A worker that starts loading at once, and is told its settings later."""

    def __init__(self) -> None:
        super().__init__("aiomr.worker")

    def configure(self, settings_json: str) -> None:
        with contextlib.suppress(ConnectionError):  # its death is seen by whoever reads the socket
            self.socket.sendall(settings_json.encode() + b"\n")


class ForkServer(TiedProcess):
    """Requests may be sent at once: they wait in the socket until it has loaded."""

    def __init__(self) -> None:
        super().__init__("aiomr.runner.forkserver", runner_environment())

    def request(self, number: int, fds: list[int]) -> None:
        with contextlib.suppress(ConnectionError):
            if fds:
                socket.send_fds(self.socket, [REQUEST.pack(number)], fds)
            else:
                self.socket.sendall(REQUEST.pack(number))

    def is_stopped(self) -> bool:
        if sys.platform != "linux":
            return False
        try:
            return os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def close(self) -> int:
        """Gives it a moment to end its runners, so that they are gone, not just dying, on return."""
        self.release()
        with contextlib.suppress(OSError):
            self.socket.settimeout(PARTING_S)
            while self.socket.recv(4096):
                pass
        return super().close()
