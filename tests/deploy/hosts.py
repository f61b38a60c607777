"""Test hosts: network namespaces that reach each other and nothing else."""

import ctypes
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.programs import run
from tests.support.waiting import wait_until

CLONE_NEWNET = 0x40000000


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def require(*programs, root=True):
    if root and os.geteuid() != 0:
        lacking("root, for network namespaces")
    for program in programs:
        if not shutil.which(program):
            lacking(f"{program} on PATH: see .ci/services")


class Host:
    """It has only loopback until a `Network` adds it. Closing it kills every process in it."""

    def __init__(self, name, folder):
        require("ip")
        self.name, self.folder, self.address = name, folder, "127.0.0.1"
        self.namespace = f"aiomr-test-{os.urandom(4).hex()}-{name}"
        self._started = []
        run(["ip", "netns", "add", self.namespace])
        self.ip("link set lo up")

    def ip(self, words):
        run(["ip", "-n", self.namespace, *words.split()])

    def run(self, command, **options):
        return run(["ip", "netns", "exec", self.namespace, *command], **options)

    def start(self, command, env=None):
        """The process's `.log` is the file with its output."""
        log = self.folder / f"{self.name}-{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.namespace, *map(str, command)],
                cwd=self.folder,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.log = log
        self._started.append(process)
        return process

    @contextmanager
    def entered(self):
        """Sockets and processes that this thread makes in the block are on this host."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as there:
            _enter(there)
            try:
                yield
            finally:
                _enter(home)

    def pids(self):
        return set(map(int, run(["ip", "netns", "pids", self.namespace]).stdout.split())) - {os.getpid()}

    def close(self):
        def emptied():
            for pid in (pids := self.pids()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids

        wait_until(emptied)
        for process in self._started:
            process.kill()
            process.wait()
            print(f"--- {process.log.name}\n{process.log.read_text(errors='replace')[-3000:]}")
        run(["ip", "netns", "delete", self.namespace])


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Network:
    """A bridge in a namespace of its own. Each host's link is its `eth0`."""

    def __init__(self, folder):
        self.folder = folder
        self.switch = Host("switch", folder)
        self.switch.ip("link add name bridge0 up type bridge")
        self.hosts = []

    def add(self, name):
        self.hosts.append(host := Host(name, self.folder))
        host.port, host.address = f"port{len(self.hosts)}", f"10.77.0.{len(self.hosts)}"
        self.switch.ip(
            f"link add name {host.port} up master bridge0 type veth peer eth0 netns {host.namespace}"
        )
        host.ip(f"address add {host.address}/24 dev eth0")
        host.ip("link set eth0 up")
        return host

    def close(self):
        for host in [*self.hosts, self.switch]:
            host.close()


class Firewall:
    """Drops what arrives at a host and matches an nftables expression, until it is lifted."""

    def __init__(self, host, match):
        require("nft")
        self._host, self._table = host, f"inet fault{os.urandom(4).hex()}"
        chain = f"chain arriving {{ type filter hook input priority 0; iifname eth0 {match} counter drop; }}"
        host.run(["nft", "-f", "-"], input=f"table {self._table} {{\n{chain}\n}}\n")

    def dropped(self):
        words = self._host.run(["nft", f"list table {self._table}"]).stdout.split()
        return int(words[words.index("packets") + 1])

    def lift(self):
        self._host.run(["nft", f"delete table {self._table}"])


def until_up(process, condition, timeout_s=120):
    """Wait for a server, and fail at once if it ends."""

    def up():
        assert process.poll() is None, process.log.read_text()[-3000:]
        return condition()

    return wait_until(up, timeout_s, what=f"the server that writes {process.log}")
