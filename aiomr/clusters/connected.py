"""A coordinator that somebody else runs."""

from aiomr.client.remote import RemoteClient
from aiomr.client.tokens import checked_token, checked_url, token_for
from aiomr.client.transport import Transport
from aiomr.clusters.base import Deployment


class Connected(Deployment):
    ends_with_program = False

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = checked_url(url)
        self.token = token_for(self.url) if token is None else checked_token(token)
        self._client = RemoteClient(Transport(self.url, self.token))
        self._client.workers()  # a wrong address, token or version shows now, and before any large upload

    def client(self, job: str | None = None) -> RemoteClient:
        return self._client

    def close(self) -> None:
        self._client.transport.close()
