"""A coordinator's routes as calls."""

import re
from collections.abc import Callable, Iterator
from copy import copy
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

from aiomr.client.base import Client
from aiomr.client.terminal import printable
from aiomr.client.transport import BROKEN, CONNECT_S, Outage, Transport
from aiomr.protocol import routes
from aiomr.protocol.attempts import Assignment, Fault
from aiomr.protocol.errors import ClusterError
from aiomr.protocol.frames import Frame, read_stream
from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.views import JobView, LogView, WorkerView

T = TypeVar("T")


class RemoteClient(Client):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def submit(self, submission: Submission, blobs: dict[BlobName, bytes]) -> JobView:
        answer = self.transport.request("POST", routes.SUBMIT, msgspec.msgpack.encode((submission, blobs)))
        return self._decoded(answer, JobView, msgspec.msgpack.decode)

    def job(self, job: str, wait_s: float = 0.0) -> JobView:
        path = _job_path(job) + (f"?wait={wait_s:.3f}" if wait_s else "")
        return self._decoded(self.transport.request("GET", path, wait_s=wait_s), JobView)

    def jobs(self) -> list[JobView]:
        return self._listed("/v1/jobs", list[JobView])

    def cancel(self, job: str) -> None:
        self.transport.request("POST", _job_path(job) + "/cancel")

    def delete(self, job: str) -> None:
        self.transport.request("DELETE", _job_path(job))

    def frames(self, job: str) -> Iterator[Frame]:
        delivered, outage = 0, Outage(self.transport)
        while True:
            try:
                # A kept result is the same frames at every reading, so a broken one is taken up again.
                for frame in islice(self._frames_once(job), delivered, None):
                    yield frame
                    delivered, outage = delivered + 1, Outage(self.transport)
                return
            except BROKEN as error:
                outage.endure(error)

    def skipped(self, job: str) -> list[Fault]:
        return self._listed(_job_path(job) + "/skipped", list[Fault])

    def logs(self, job: str) -> list[LogView]:
        return self._listed(_job_path(job) + "/logs", list[LogView])

    def workers(self) -> list[WorkerView]:
        return self._listed("/v1/workers", list[WorkerView])

    def assignment(self, job: str, task: str) -> Assignment:
        path = routes.ASSIGNMENT.format(job=_segment(job), task=_segment(task))
        return self._decoded(self.transport.request("GET", path), Assignment, msgspec.msgpack.decode)

    def job_url(self, job: str) -> str:
        return f"{self.transport.url}/#/jobs/{job}"

    def hurried(self) -> Client:
        transport = copy(self.transport)
        transport.patience_s, transport.answer_s = 0.5, CONNECT_S
        return RemoteClient(transport)

    def ticket(self) -> str:
        """Signs one browser in to the dashboard, soon."""
        return self._decoded(self.transport.request("POST", "/v1/tickets"), _Ticket).ticket

    def _frames_once(self, job: str) -> Iterator[Frame]:
        # No time-out: lost records are made again before they are sent, however long that takes.
        with self.transport.open("GET", routes.RESULT.format(job=_segment(job)), b"", None) as response:

            def read(size: int) -> bytes:
                if len(data := response.read(size)) < size:
                    raise ConnectionError("the records were cut short")
                return data

            for header, body in read_stream(read):
                if isinstance(header, dict) and "error" in header:
                    raise ClusterError(printable(header["error"]))
                yield header, body
            response.read()

    def _listed(self, path: str, kind: type[list[T]]) -> list[T]:
        items: list[T] = []
        query = ""
        while True:
            body, response = self.transport.exchange("GET", path + query)
            items += self._decoded(body, kind)
            if not (link := re.search(r'<([^>]*)>;\s*rel="?next', response.getheader("Link", ""))):
                return items
            query = "?" + urlsplit(link[1]).query

    def _decoded(self, body: bytes, kind: type[T], decode: Callable[..., Any] = msgspec.json.decode) -> T:
        try:
            value: T = decode(body, type=kind)
        except msgspec.DecodeError as error:
            raise ClusterError(
                f"{self.transport.url} does not answer as an aiomr coordinator of this version: {error}"
            ) from None
        return value


class _Ticket(msgspec.Struct):
    ticket: str


def _segment(name: str) -> str:
    return quote(name, safe="", errors="replace")


def _job_path(job: str) -> str:
    return "/v1/jobs/" + _segment(job)
