"""How pieces of outputs travel between workers: a `Manifest` frame, the pieces in turn, and `END_FRAME`.

The pieces are frames too, but pass unread: the runner that uses them verifies their checksums.
"""

import asyncio
import io
import os
from collections.abc import Iterable, Iterator

import aiohttp
import msgspec
from aiohttp import web
from msgspec import Struct

from aiomr.protocol.attempts import Range
from aiomr.protocol.errors import DamagedData
from aiomr.protocol.frames import END_FRAME, PREFIX, pack_frame, read_frame
from aiomr.worker.calls import Unreachable, save
from aiomr.worker.store import Spans

PIECES = "/rpc/pieces"  # POST WantPieces
PREFETCH = "/rpc/prefetch"  # POST WantFinished

CHUNK_BYTES = 1 << 20
MAX_MANIFEST_BYTES = 256 << 20


class WantPieces(Struct, frozen=True):
    """A range of all the winning outputs that `digest` stands for."""

    job: str
    stage: int
    digest: int
    range: Range
    have: list[str] = []  # attempts whose piece is to be listed, with size 0, but not sent


class WantFinished(Struct, frozen=True):
    """Partitions of the outputs finished so far, winning or not."""

    job: str
    stage: int
    cursors: dict[int, int]  # for each partition, how many of those outputs were seen before
    max_bytes: int


class Item(Struct, frozen=True, array_like=True):
    task: int
    attempt: str
    size_bytes: int
    partition: int = 0


class Manifest(Struct, frozen=True, omit_defaults=True):
    items: list[Item] = []
    missing: list[str] = []
    stale: bool = False
    cursor: int = 0


async def send(
    request: web.Request, manifest: Manifest | None, files: Iterable[tuple[str, Spans]] = ()
) -> web.StreamResponse:
    """Answer with the spans of the files: bare if there is no manifest."""
    files = list(files)
    head, tail = (b"", b"") if manifest is None else (pack_frame(msgspec.to_builtins(manifest))[0], END_FRAME)
    size = len(head) + sum(length for _, spans in files for _, length in spans) + len(tail)
    if size <= CHUNK_BYTES:
        return web.Response(body=b"".join([head, *_chunks(files), tail]))
    response = web.StreamResponse()
    response.content_length = size
    try:
        await response.prepare(request)
        await response.write(head)
        for chunk in _chunks(files):
            await response.write(chunk)
            await asyncio.sleep(0)  # a fast reader never makes us wait, and heartbeats must get their turn
        await response.write_eof(tail)
    except ConnectionError:
        pass  # its attempt was killed, or its worker
    return response


def _chunks(files: list[tuple[str, Spans]]) -> Iterator[bytes]:
    gathered: list[bytes] = []
    size = 0
    for path, spans in files:
        for start, length in spans:
            for offset in range(start, start + length, CHUNK_BYTES):
                gathered.append(_read(path, offset, min(CHUNK_BYTES, start + length - offset)))
                size += len(gathered[-1])
                if size >= CHUNK_BYTES // 4:
                    yield b"".join(gathered)
                    gathered, size = [], 0
    yield b"".join(gathered)


def _read(path: str, offset: int, length: int) -> bytes:
    """What is lost once the answer has begun goes as zeros, which fail their checksum and name the output."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.pread(fd, length, offset).ljust(length, b"\0")
        finally:
            os.close(fd)
    except OSError:
        return bytes(length)


async def receive(body: aiohttp.StreamReader, path: str) -> Manifest:
    """Read an answer. Its pieces, if it has any, are then at the start of a new file, in order."""
    prefix = await body.readexactly(PREFIX.size)
    length = sum(PREFIX.unpack(prefix)[:2])
    try:
        data = prefix + await body.readexactly(min(length, MAX_MANIFEST_BYTES))
        manifest = msgspec.convert(read_frame(io.BytesIO(data).read, len(data))[0][0], Manifest)
    except (DamagedData, msgspec.ValidationError) as error:
        raise Unreachable(f"its answer is damaged ({error})") from None
    if size := sum(item.size_bytes for item in manifest.items):
        end = _read(path, size, len(END_FRAME)) if await save(body, path) == size + len(END_FRAME) else b""
    else:
        end = await body.readexactly(len(END_FRAME))
    if end != END_FRAME:
        raise Unreachable("its answer is cut short")
    return manifest
