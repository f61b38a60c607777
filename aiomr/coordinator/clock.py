"""The scheduler's time."""

import math
import time


class Clock:
    """Unix time that only goes forward, and notices when this process has not been running.

    It must be read several times in every `stall_s`. A longer gap means that the process was stopped or
    starved, or the machine asleep: the workers' silence is then our own deafness, and proves nothing until
    they have had `grace_s` to be heard again.
    """

    def __init__(self, stall_s: float, grace_s: float) -> None:
        self._stall_s, self._grace_s = stall_s, grace_s
        self._now_s, self._monotonic_s = time.time(), time.monotonic()
        self._doubt_until_s = 0.0

    def now_s(self) -> float:
        """Never the same twice, so that a time of submission can mark a place in the list of jobs."""
        monotonic_s = time.monotonic()
        elapsed_s = monotonic_s - self._monotonic_s
        now_s = time.time()
        if now_s < self._now_s + elapsed_s - 1e-3 or now_s <= self._now_s:
            # The system's clock was set back. Leases must still run out.
            now_s = math.nextafter(self._now_s + elapsed_s, math.inf)
        if now_s - self._now_s > self._stall_s:
            self._doubt_until_s = now_s + self._grace_s
        self._now_s, self._monotonic_s = now_s, monotonic_s
        return now_s

    def trusts_silence(self) -> bool:
        return self.now_s() >= self._doubt_until_s
