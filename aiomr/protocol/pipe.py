"""What a worker and one of its runners say to each other, as length-prefixed msgpack on a socket."""

import struct

import msgspec
from msgspec import Struct

from aiomr.protocol.attempts import Outcome, Tally
from aiomr.protocol.sync import Permits, WantPermits
from aiomr.protocol.work import Work

LENGTH = struct.Struct("<Q")
POSITION_BYTES = 16


class Forget(Struct, frozen=True, tag=True):
    """The job has ended. Only an idle runner is told, so a busy one can only ever be sent `Permits`."""

    job: str


class Progress(Struct, frozen=True, tag=True):
    attempt: str
    fraction: float
    tally: Tally


ToRunner = Work | Forget | Permits
FromRunner = Outcome | Progress | WantPermits


def pack(message: ToRunner | FromRunner) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
