"""The scheduler's time."""

import math
import time


class Clock:
    """Unix time that goes forward at its normal pace even when the system's clock is set back."""

    def __init__(self) -> None:
        self._now_s = 0.0
        self._offset_s = -math.inf  # from monotonic time

    def now_s(self) -> float:
        """Never the same twice, so that a time of submission can mark a place in the list of jobs."""
        unix_s, monotonic_s = time.time(), time.monotonic()
        self._offset_s = max(self._offset_s, unix_s - monotonic_s)
        self._now_s = max(monotonic_s + self._offset_s, math.nextafter(self._now_s, math.inf))
        return self._now_s
