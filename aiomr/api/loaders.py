"""How the planning task gets a program from what is not one yet. See `runner.planning.Loader`."""

import json

import msgspec

from aiomr.api.dataset import kept_dataset
from aiomr.api.jobfile import apply_job_file
from aiomr.api.sources import from_pairs, from_reader
from aiomr.client.shipping import modules_in, pack
from aiomr.formats import readers, writers
from aiomr.plan.flow import Flow, ReadShuffle
from aiomr.plan.program import Keep, Program, Write
from aiomr.protocol.jobs import JobFile, Rendering
from aiomr.runner.planning import Loaded
from aiomr.runner.workspace import Workspace, unpacked


def load_rendering(program: bytes, data: bytes, job_dir: str) -> Loaded:
    rendering = msgspec.msgpack.decode(program, type=Rendering)
    return Loaded(Program(kept_dataset(rendering.job).flow, Keep(rendering.encoding)))


def load_job_file(program: bytes, data: bytes, job_dir: str) -> Loaded:
    job = msgspec.msgpack.decode(program, type=JobFile)
    modules = modules_in({name: source for name, source in job.code.items() if name != job.main})
    with Workspace(modules, unpacked(job_dir, job.code)).entered():
        if job.inputs:
            records = from_reader(readers.named(job.input_format, job.inputs, job.input_options))
        else:
            records = from_pairs(json.loads(data or b"[]"))
        result, steps = apply_job_file(job.main, job.args, records)
    ending: Keep | Write = Keep(job.encoding)
    if job.output is not None:
        ending = Write(pack(writers.named(job.output_format, job.output, job.output_options), "the writer"))
    flow = _with_partitions(result.flow, job.partitions) if job.partitions else result.flow
    return Loaded(Program(flow, ending, job.code, modules=modules), [steps])


def _with_partitions(flow: Flow, partitions: int) -> Flow:
    """For the shuffles that do not set their own."""
    segments = list(flow.segments)
    for number, segment in enumerate(segments):
        if isinstance(head := segment.head, ReadShuffle) and not head.step.partitions:
            step = msgspec.structs.replace(head.step, partitions=partitions)
            segments[number] = msgspec.structs.replace(segment, head=ReadShuffle(step, head.sides))
    return Flow(tuple(segments), flow.ends)
