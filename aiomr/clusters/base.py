"""A way of having a cluster. To add one, subclass `Deployment` and give it to `api.cluster.opened`."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from aiomr.protocol.errors import UsageError

if TYPE_CHECKING:
    from aiomr.client.base import Client


class Deployment(ABC):
    """The parts of one cluster. Building it starts them; a module that has one is cheap to import."""

    url: str
    token: str
    ends_with_program = True  # so its running jobs are waited for before it is closed

    @abstractmethod
    def client(self, job: str | None = None) -> "Client":
        """The client for new jobs or, given an id, for that job and those that resume it."""

    @abstractmethod
    def close(self) -> None:
        """Give everything back. Safe to repeat. Called only in the process that built it."""

    def alive(self) -> bool:
        """False once it is known to have died."""
        return True

    def wait_for_workers(self) -> None:  # noqa: B027
        """Return once the workers that were asked for have joined."""


def checked_count(value: object, name: str, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise UsageError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    return value
