"""A job's folder on a worker, with its blobs, each downloaded once."""

import asyncio
import os

from aiomr.protocol.jobs import BlobName
from aiomr.worker.calls import persistently
from aiomr.worker.folder import remove_files
from aiomr.worker.line import Line


class JobFolder:
    def __init__(self, line: Line, job: str, path: str) -> None:
        self._line, self._job = line, job
        self.path = path
        self.blobs: set[BlobName] = set()
        self.attempts = 0  # that are using it
        self.ended = False
        self._downloads: dict[BlobName, asyncio.Task[None]] = {}

    async def get(self, name: BlobName) -> None:
        """Raises `Refused`, or `OSError` for our own disk; the next attempt then tries again."""
        if name not in self._downloads:
            self._downloads[name] = asyncio.create_task(self._download(name))
        await asyncio.shield(self._downloads[name])

    def close(self) -> None:
        for task in self._downloads.values():
            task.cancel()

    async def _download(self, name: BlobName) -> None:
        try:
            os.makedirs(self.path, 0o700, exist_ok=True)
            await persistently(lambda: self._line.download(self._job, name, f"{self.path}/{name}"))
        except Exception:
            remove_files([f"{self.path}/{name}"])
            self._downloads.pop(name).add_done_callback(asyncio.Task.exception)  # nobody may be left waiting
            raise
        self.blobs.add(name)
