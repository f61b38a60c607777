"""What a `Job` needs of the cluster that runs it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from aiomr.protocol.attempts import Fault
from aiomr.protocol.errors import ClusterError
from aiomr.protocol.frames import Frame
from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.views import JobView, LogView, WorkerView


class NotFound(ClusterError):
    """The cluster has no such job or task."""


class Client(ABC):
    """Safe to share between threads. A call about an unknown job raises `NotFound`."""

    @abstractmethod
    def submit(self, submission: Submission, blobs: dict[BlobName, bytes]) -> JobView: ...

    @abstractmethod
    def job(self, job: str, wait_s: float = 0.0) -> JobView:
        """The job as it is when it ends, or after `wait_s`."""

    @abstractmethod
    def jobs(self) -> list[JobView]: ...

    @abstractmethod
    def cancel(self, job: str) -> None: ...

    @abstractmethod
    def delete(self, job: str) -> None: ...

    @abstractmethod
    def frames(self, job: str) -> Iterator[Frame]:
        """The job's kept records, checked, one frame at a time."""

    @abstractmethod
    def skipped(self, job: str) -> list[Fault]: ...

    @abstractmethod
    def logs(self, job: str) -> list[LogView]: ...

    @abstractmethod
    def workers(self) -> list[WorkerView]: ...

    @abstractmethod
    def job_url(self, job: str) -> str: ...

    def dashboard_link(self, job: str) -> str:
        """Where to send the person who started the job."""
        return self.job_url(job)

    def hurried(self) -> "Client":
        """The same client, but one that soon gives up on a coordinator that does not answer."""
        return self

    def cause(self, job: str) -> BaseException | None:
        """The exception that failed the job, if it was raised in this process."""
        return None
