"""The line of a worker that shares its coordinator's process. HTTP would be half of a tiny job's cost."""

import asyncio
from pathlib import Path

from aiomr.coordinator.core import Core
from aiomr.protocol.auth import Refusal
from aiomr.protocol.jobs import BlobName
from aiomr.protocol.sync import Holding, Orders, Sync
from aiomr.scheduler import views
from aiomr.worker.calls import Caller, Refused, Unreachable
from aiomr.worker.line import Line


class DirectLine(Line):
    def __init__(self, core: Core, caller: Caller, url: str) -> None:
        super().__init__(caller, url)
        self._core = core

    async def sync(self, sync: Sync) -> Orders:
        if sync.wait_s:
            await asyncio.sleep(0)  # polls that are answered at once must not hold the loop
        try:
            return await self._core.sync(sync, lambda: True)
        except Refusal as refusal:
            raise Unreachable(refusal.detail) from None

    async def holding(self, job: str, stage: int, worker: str) -> Holding:
        try:
            return views.holding(self._core.scheduler, job, stage, worker)
        except LookupError:
            raise Refused(404, f"job {job} has no stage {stage}") from None

    async def download(self, job: str, name: BlobName, path: str) -> None:
        if (data := self._core.blobs.cached(job, name)) is None:
            await super().download(job, name, path)
        else:
            Path(path).write_bytes(data)
