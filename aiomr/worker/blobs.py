"""A job's folder on a worker, with its blobs, each downloaded once."""

import asyncio
import os

from aiomr.protocol import routes
from aiomr.protocol.jobs import BlobName
from aiomr.worker.calls import Caller, persistently, save


async def download(coordinator: Caller, url: str, job: str, name: BlobName, folder: str) -> None:
    path = os.path.join(folder, name)
    async with coordinator.open(url + routes.BLOB.format(job=job, name=name)) as body:
        os.makedirs(folder, 0o700, exist_ok=True)
        await save(body, path + ".part")
    os.replace(path + ".part", path)


class JobFolder:
    def __init__(self, coordinator: Caller, url: str, job: str, path: str) -> None:
        self._coordinator, self._url, self._job = coordinator, url, job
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
            await persistently(lambda: download(self._coordinator, self._url, self._job, name, self.path))
        except Exception:
            self._downloads.pop(name).add_done_callback(asyncio.Task.exception)  # nobody may be left waiting
            raise
        self.blobs.add(name)
