"""Copies partitions from peers while the maps still run. Only a cache: any of it may be missing."""

import asyncio
import itertools
import shutil
from collections import defaultdict
from typing import NamedTuple

from aiomr.protocol.attempts import Range, partition_range
from aiomr.protocol.sync import Prefetch
from aiomr.worker import transfer
from aiomr.worker.calls import Caller, Refused, Unreachable
from aiomr.worker.folder import remove_files
from aiomr.worker.transfer import WantFinished

EVERY_S = 0.2
MAX_DISK_SHARE = 0.25  # of the free space, so that the cache is never what fills a disk
MAX_PIECES = 200_000


class Copy(NamedTuple):
    path: str
    offset: int
    length: int


class _StageCache:
    def __init__(self) -> None:
        self.order: Prefetch | None = None
        self.copying: asyncio.Task[None] | None = None
        self.cursors: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by peer and partition
        self.copies: defaultdict[tuple[str, Range], dict[str, Copy]] = defaultdict(dict)  # peer; attempt
        self.paths: list[str] = []
        self.size_bytes = 0
        self.pieces = 0


class Prefetcher:
    def __init__(self, peers: Caller, folder: str, max_bytes: int) -> None:
        self._peers, self._folder, self._max_bytes = peers, folder, max_bytes
        self._stages: dict[tuple[str, int], _StageCache] = {}
        self._numbers = itertools.count()

    def order(self, order: Prefetch) -> None:
        cache = self._stages.setdefault((order.job, order.stage), _StageCache())
        cache.order = order
        if cache.copying is None or cache.copying.done():
            cache.copying = asyncio.create_task(self._copy(cache))

    def take(self, job: str, stage: int, peer: str, wanted: Range) -> dict[str, Copy]:
        """What has been copied of a range, by attempt."""
        cache = self._stages.get((job, stage))
        return dict(cache.copies.get((peer, wanted), {})) if cache else {}

    def jobs(self) -> set[str]:
        return {job for job, _ in self._stages}

    def stop(self, job: str, stage: int) -> None:
        if (cache := self._stages.get((job, stage))) and cache.copying:
            cache.copying.cancel()
            cache.copying = None

    def forget(self, job: str) -> list[str]:
        """Returns the paths to remove."""
        paths = []
        for key in [key for key in self._stages if key[0] == job]:
            self.stop(*key)
            paths += self._stages.pop(key).paths
        return paths

    def close(self) -> None:
        for key in self._stages:
            self.stop(*key)

    async def _copy(self, cache: _StageCache) -> None:
        while True:
            await asyncio.sleep(EVERY_S)  # first, so that a short stage pays nothing
            assert cache.order is not None
            for peer in cache.order.peers:
                try:
                    await self._copy_from(peer, cache.order, cache)
                except (Unreachable, Refused):
                    continue
                except OSError:
                    return

    def _room_bytes(self) -> int:
        if sum(cache.pieces for cache in self._stages.values()) > MAX_PIECES:
            return 0
        used = sum(cache.size_bytes for cache in self._stages.values())
        return (
            min(self._max_bytes, int((shutil.disk_usage(self._folder).free + used) * MAX_DISK_SHARE)) - used
        )

    async def _copy_from(self, peer: str, order: Prefetch, cache: _StageCache) -> None:
        if not order.partitions or (room_bytes := self._room_bytes()) <= 0:
            return
        cursors = {partition: cache.cursors[peer].get(partition, 0) for partition in order.partitions}
        want = WantFinished(order.job, order.stage, cursors, room_bytes)
        path = f"{self._folder}/prefetched-{next(self._numbers)}"
        try:
            async with self._peers.open(peer + transfer.PREFETCH, want) as body:
                manifest = await transfer.receive(body, path)
        except BaseException:
            remove_files([path])
            raise
        cache.cursors[peer].update(dict.fromkeys(cursors, manifest.cursor))
        offset = 0
        for item in manifest.items:
            cache.copies[peer, partition_range(item.partition)][item.attempt] = Copy(
                path, offset, item.size_bytes
            )
            offset += item.size_bytes
        if offset:
            cache.paths.append(path)
            cache.size_bytes += offset
            cache.pieces += len(manifest.items)
