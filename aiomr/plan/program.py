"""A whole job as runners load it: a flow, what becomes of its records, and its surroundings."""

import itertools
import pickle
import sys
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from aiomr.plan.flow import Flow
from aiomr.plan.packed import Module, Packed
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import Encoding

PYTHON = "{}.{}".format(*sys.version_info)


class Keep(Struct, frozen=True):
    encoding: Encoding = "columns"
    limit: int | None = None


class Discard(Struct, frozen=True):
    """The records are only counted."""


class Write(Struct, frozen=True):
    writer: Packed


class Program(Struct, frozen=True):
    flow: Flow
    ending: Keep | Discard | Write
    files: dict[str, bytes] = {}  # for the task's working folder
    client_dir: str | None = None  # the working folder if there are no files, and workers have it too
    modules: dict[str, Module] = {}  # among `files`

    def all_modules(self) -> dict[str, Module]:
        shipped = {name: module for packed in self.packed() for name, module in packed.modules.items()}
        return shipped | self.modules

    def packed(self) -> Iterator[Packed]:
        for segment in self.flow.segments:
            yield from segment.packed()
        if isinstance(self.ending, Write):
            yield self.ending.writer


def dump_program(program: Program) -> tuple[bytes, bytes]:
    """The `program` and `data` blobs. Records given in the script are set apart, for planning alone."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(program, 5, buffer_callback=buffers.append)
    data = msgspec.msgpack.encode([buffer.raw() for buffer in buffers]) if buffers else b""
    return msgspec.msgpack.encode((PYTHON, pickled)), data


def load_program(blob: bytes, data: bytes = b"") -> Program:
    python, pickled = msgspec.msgpack.decode(blob, type=tuple[str, memoryview])
    if python != PYTHON:  # bytecode of another version can crash the interpreter
        raise UsageError(
            f"the job comes from Python {python}, but this worker runs Python {PYTHON}: "
            "use the same version on both"
        )
    buffers = msgspec.msgpack.decode(data, type=list[memoryview]) if data else itertools.repeat(b"")
    program: Program = pickle.loads(pickled, buffers=buffers)
    return program
