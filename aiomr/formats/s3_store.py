"""Reaching a bucket with the usual AWS settings, and saying what went wrong."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any

from aiomr.formats.manifest import MANIFEST, Manifest, decode_manifest
from aiomr.formats.storage import File
from aiomr.protocol.errors import UsageError

try:
    import botocore.exceptions
    import botocore.session
    import obstore as obstore
    from obstore import exceptions as exceptions
    from obstore.auth.boto3 import Boto3CredentialProvider
    from obstore.store import S3Store
except ModuleNotFoundError:
    raise UsageError("s3:// paths need aiomr installed with its `s3` extra, on every worker") from None

# botocore renews credentials ten minutes before they end.
_CREDENTIALS_TTL = timedelta(minutes=9)
_RETRIES: Any = {"max_retries": 8, "retry_timeout": timedelta(minutes=3)}


def locate(url: str) -> tuple[Any, str]:
    """The store and the key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    return _store(bucket, settings), key.rstrip("/")


@lru_cache(32)
def _store(bucket: str, settings: tuple[tuple[str, str], ...]) -> Any:
    """botocore finds the credentials: obstore knows no profiles, and ignores AWS_EC2_METADATA_DISABLED."""
    env, config = dict(settings), dict[str, Any]()
    try:
        session = botocore.session.Session()
        profile = session.get_scoped_config()
        if env.get("AWS_SKIP_SIGNATURE", "").lower() == "true":
            config["skip_signature"] = True
        elif session.get_credentials() is None:
            raise UsageError(
                f"there are no AWS credentials for s3://{bucket}: give the workers AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket"
            )
        else:
            config["credential_provider"] = Boto3CredentialProvider(session, ttl=_CREDENTIALS_TTL)
    except botocore.exceptions.BotoCoreError as error:
        raise UsageError(f"the AWS settings for s3://{bucket} are wrong: {error}") from None
    if region := env.get("AWS_REGION") or session.get_config_variable("region"):
        config["region"] = region
    endpoints = (env.get(name) for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    if endpoint := next(filter(None, endpoints), profile.get("endpoint_url", "")):
        config["endpoint"] = endpoint
    client: Any = {"allow_http": endpoint.startswith("http://"), "timeout": timedelta(minutes=5)}
    return S3Store(bucket, client_options=client, retry_config=_RETRIES, **config)


@contextmanager
def explained(url: str) -> Iterator[None]:
    """What would recur becomes a `UsageError`, and what may pass an `OSError`."""
    try:
        yield
    except (exceptions.BaseError, FileNotFoundError) as error:
        cause = str(error).partition("\n\nDebug source")[0]
        if "NoSuchBucket" in cause:
            raise UsageError(f"the bucket of {url} does not exist") from None
        if "403 Forbidden" in cause or isinstance(error, exceptions.PermissionDeniedError):
            raise UsageError(
                f"S3 refuses access to {url}; check the workers' AWS credentials. {cause}"
            ) from None
        if "redirect" in cause:
            raise UsageError(f"the bucket of {url} is in another region; set AWS_REGION. {cause}") from None
        raise OSError(f"S3 failed on {url}: {cause}") from None
    except ValueError as error:
        if type(error) is ValueError and "Could not parse path" in str(error):
            raise UsageError(f"cannot use {url}: a key may have no empty, . or .. part") from None
        raise


def head(url: str) -> File | None:
    store, key = locate(url)
    try:
        found = store.head(key) if key else None
    except FileNotFoundError:
        return None
    return found and File(url, found["size"], found["e_tag"])


def listed(folder: str) -> list[File]:
    """All objects under a prefix, without the empty ones that consoles make to stand for folders."""
    store, key = locate(folder)
    root = "/".join(folder.split("/")[:3])
    found = [each for chunk in store.list(key or None, chunk_size=1000) for each in chunk]
    paths = [each["path"] for each in found]
    folders = {key, *(path[:at] for path in paths for at in range(len(key), len(path)) if path[at] == "/")}
    return [
        File(f"{root}/{each['path']}", each["size"], each["e_tag"])
        for each in found
        if each["size"] or each["path"] not in folders
    ]


def manifest_in(folder: str) -> tuple[Manifest | None, str | None]:
    """The manifest, if aiomr wrote one, and the ETag of whatever has its name."""
    store, key = locate(f"{folder}/{MANIFEST}")
    try:
        result = store.get(key)
    except FileNotFoundError:
        return None, None
    tag = result.meta["e_tag"]
    return decode_manifest(bytes(result.bytes()), folder), tag
