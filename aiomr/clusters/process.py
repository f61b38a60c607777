"""The embedded host as its owner sees it: a subprocess that lives as long as a pipe stays open."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from aiomr.clusters.folders import Folder, Settings, is_temporary
from aiomr.protocol.errors import ClusterError

EXIT_S = 30.0
_LAST_WORDS_BYTES = 4000

_running: set["HostProcess"] = set()


class HostProcess:
    """Starts a host on a locked folder, without waiting: requests queue on its socket until it is up."""

    def __init__(
        self, folder: Folder, settings: Settings, address: str = "127.0.0.1", **for_this_run: object
    ) -> None:
        assert folder.lock_fd is not None
        self.folder = folder
        self.token = os.urandom(24).hex()
        self._pid = os.getpid()
        self._closed = False
        self._log_fd = os.open(
            os.path.join(folder.path, "host.log"), os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600
        )
        with _listening(address, folder) as listener:
            name, port = listener.getsockname()[:2]
            self.url = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
            self._process = subprocess.Popen(
                # -P: a random.py in the user's folder must not stand in for the standard library's
                [sys.executable, "-P", "-m", "aiomr.clusters.host"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self._log_fd,
                stderr=self._log_fd,
                pass_fds=[listener.fileno(), folder.lock_fd],
                env=_environment(),
                start_new_session=True,  # Ctrl-C is for the script
            )
            line = {
                "token": self.token,
                "state_dir": folder.path,
                "listen_fd": listener.fileno(),
                "temporary": is_temporary(folder),
                **settings,
                **for_this_run,
            }
        _running.add(self)
        folder.save_settings(settings)
        folder.announce(self.url, self.token)
        assert self._process.stdin
        self._pipe = self._process.stdin
        with suppress(BrokenPipeError):  # the first request says why
            self._pipe.write(json.dumps(line).encode() + b"\n")

    def check(self) -> None:
        """Raise if the host is gone."""
        if self._closed:
            raise ClusterError("this local cluster is closed: read a job's results before leaving its `with`")
        if not self.alive():
            status = self._process.returncode
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise ClusterError(f"the local cluster's process {how}{self._last_words()}")

    def alive(self) -> bool:
        return self._pid != os.getpid() or self._process.poll() is None

    def close(self) -> None:
        if self._closed or self._pid != os.getpid():
            return
        self._closed = True
        self.folder.withdraw()
        self.release()
        # Popen.wait with a time-out polls in steps that grow to 50 ms, which every script would pay.
        deadline_s = time.monotonic() + EXIT_S
        while self._process.poll() is None:
            if time.monotonic() > deadline_s:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            time.sleep(0.001)
        os.close(self._log_fd)

    def discard(self) -> None:
        """End a host that was never used, without waiting for it to start."""
        if self._closed or self._pid != os.getpid():
            return
        if self.alive():
            os.killpg(self._process.pid, signal.SIGKILL)
        self.close()
        if is_temporary(self.folder):
            import shutil

            shutil.rmtree(self.folder.path, ignore_errors=True)

    def release(self) -> None:
        _running.discard(self)
        self._pipe.close()
        self.folder.let_go()

    def _last_words(self) -> str:
        from aiomr.client.terminal import printable

        start = max(0, os.fstat(self._log_fd).st_size - _LAST_WORDS_BYTES)
        text = os.pread(self._log_fd, _LAST_WORDS_BYTES, start).decode(errors="replace").strip()
        return f":\n{printable(text)}" if text else ""


def _listening(address: str, folder: Folder) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, 0), family=family, backlog=1024)
    except OSError as error:
        folder.let_go()
        raise ClusterError(f"the coordinator cannot listen on {address}: {error.strerror}") from None


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    for name in ("AIOMR_URL", "AIOMR_TOKEN"):  # another cluster's
        environment.pop(name, None)
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if not root.endswith("-packages"):  # a checkout, which the script may have found by its own sys.path
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), root]))
    return environment


def _release_in_child() -> None:
    """A forked child that held the pipe would keep its parent's cluster alive."""
    for host in list(_running):
        host.release()


os.register_at_fork(after_in_child=_release_in_child)
