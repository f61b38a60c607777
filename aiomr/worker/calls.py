"""A worker's HTTP requests: to its coordinator, and to the peers that the coordinator names."""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import aiohttp
import msgspec

from aiomr.protocol import PROTOCOL_VERSION, tls
from aiomr.protocol.auth import Problem
from aiomr.protocol.routes import PROTOCOL_HEADER

T = TypeVar("T")

MAX_BACKOFF_S = 0.5
_CHUNK_BYTES = 1 << 20


class Unreachable(Exception):
    """No answer came, or not all of it. Asking again may help."""


class Refused(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Caller:
    def __init__(self, token: str, tls_ca: str | None, silence_s: float, per_host: int = 0) -> None:
        self.silence_s = silence_s
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=16 * per_host,
                limit_per_host=per_host,
                ssl=tls.client_context(tls_ca) if tls_ca else True,
            ),
            headers={"Authorization": f"Bearer {token}", PROTOCOL_HEADER: str(PROTOCOL_VERSION)},
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=_CHUNK_BYTES,
        )

    async def aclose(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def open(
        self, url: str, message: object = None, silence_s: float | None = None
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a GET, or of a POST of `message`. Only silence times out, however long it all takes."""
        silence_s = silence_s or self.silence_s
        try:
            async with self._session.request(
                "GET" if message is None else "POST",
                url,
                data=None if message is None else _payload(message),
                timeout=aiohttp.ClientTimeout(sock_connect=silence_s, sock_read=silence_s),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    detail = _detail(response.status, await response.content.read(1 << 16))
                    if response.status >= 500 or response.status in (408, 429):
                        raise Unreachable(detail)
                    raise Refused(response.status, detail)
                yield response.content
        except aiohttp.ClientConnectorCertificateError as error:
            raise Refused(0, f"its TLS certificate is not trusted ({error.certificate_error})") from None
        except TimeoutError:
            raise Unreachable(f"it sent nothing for {silence_s:g} s") from None
        except (aiohttp.ClientError, asyncio.IncompleteReadError) as error:
            raise Unreachable(str(error) or type(error).__name__) from None

    async def call(
        self, url: str, answer: type[T], message: object = None, silence_s: float | None = None
    ) -> T:
        async with self.open(url, message, silence_s) as body:
            data = await body.read()
        try:
            return msgspec.msgpack.decode(data, type=answer)
        except msgspec.DecodeError as error:
            raise Refused(0, f"its answer is not one of aiomr's ({error})") from None


async def persistently(request: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request until it is answered."""
    backoff_s = 0.02
    while True:
        with contextlib.suppress(Unreachable):
            return await request()
        await asyncio.sleep(backoff_s)
        backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)


async def save(body: aiohttp.StreamReader, path: str) -> int:
    """Write the rest of a body to a new file, and return its size."""
    size = 0
    # Writes go to the page cache, and a thread for each chunk would cost more than they do.
    with open(path, "wb") as file:  # noqa: ASYNC230
        async for chunk, _ in body.iter_chunks():
            size += file.write(chunk)
    return size


def _payload(message: object) -> aiohttp.Payload:
    data = msgspec.msgpack.encode(message)
    if len(data) < _CHUNK_BYTES:
        return aiohttp.BytesPayload(data)
    return aiohttp.BytesIOPayload(io.BytesIO(data))


def _detail(status: int, body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=Problem).detail
    except (msgspec.DecodeError, UnicodeError):
        return f"it answered with HTTP status {status}"
