"""Which cluster a command is about."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from aiomr.client.tokens import DEFAULT_URL, known_token, stored_token, stored_urls
from aiomr.clusters.folders import folder_of
from aiomr.protocol.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from aiomr.clusters.connected import Connected
    from aiomr.clusters.local import Visit


def usual_url() -> str | None:
    """With no URL given: the default one, unless just one other coordinator was started on this machine."""
    urls = stored_urls()
    if DEFAULT_URL not in urls and len({stored_token(url) for url in urls}) == 1:
        return urls[0]
    return DEFAULT_URL if known_token(DEFAULT_URL) else None


def connected(url: str | None) -> "Connected":
    from aiomr.clusters.connected import Connected

    if not (url := url or usual_url()):
        raise UsageError("which coordinator? Give --url, or set AIOMR_URL")
    try:
        return Connected(url)
    except ClusterError as error:  # the URL or the token is wrong, and no job has failed
        raise UsageError(str(error)) from None


@contextmanager
def holder_of(job: str, url: str | None) -> "Iterator[Connected | Visit]":
    """The cluster that has a job: the one at `url` or, without that, a script's own on this machine."""
    from aiomr.clusters.local import Visit

    folder = None if url else folder_of(job)
    if not (folder or url or usual_url()):
        raise UsageError(
            f"there is no job {job!r} on this machine, which keeps failed and interrupted ones for 7 days. "
            "For a cluster's, give --url or set AIOMR_URL"
        )
    deployment = Visit(folder) if folder else connected(url)
    with closing(deployment):
        yield deployment
