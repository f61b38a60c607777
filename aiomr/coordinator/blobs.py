"""Jobs' opaque byte strings: in the journal's database, with the newest small ones also in memory."""

from collections.abc import AsyncIterator

from aiomr.coordinator.journal import Journal
from aiomr.protocol.frames import Bytes
from aiomr.protocol.limits import MIB

CHUNK_BYTES = 4 * MIB  # SQLite holds under 1 GB in a value, and a download should not hold that in memory
CACHE_BYTES = 32 * MIB


class Blobs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # Lets a worker start on a job while its submission is still on the way to the disk.
        self._cache: dict[str, dict[str, bytes]] = {}
        self._cached_bytes = 0

    def put(self, job: str, name: str, data: Bytes) -> None:
        view = memoryview(data)
        self._journal.write(job, "DELETE FROM blobs WHERE job = ? AND name = ?", (job, name))
        for chunk, start in enumerate(range(0, len(view) or 1, CHUNK_BYTES)):
            values = (job, name, chunk, view[start : start + CHUNK_BYTES])
            self._journal.write(job, "INSERT INTO blobs VALUES (?, ?, ?, ?)", values)
        cached = self._cache.setdefault(job, {})
        self._cached_bytes -= len(cached.pop(name, b""))
        if len(view) <= CHUNK_BYTES:
            cached[name] = bytes(data)
            self._cached_bytes += len(view)
        while self._cached_bytes > CACHE_BYTES:
            self.uncache(next(iter(self._cache)))

    def cached(self, job: str, name: str) -> bytes | None:
        return self._cache.get(job, {}).get(name)

    def uncache(self, job: str) -> None:
        self._cached_bytes -= sum(map(len, self._cache.pop(job, {}).values()))

    async def size_bytes(self, job: str, name: str) -> int | None:
        """None if there is no such blob."""
        sql = "SELECT sum(length(data)) FROM blobs WHERE job = ? AND name = ?"
        size: int | None = (await self._journal.read(sql, (job, name)))[0][0]
        if size is None:
            self._journal.require_health()
        return size

    async def chunks(self, job: str, name: str) -> AsyncIterator[bytes]:
        sql = "SELECT data FROM blobs WHERE job = ? AND name = ? AND chunk = ?"
        chunk = 0
        while rows := await self._journal.read(sql, (job, name, chunk)):
            yield rows[0][0]
            chunk += 1
