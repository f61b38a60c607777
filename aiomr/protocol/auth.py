"""The token check and the error format that the coordinator's and the workers' servers share."""

import hmac
import logging
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from aiohttp.typedefs import Handler, Middleware

from aiomr.protocol import PROTOCOL_VERSION
from aiomr.protocol.errors import UsageError
from aiomr.protocol.routes import PROTOCOL_HEADER

PROBLEM_TYPE = "application/problem+json"
MAX_DETAIL_CHARS = 2000

log = logging.getLogger(__name__)


class Problem(msgspec.Struct):
    """An error, as RFC 9457 problem details."""

    title: str
    status: int
    detail: str


class Refusal(Exception):
    """Raised in a handler to answer with `problem(status, detail)`."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.detail, self.headers = status, detail, headers


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> web.Response:
    # A detail may quote a request, and aiohttp keeps undecodable bytes as lone surrogates.
    detail = detail[:MAX_DETAIL_CHARS].encode(errors="backslashreplace").decode()
    body = msgspec.json.encode(Problem(HTTPStatus(status).phrase, status, detail))
    return web.Response(status=status, body=body, content_type=PROBLEM_TYPE, headers=headers)


def bearer(request: web.Request) -> str:
    """The token that a request carries, or ""."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def guard(
    token: str,
    open_paths: Collection[str] = (),
    admits: Callable[[web.Request], bool] = lambda request: False,
) -> Middleware:
    """Middleware that demands the token and our protocol version, and turns errors into problem details.

    `open_paths` need no token, and neither does a request that `admits` accepts.
    """
    if not token or not all("!" <= char <= "~" for char in token):
        raise UsageError("a token must be one or more printable ASCII characters, with no spaces")
    server_logger.addFilter(_without_request_text)
    expected, version = token.encode(), str(PROTOCOL_VERSION)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        has_token = hmac.compare_digest(bearer(request).encode(errors="replace"), expected)
        if not (has_token or request.path in open_paths or admits(request)):
            detail = "the token is missing or wrong: send 'Authorization: Bearer TOKEN', or set AIOMR_TOKEN"
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        if (theirs := request.headers.get(PROTOCOL_HEADER, version)) != version:
            detail = f"this server speaks aiomr protocol {version}, not {theirs}"
            return problem(400, f"{detail}: install the same version of aiomr everywhere")
        return await _answer(request, handler)

    return check


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp logs a line that it cannot parse, such as a token read from a file that ends in CRLF."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg = f"{record.msg}: it is not HTTP ({type(error).__name__})"
        record.exc_info = None
    return True


async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return problem(refusal.status, refusal.detail, refusal.headers)
    except web.HTTPMethodNotAllowed as error:
        allowed = error.headers["Allow"]
        return problem(405, f"{request.path} takes {allowed}, not {request.method}", {"Allow": allowed})
    except web.HTTPError as error:
        return problem(error.status, f"{request.method} {request.path}: {error.text}")
    except Exception:
        if request.writer.output_size:
            raise  # the answer has begun, and only a broken connection can tell the client
        log.exception("%s %r failed", request.method, request.path)
        return problem(500, "aiomr failed on this request; the server's log has the traceback")
