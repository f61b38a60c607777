"""The errors that aiomr raises."""

from typing import Any


class Error(Exception):
    """The base of every aiomr error."""

    __module__ = "aiomr"


class UsageError(Error):
    """A call, option, path or file that cannot work, however often it is tried."""

    __module__ = "aiomr"


class MissingPath(UsageError):
    """A path that this machine lacks, and another may have."""


class ClusterError(Error):
    """The cluster cannot be started or reached, or refuses a request."""

    __module__ = "aiomr"


class JobFailed(Error):
    """A job ended without its result. `job` is that job."""

    __module__ = "aiomr"

    def __init__(self, message: str, job: Any = None) -> None:
        super().__init__(message)
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class DamagedData(Error):
    """Stored frames are missing, cut short or do not match their checksum."""
