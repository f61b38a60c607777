"""The surroundings of an attempt that runs in the user's own process, with no worker."""

import threading
import time
from array import array

from aiomr.protocol.sync import Permits, WantPermits
from aiomr.protocol.work import NO_POSITION


class LoneLink:
    def __init__(self) -> None:
        self.position = memoryview(array("q", [NO_POSITION, 0]))
        self._free_at_s: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    def permits(self, want: WantPermits) -> Permits:
        spacing_s = 1 / want.rate_per_s
        with self._lock:
            now_s = time.monotonic()
            start_s = max(now_s, self._free_at_s.get((want.job, want.step), now_s))
            self._free_at_s[want.job, want.step] = start_s + want.count * spacing_s
        return Permits(start_s - now_s, spacing_s)
