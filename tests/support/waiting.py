"""Waiting on conditions."""

import time


def wait_until(condition, timeout_s=60, what=None):
    """Return the first true value of `condition()`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise AssertionError(f"waited {timeout_s} s for {what or condition}")
        time.sleep(0.02)
    return value
