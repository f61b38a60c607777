"""The `_SUCCESS` file, which says that a folder is a whole output and what is in it."""

import msgspec

from aiomr.protocol.errors import UsageError

MANIFEST = "_SUCCESS"
MANIFEST_VERSION = 1


class Part(msgspec.Struct, frozen=True):
    name: str
    size_bytes: int
    records: int


class Manifest(msgspec.Struct, frozen=True):
    aiomr_manifest: int  # the version
    job: str
    parts: list[Part]


class _Versioned(msgspec.Struct):
    aiomr_manifest: int


def encode_manifest(job: str, parts: list[Part]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(Manifest(MANIFEST_VERSION, job, parts))) + b"\n"


def decode_manifest(data: bytes, folder: str) -> Manifest | None:
    """None if another program wrote it, as Hadoop and Spark do."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).aiomr_manifest
        if version != MANIFEST_VERSION:
            raise UsageError(f"{folder} has a manifest of version {version}; upgrade aiomr to use it")
        return msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError:
        return None
