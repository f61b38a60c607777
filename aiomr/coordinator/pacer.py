"""Hands out start times for calls that share a cluster-wide rate."""

from aiomr.protocol.sync import Permits, WantPermits

# Permits reach their tasks after different delays, which can bunch calls together. This absorbs 40 ms.
JITTER_MARGIN = 1.04


def spacing_s(rate_per_s: float) -> float:
    """The gap between calls such that no one second holds more than `rate_per_s` of them."""
    whole_calls = rate_per_s // 1
    return JITTER_MARGIN / (whole_calls or rate_per_s)


class Pacer:
    """Calls are evenly spaced, and idle time earns no burst."""

    def __init__(self, not_before_s: float = 0.0) -> None:
        self._not_before_s = not_before_s
        self._free_at_s: dict[str, dict[str, float]] = {}  # by job, then step

    def grant(self, want: WantPermits, now_s: float) -> Permits:
        steps = self._free_at_s.setdefault(want.job, {})
        start_s = max(now_s, steps.get(want.step, self._not_before_s))
        gap_s = spacing_s(want.rate_per_s)
        steps[want.step] = start_s + want.count * gap_s
        return Permits(start_s - now_s, gap_s)

    def forget(self, job: str) -> None:
        self._free_at_s.pop(job, None)
