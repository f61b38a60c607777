"""Signing in to the dashboard without keeping the token in a browser, a URL or a log.

The token, or a one-time ticket, buys a session, which can watch and cancel jobs but cannot run code.
Sessions travel in the Authorization header: a cookie would also go to every other port of the host.
"""

import hashlib
import secrets
import time

from aiohttp import web

from aiomr.protocol.auth import bearer

TICKET_S = 600.0
SESSION_S = 12 * 3600.0
MAX_PASSES = 10_000  # of each kind; the oldest make way


class Passes:
    """Random secrets that expire. Only their hashes are held, so a look-up's timing says nothing."""

    def __init__(self, life_s: float) -> None:
        self.life_s = life_s
        self._expiry_s: dict[bytes, float] = {}

    def issue(self) -> str:
        if len(self._expiry_s) >= MAX_PASSES:
            del self._expiry_s[next(iter(self._expiry_s))]
        secret = secrets.token_urlsafe(24)
        self._expiry_s[_hashed(secret)] = time.time() + self.life_s
        return secret

    def honours(self, secret: str) -> bool:
        return self._expiry_s.get(_hashed(secret), 0.0) > time.time()

    def spend(self, secret: str) -> bool:
        return self._expiry_s.pop(_hashed(secret), 0.0) > time.time()


class SignIn:
    def __init__(self) -> None:
        self.tickets, self.sessions = Passes(TICKET_S), Passes(SESSION_S)
        self.for_tickets: set[object] = set()  # the handlers that each kind of pass opens
        self.for_sessions: set[object] = set()

    def admits(self, request: web.Request) -> bool:
        handler, secret = request.match_info.handler, bearer(request)
        if handler in self.for_tickets:
            return self.tickets.spend(secret)
        return handler in self.for_sessions and self.sessions.honours(secret)


def _hashed(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
