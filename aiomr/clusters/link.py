"""The surroundings of an attempt that runs in the user's own process, with no worker."""

import threading
import time
from array import array

from aiomr.coordinator.pacer import Pacer
from aiomr.protocol.sync import Permits, WantPermits
from aiomr.protocol.work import NO_POSITION


class LoneLink:
    def __init__(self) -> None:
        self.position = memoryview(array("q", [NO_POSITION, 0]))
        self._pacer = Pacer()
        self._lock = threading.Lock()

    def permits(self, want: WantPermits) -> Permits:
        with self._lock:
            return self._pacer.grant(want, time.monotonic())
