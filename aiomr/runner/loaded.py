"""A job's program, loaded once in each runner."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from aiomr.formats.contracts import Writer
from aiomr.plan.packed import Module, Packed
from aiomr.plan.program import Program, Write, load_program
from aiomr.protocol.work import Work
from aiomr.records.script_code import classes_apart
from aiomr.runner.workspace import Workspace, unpacked

if TYPE_CHECKING:
    from aiomr.runner.event_loop import LoopThread


class Code(msgspec.Struct, frozen=True):
    """The `code` blob: what planning adds to the submission."""

    program: bytes = b""  # empty if the `program` blob is a program already
    setup: bytes = b""  # from `Writer.prepare`
    modules: dict[str, Module] = {}  # of the jobs whose kept records it reads


def blob(work: Work, name: str) -> bytes:
    return Path(work.job_dir, name).read_bytes() if name in work.assignment.blobs else b""


class LoadedJob:
    def __init__(self, program: Program, code: Code, job_dir: str, in_place: bool) -> None:
        self.program = program
        self.setup = code.setup
        self.computed_once: dict[Any, Any] = {}
        self.loop_thread: LoopThread | None = None  # outlives attempts, as connections are bound to it
        self.lines = {place: line for packed in program.packed() for place, line in packed.lines.items()}
        # The script's own modules serve as they are. A job file's were never this process's.
        self._in_place = in_place and program.client_dir is not None
        self._objects: dict[int, Any] = {}
        folder = program.client_dir
        if program.files or not folder or not os.path.isdir(folder):
            folder = unpacked(job_dir, program.files)
        self._classes: dict[str, type] | None = None if self._in_place else {}
        self._workspace = Workspace({} if self._in_place else code.modules | program.all_modules(), folder)

    @staticmethod
    def of(work: Work, in_place: bool) -> "LoadedJob":
        stored = blob(work, "code")
        code = msgspec.msgpack.decode(stored, type=Code) if stored else Code()
        return LoadedJob(load_program(code.program or blob(work, "program")), code, work.job_dir, in_place)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        classes = contextlib.nullcontext() if self._classes is None else classes_apart(self._classes)
        with self._workspace.entered(), classes:
            yield

    def load_classes(self) -> None:
        """Any task may get objects from another step, whose methods need today's classes and variables."""
        for segment in self.program.flow.segments:
            for packed in segment.packed():
                if packed.has_classes or packed.variables:
                    self.load(packed)

    def load(self, thing: Any) -> Any:
        """What a `Packed` holds; anything else as it is."""
        if not isinstance(thing, Packed):
            return thing
        if id(thing) not in self._objects:
            self._objects[id(thing)] = thing.load(set_variables=not self._in_place)
        return self._objects[id(thing)]

    def writer(self) -> Writer:
        assert isinstance(self.program.ending, Write)
        writer: Writer = self.load(self.program.ending.writer)
        return writer

    def close(self) -> None:
        if self.loop_thread:
            self.loop_thread.close()
