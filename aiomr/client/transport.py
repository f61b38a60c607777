"""Requests to one coordinator, over kept-alive connections that threads share.

This is the standard library's client because it is imported in a fraction of aiohttp's time and needs no
event loop. It follows no redirect and uses no proxy, so the token goes to one address only.
"""

import os
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

import msgspec

from aiomr.client.base import NotFound
from aiomr.client.terminal import one_line, tell
from aiomr.protocol import PROTOCOL_VERSION
from aiomr.protocol.errors import ClusterError
from aiomr.protocol.routes import PROTOCOL_HEADER

CONNECT_S = 5.0
ANSWER_S = 60.0
PATIENCE_S = 600.0  # for a coordinator that has answered before to come back
MAX_IDLE_CONNECTIONS = 8
_SEND_BYTES = 1 << 20  # a socket's time-out covers a whole `sendall`, so large bodies go in pieces
_PROBLEM_BYTES = 1 << 16

BROKEN = (OSError, HTTPException)


class Outage:
    """Paces the repeats of one request, and gives up on it."""

    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        self._since_s: float | None = None
        self._pause_s = 0.0  # the first repeat is at once: most often an idle connection had been closed
        self._told = False

    def endure(self, error: Exception) -> None:
        url = self._transport.url
        self._transport.check()
        reason = one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__)
        if isinstance(error, ssl.SSLCertVerificationError):
            raise ClusterError(
                f"the certificate of {url} is not trusted ({error.verify_message}): "
                "set AIOMR_TLS_CA to the file of the authority that signed it"
            ) from None
        if not self._transport.reached:
            raise ClusterError(
                f"cannot reach a coordinator at {url}: {reason}. Is `aiomr coordinator` running there?"
            ) from None
        self._since_s = self._since_s or time.monotonic()
        lasted_s = time.monotonic() - self._since_s
        if lasted_s >= self._transport.patience_s:
            raise ClusterError(
                f"lost the coordinator at {url}: {reason}. Its jobs go on when it is started again"
            ) from None
        if lasted_s > 2 and not self._told:
            self._told = True
            tell(f"lost the coordinator at {url} ({reason}); waiting for it to come back")
        time.sleep(self._pause_s)
        self._pause_s = min(1.0, self._pause_s * 2 + 0.02)


class Transport:
    """`check` raises if the coordinator is known to be gone for good."""

    def __init__(self, url: str, token: str, check: Callable[[], None] = lambda: None) -> None:
        self.url = url
        self.check = check
        self.reached = False
        self.patience_s = PATIENCE_S
        self.answer_s = ANSWER_S
        self._address = urlsplit(url)
        self._headers = {"Authorization": f"Bearer {token}", PROTOCOL_HEADER: str(PROTOCOL_VERSION)}
        self._idle: list[HTTPConnection] = []
        self._pid = os.getpid()

    def request(self, method: str, path: str, body: bytes = b"", wait_s: float = 0.0) -> bytes:
        return self.exchange(method, path, body, wait_s)[0]

    def exchange(
        self, method: str, path: str, body: bytes = b"", wait_s: float = 0.0
    ) -> tuple[bytes, HTTPResponse]:
        """Repeats the request through an outage: each of aiomr's is safe to repeat."""
        outage = Outage(self)
        while True:
            try:
                timeout_s = wait_s + (self.answer_s if self.reached else CONNECT_S)
                with self.open(method, path, body, timeout_s) as response:
                    return response.read(), response
            except BROKEN as error:
                outage.endure(error)

    @contextmanager
    def open(self, method: str, path: str, body: bytes, timeout_s: float | None) -> Iterator[HTTPResponse]:
        """One try. Its connection is used again if the answer was read to the end."""
        connection = self._take()
        try:
            response = self._send(connection, method, path, body, timeout_s)
            if response.status >= 300:
                raise self._refusal(response)
            self.reached = True
            yield response
        except BaseException:
            connection.close()
            raise
        if response.isclosed() and connection.sock and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _take(self) -> HTTPConnection:
        if self._pid != os.getpid():  # a forked child must not read its parent's answers
            self._pid = os.getpid()
            self.close()
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _connect(self) -> HTTPConnection:
        self.check()
        if self._address.scheme == "https":
            connection: HTTPConnection = HTTPSConnection(
                self._address.netloc, timeout=CONNECT_S, context=_tls_context()
            )
        else:
            connection = HTTPConnection(self._address.netloc, timeout=CONNECT_S)
        connection.connect()  # sets TCP_NODELAY
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection

    def _send(
        self, connection: HTTPConnection, method: str, path: str, body: bytes, timeout_s: float | None
    ) -> HTTPResponse:
        connection.sock.settimeout(timeout_s)
        view = memoryview(body)
        pieces = [view[start : start + _SEND_BYTES] for start in range(0, len(body), _SEND_BYTES)]
        headers = {**self._headers, "Content-Length": str(len(body))} if body else self._headers
        # A server that refuses a large body may hang up on it, and its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, self._address.path + path, pieces or None, headers)
        return connection.getresponse()

    def _refusal(self, response: HTTPResponse) -> Exception:
        try:
            detail = one_line(msgspec.json.decode(response.read(_PROBLEM_BYTES), type=_Problem).detail)
        except msgspec.DecodeError:
            detail = ""
        status = one_line(f"{response.status} {response.reason}")
        if response.status in (502, 503, 504):
            return ConnectionError(detail or status)
        if response.status == 401:
            return ClusterError(
                f"the coordinator at {self.url} refuses the token: "
                "set AIOMR_TOKEN to what `aiomr token` prints on its machine"
            )
        if not detail:
            return ClusterError(f"{self.url} answered {status}: is that an aiomr coordinator?")
        if response.status == 404:
            return NotFound(detail)
        return ClusterError(f"the coordinator at {self.url} refuses: {detail}")


class _Problem(msgspec.Struct):
    detail: str


def _tls_context() -> ssl.SSLContext:
    from aiomr.protocol.tls import client_context

    return client_context(os.environ.get("AIOMR_TLS_CA") or None)
