"""The planning task: load the job, list its input, check its output, and lay out its stages."""

import importlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from aiomr.formats.contracts import Listing, Reader
from aiomr.plan.flow import Read, Segment
from aiomr.plan.program import Program, Write, dump_program, load_program
from aiomr.plan.stages import Listed, Planner, origins, result_origin
from aiomr.plan.steps import AsyncMap
from aiomr.protocol.attempts import Planned
from aiomr.protocol.work import Work
from aiomr.runner.loaded import Code, LoadedJob, blob


class Loaded(NamedTuple):
    program: Program
    notes: Sequence[str] = ()  # for the user
    as_submitted: bool = False  # the `program` blob is this program already


Loader = Callable[[bytes, bytes, str], Loaded]  # takes the `program` and `data` blobs, and the job's folder

ASYNC_SPLIT_BYTES = 256 << 10
MAX_ASYNC_SLOTS = 2500


def load_submitted(program: bytes, data: bytes, job_dir: str) -> Loaded:
    return Loaded(load_program(program, data), as_submitted=True)


def plan(work: Work, in_place: bool) -> Planned:
    assignment = work.assignment
    module, _, name = assignment.loader.partition(":")
    loader: Loader = getattr(importlib.import_module(module), name)
    program, notes, as_submitted = loader(blob(work, "program"), blob(work, "data"), work.job_dir)
    job = LoadedJob(program, Code(), work.job_dir, in_place)
    with job.entered():
        inputs = {}
        for number, segment in enumerate(program.flow.segments):
            if isinstance(segment.head, Read):
                reader: Reader = job.load(segment.head.reader)
                listing = _listing(reader, segment, max(assignment.cluster_slots, 1))
                inputs[number] = Listed(listing, reader.path_keys)
                notes = [*notes, *listing.notes]
        origin = result_origin(program, origins(program, inputs, assignment.kept))
        writer = job.writer() if isinstance(program.ending, Write) else None
        setup = writer.prepare(assignment.job, origin.path_keys) if writer else b""
        stages = Planner(program, inputs, assignment.kept, writer).plan()
    inherited = origin.modules if assignment.kept else {}
    code = Code(b"" if as_submitted else dump_program(program)[0], setup, inherited)
    return Planned(stages, b"" if code == Code() else msgspec.msgpack.encode(code), list(notes))


def _listing(reader: Reader, segment: Segment, slots: int) -> Listing:
    listing = reader.list(slots)
    if not any(isinstance(step, AsyncMap) for step in segment.steps):
        return listing
    # Calls to a service cost money and time, so a task that is run again should repeat few.
    return reader.list(max(2 * slots, min(listing.size_bytes // ASYNC_SPLIT_BYTES, MAX_ASYNC_SLOTS)))
