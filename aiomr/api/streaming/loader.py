"""How the planning task gets a program from a streaming job. See `runner.planning.Loader`."""

import pickle
from typing import Any

import msgspec

from aiomr.api.streaming.options import settings_of
from aiomr.api.streaming.ordering import Ordering
from aiomr.api.streaming.tasks import Tasks
from aiomr.plan.flow import Flow, Read, shuffled
from aiomr.plan.packed import Packed
from aiomr.plan.program import Keep, Program, Write
from aiomr.plan.steps import Arrange, MapTask
from aiomr.protocol.streaming import StreamingJob
from aiomr.runner.planning import Loaded


def load_streaming(program: bytes, data: bytes, job_dir: str) -> Loaded:
    job = msgspec.msgpack.decode(program, type=StreamingJob)
    settings = settings_of(job)
    ordering = Ordering(settings.comparator, settings.partitioner, settings.reducers)
    tasks = Tasks(settings, ordering)
    flow = Flow.of(Read(_packed(settings.reader))).then(MapTask(_packed(tasks.map)))
    if settings.reducers:
        # `resume` may mend a command, but cannot change how the finished tasks' lines were laid out.
        partitioner = _packed(ordering.partitions_of, repr((ordering, settings.map_output)))
        flow = shuffled(Arrange(settings.reducers, partitioner), flow).then(MapTask(_packed(tasks.reduce)))
    ending = Write(_packed(settings.writer)) if settings.writer else Keep()
    return Loaded(Program(flow, ending, job.files), settings.notes)


def _packed(thing: Any, behaviour: str = "") -> Packed:
    return Packed(pickle.dumps(thing), behaviour=behaviour)
