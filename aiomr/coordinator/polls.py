"""Workers' long polls, and which of their orders must wait for the disk."""

import asyncio
from collections import deque
from collections.abc import Callable, Container

from aiomr.coordinator.journal import Journal
from aiomr.protocol.attempts import Assignment
from aiomr.protocol.sync import Orders

_NOTHING = Orders()


def may_publish(assignment: Assignment) -> bool:
    """True of every commit task, since it is given the receipts of what was staged."""
    return bool(assignment.receipts or assignment.discarded or assignment.abort)


class Polls:
    def __init__(self, journal: Journal, take_orders: Callable[[str], Orders]) -> None:
        self._journal = journal
        self._take_orders = take_orders
        self._bells: dict[str, asyncio.Event] = {}  # of each worker's newest poll
        # A file may go only once the entry that made it needless is on disk. Rather than hold up the
        # assignments beside it, its `drop` goes with a later answer.
        self._drops: dict[str, deque[tuple[int, list[str]]]] = {}

    def is_polling(self, worker: str) -> bool:
        return worker in self._bells

    def wake(self, worker: str) -> None:
        if bell := self._bells.get(worker):
            bell.set()

    def wake_for_drops(self, workers: Container[str]) -> None:
        for worker in list(self._drops):
            if worker in workers:
                self.wake(worker)
            else:
                del self._drops[worker]  # if it comes back, it says what it holds

    async def poll(self, worker: str, wait_s: float, connected: Callable[[], bool]) -> Orders:
        """Wait for orders. One that a newer poll has replaced, or whose caller has gone, takes none."""
        self.wake(worker)
        bell = self._bells[worker] = asyncio.Event()
        loop = asyncio.get_running_loop()
        expired = False

        def expire() -> None:
            nonlocal expired
            expired = True
            bell.set()

        timer = loop.call_later(wait_s, expire)
        try:
            while self._bells.get(worker) is bell:
                if not connected():
                    raise asyncio.CancelledError  # as aiohttp is about to
                orders = self._take(worker)
                if expired or orders != _NOTHING:
                    return await self._cleared(orders)
                await bell.wait()
                bell.clear()
            return _NOTHING
        finally:
            timer.cancel()
            if self._bells.get(worker) is bell:
                del self._bells[worker]

    async def answer(self, worker: str) -> Orders:
        """The orders that are ready now."""
        return await self._cleared(self._take(worker))

    def _take(self, worker: str) -> Orders:
        orders = self._take_orders(worker)
        if orders.unknown:
            self._drops.pop(worker, None)
            return orders
        held = self._drops.pop(worker, None) or deque()
        if orders.drop:
            held.append((self._journal.mark, orders.drop))
        drop = []
        while held and (orders.drained or held[0][0] <= self._journal.durable_mark):
            drop += held.popleft()[1]
        orders.drop = drop
        if held:
            self._drops[worker] = held
        return orders

    async def _cleared(self, orders: Orders) -> Orders:
        if orders.drained or any(map(may_publish, orders.assignments)):
            await self._journal.durable()
        return orders
