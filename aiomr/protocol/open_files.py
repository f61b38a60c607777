"""Servers need many open files: a coordinator a few for each worker, and a worker three for each slot."""

import resource
from contextlib import suppress

OPEN_FILES = 65_536


def allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:  # "no limit" may be -1
        with suppress(ValueError, OSError):  # macOS has a lower cap than it reports
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard) if hard > 0 else OPEN_FILES, hard)
            )
