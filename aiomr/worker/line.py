"""All that a worker asks of its coordinator. Each request may raise `Unreachable` or `Refused`."""

from aiomr.protocol import routes
from aiomr.protocol.jobs import BlobName
from aiomr.protocol.sync import Holding, Orders, Permits, Sync, WantPermits
from aiomr.worker.calls import Caller, save


class Line:
    def __init__(self, caller: Caller, url: str) -> None:
        self._caller = caller
        self.url = url.rstrip("/")
        self.silence_s = caller.silence_s

    async def sync(self, sync: Sync) -> Orders:
        return await self._caller.call(self.url + routes.SYNC, Orders, sync, sync.wait_s + self.silence_s)

    async def holding(self, job: str, stage: int, worker: str) -> Holding:
        route = routes.HOLDING.format(job=job, stage=stage, worker=worker)
        return await self._caller.call(self.url + route, Holding)

    async def permits(self, want: WantPermits) -> Permits:
        return await self._caller.call(self.url + routes.PERMITS, Permits, want)

    async def download(self, job: str, name: BlobName, path: str) -> None:
        async with self._caller.open(self.url + routes.BLOB.format(job=job, name=name)) as body:
            await save(body, path)
