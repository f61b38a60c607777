"""The client of an embedded host."""

from aiomr.client.remote import RemoteClient
from aiomr.client.transport import Transport
from aiomr.clusters.folders import Folder
from aiomr.protocol.jobs import BlobName, Submission
from aiomr.protocol.views import JobView


class EmbeddedClient(RemoteClient):
    """Notes which jobs the folder holds, so that a later process finds them."""

    def __init__(self, transport: Transport, token: str, folder: Folder) -> None:
        super().__init__(transport)
        self.token = token
        self.folder = folder

    def submit(self, submission: Submission, blobs: dict[BlobName, bytes]) -> JobView:
        self.folder.add(submission.id)
        return super().submit(submission, blobs)

    def delete(self, job: str) -> None:
        super().delete(job)
        self.folder.remove(job)

    def dashboard_link(self, job: str) -> str:
        # Nobody has seen this cluster's token, so the link has to sign its reader in.
        return f"{self.job_url(job)}?ticket={self.ticket()}"
