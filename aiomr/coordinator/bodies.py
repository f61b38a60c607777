"""Reading requests within their limits, and refusing the rest with the cause."""

import array
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from aiomr.protocol.auth import Refusal
from aiomr.protocol.limits import MAX_JSON_DEPTH

T = TypeVar("T")

_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))


async def read_body(request: web.Request, limit_bytes: int) -> bytearray:
    body = bytearray()
    if (request.content_length or 0) <= limit_bytes:
        try:
            while len(body) <= limit_bytes and (chunk := await request.content.readany()):
                body += chunk
        except (web.RequestPayloadError, HttpProcessingError) as error:
            raise Refusal(400, f"the request's body cannot be read: {error}") from None
        if len(body) <= limit_bytes:
            return body
    raise Refusal(
        413,
        f"the request is larger than the limit of {limit_bytes:,} bytes: "
        "put large data in files that the workers can read",
    )


def from_msgpack(body: bytearray, decoder: msgspec.msgpack.Decoder[T]) -> T:
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(400, f"the request is not the message that this route takes: {error}") from None


def from_json(body: bytes | bytearray, kind: type[T]) -> T:
    try:
        body.decode()  # msgspec leaves the text inside a `Raw` unchecked
        value = msgspec.json.decode(body, type=kind)
        if not nests_deeper(body, MAX_JSON_DEPTH):
            return value
    except msgspec.ValidationError as error:
        raise Refusal(422, str(error)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, f"the request is not JSON in UTF-8: {error}") from None
    except RecursionError:
        pass
    raise Refusal(422, f"the request is nested more than {MAX_JSON_DEPTH} levels deep")


def nests_deeper(valid_json: bytes | bytearray, levels: int) -> bool:
    """Every pass runs at C speed, since the event loop waits for this."""
    unescaped = valid_json.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACKETS_AS_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(array.array("b", outside_strings)), default=0) > levels


def from_query(request: web.Request, kind: type[T]) -> T:
    if len(set(request.query)) < len(request.query):
        raise Refusal(422, "the query gives a parameter more than once")
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(422, f"the query is wrong: {error}") from None


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
