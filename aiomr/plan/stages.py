"""Planning: from a program and its listed inputs to the stage graph that the scheduler runs."""

import math
from collections import Counter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from aiomr.formats.contracts import Listing, Writer
from aiomr.formats.deferred import DeferredWriter
from aiomr.plan.flow import Read, ReadKept, ReadShuffle, Segment
from aiomr.plan.packed import Module
from aiomr.plan.program import Keep, Program, Write
from aiomr.plan.steps import Arrange, AsyncMap, Join, Reduce, Shuffle, Sort
from aiomr.protocol import jobs
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import FromParts, FromReceipts, FromShuffle, FromSplits, Kept, Plan, Split, Stage
from aiomr.records.pickling import dumps

MIB = 1 << 20


class Params(Struct, frozen=True, omit_defaults=True):
    """What the tasks of one stage do."""

    # records: run a segment or, with none, pass kept records on.
    # agree: settle what all output parts must share.  match: warn if a join matched nothing.
    role: Literal["records", "agree", "match", "commit"] = "records"
    segment: int | None = None
    path_keys: bool = False  # the segment's input keys only say where a record came from
    left_inputs: int = 0  # of a join
    output: Literal["shuffle", "keep", "survey", "write", "discard"] = "discard"
    consumer: int = 0  # the segment that reads the shuffle
    partitions: int = 0  # of that shuffle


class Origin(Struct, frozen=True):
    """What is known of some records before they are computed. It is a plan's `meta`."""

    sizes: dict[str, int]  # of the inputs that they come from, by fingerprint, so that each counts once
    path_keys: bool
    modules: dict[str, Module] = {}  # of the job that made them, which their classes may come from


class Listed(Struct, frozen=True):
    listing: Listing
    path_keys: bool


def default_partitions(step: Shuffle, size_bytes: int) -> int:
    """Follows the input alone, so that the order of the output is the same on any cluster."""
    if size_bytes < MIB and isinstance(step, Reduce) and step.built_in:
        return 1
    # Small partitions need no spill, but the number of frames grows as maps times partitions.
    wanted = max(8, min(size_bytes / (16 * MIB), 256), size_bytes / (128 * MIB))
    return min(4 * math.ceil(wanted / 4), 16_384)


def origins(program: Program, inputs: dict[int, Listed], kept: dict[str, Kept]) -> list[Origin]:
    """For each segment, that of its input."""
    found: list[Origin] = []
    for number, segment in enumerate(program.flow.segments):
        match segment.head:
            case Read():
                listing = inputs[number].listing
                found.append(Origin({listing.fingerprint: listing.size_bytes}, inputs[number].path_keys))
            case ReadKept(job):
                found.append(msgspec.msgpack.decode(kept[job].meta, type=Origin))
            case ReadShuffle(_, sides):
                found.append(Origin(_sizes(found, sum(sides, ())), False))
    return found


def result_origin(program: Program, found: list[Origin]) -> Origin:
    ends = program.flow.ends
    path_keys = all(found[end].path_keys and not program.flow.segments[end].steps for end in ends)
    inherited = {name: module for origin in found for name, module in origin.modules.items()}
    return Origin(_sizes(found, ends), path_keys, inherited | program.all_modules())


def _sizes(found: list[Origin], segments: tuple[int, ...]) -> dict[str, int]:
    return {name: size for number in segments for name, size in found[number].sizes.items()}


class Planner:
    def __init__(
        self, program: Program, inputs: dict[int, Listed], kept: dict[str, Kept], writer: Writer | None
    ) -> None:
        self._program, self._inputs, self._kept, self._writer = program, inputs, kept, writer
        self._origins = origins(program, inputs, kept)
        self._stages: list[Stage] = []
        self._names: Counter[str] = Counter()
        self._stages_of: list[list[int]] = []  # by segment
        self._consumers: dict[int, int] = {}
        self._partitions: dict[int, int] = {}
        for number, segment in enumerate(program.flow.segments):
            if isinstance(head := segment.head, ReadShuffle):
                self._consumers |= {feeder: number for side in head.sides for feeder in side}
                size_bytes = sum(self._origins[number].sizes.values())
                self._partitions[number] = head.step.partitions or default_partitions(head.step, size_bytes)

    def plan(self) -> Plan:
        flow, ending = self._program.flow, self._program.ending
        for number, segment in enumerate(flow.segments):
            self._add_segment(number, segment)
        result = [stage for end in flow.ends for stage in self._stages_of[end]]
        if self._writer:
            result = self._add_writing(result, self._writer.needs_survey)
        return Plan(
            self._stages,
            result,
            self._fingerprints(),
            ending.limit if isinstance(ending, Keep) else None,
            msgspec.msgpack.encode(result_origin(self._program, self._origins)),
        )

    def _add(self, name: str, source: Any, output: Any, params: Params, **more: Any) -> int:
        self._names[name] += 1
        name += str(self._names[name]) if self._names[name] > 1 else ""
        self._stages.append(Stage(name, source, output, params=msgspec.msgpack.encode(params), **more))
        return len(self._stages) - 1

    def _add_segment(self, number: int, segment: Segment) -> None:
        head, consumer = segment.head, self._consumers.get(number, 0)
        output = "shuffle" if consumer else self._final_output(segment)
        params = Params(
            segment=number,
            path_keys=self._origins[number].path_keys,
            left_inputs=len(self._feeders(head.sides[0])) if isinstance(head, ReadShuffle) else 0,
            output=output,
            consumer=consumer,
            partitions=self._partitions.get(consumer, 0) if consumer else 0,
        )
        name = type(head.step).__name__.lower() if isinstance(head, ReadShuffle) else "map"
        kind = {"shuffle": "shuffle", "write": "staged", "discard": "nothing"}.get(output, "parts")
        backups = not any(isinstance(step, AsyncMap) for step in segment.steps)
        added = [self._add(name, source, kind, params, backups=backups) for source in self._sources(number)]
        self._stages_of.append(added)
        if name == "join":
            self._add("match", FromReceipts(), "nothing", Params("match"), receipts_of=added)

    def _final_output(self, segment: Segment) -> Literal["keep", "survey", "write", "discard"]:
        """User code never writes the output itself. Its records are kept, and a later stage writes them.

        So its finished tasks outlive a failure, for `resume`, while the failed job leaves nothing staged.
        """
        if self._writer is None:
            return "keep" if isinstance(self._program.ending, Keep) else "discard"
        if self._writer.needs_survey:
            return "survey"
        return "keep" if _runs_user_code(segment) else "write"

    def _feeders(self, segments: tuple[int, ...]) -> list[int]:
        return [stage for number in segments for stage in self._stages_of[number]]

    def _sources(self, number: int) -> list[FromSplits | FromParts | FromShuffle]:
        head = self._program.flow.segments[number].head
        if isinstance(head, ReadKept):
            return [FromParts(stage, head.job) for stage in self._kept[head.job].stages]
        if isinstance(head, ReadShuffle):
            feeders = [stage for side in head.sides for stage in self._feeders(side)]
            return [FromShuffle(feeders, self._partitions[number], ranged=isinstance(head.step, Sort))]
        portions = self._inputs[number].listing.portions
        if len(portions) > jobs.MAX_TASKS_PER_STAGE:
            raise UsageError(
                f"the input has {len(portions):,} splits, and the limit is {jobs.MAX_TASKS_PER_STAGE:,}: "
                "make them larger"
            )
        return [FromSplits([Split(dumps(each.split), each.size_bytes, each.hosts) for each in portions])]

    def _add_writing(self, finals: list[int], needs_survey: bool) -> list[int]:
        agreed = []
        if needs_survey:
            agreed.append(self._add("schema", FromReceipts(), "nothing", Params("agree"), receipts_of=finals))
        writes = [
            final
            if self._stages[final].output == "staged"
            else self._add("write", FromParts(final), "staged", Params(output="write"), receipts_of=agreed)
            for final in finals
        ]
        self._add(
            "commit", FromReceipts(), "commit", Params("commit"), receipts_of=agreed + writes, backups=False
        )
        return writes

    def _fingerprints(self) -> dict[str, str]:
        """Functions are left out on purpose: `resume` is for going on with mended code."""
        segments, ending = self._program.flow.segments, self._program.ending
        heads = [segment.head for segment in segments]
        inputs = [listed.listing.fingerprint for listed in self._inputs.values()]
        inputs += [head.job for head in heads if isinstance(head, ReadKept)]
        steps = [_shape(segment) for segment in segments]
        steps.append(type(self._writer).__name__ if isinstance(ending, Write) else repr(ending))
        steps += [stage.output for stage in self._stages]
        shuffles = [head.step for head in heads if isinstance(head, ReadShuffle)]
        routes = [step.partition_by for step in shuffles if isinstance(step, Reduce | Arrange)]
        partitioning = [*self._partitions.values(), *(route and route.behaviour for route in routes)]
        found = {"inputs": repr(inputs), "steps": repr(steps), "partitioning": repr(partitioning)}
        if isinstance(self._writer, DeferredWriter) and self._writer.needs_survey:
            # Finished tasks have reported their columns, in that format's terms.
            found["output format, key= or value="] = repr((self._writer.kind, self._writer.options["layout"]))
        return found


def _runs_user_code(segment: Segment) -> bool:
    match segment.head:
        case Read(custom=True) | ReadShuffle(Reduce(built_in=False)):
            return True
    return bool(segment.steps)


def _shape(segment: Segment) -> str:
    shape = [type(part).__name__ for part in (segment.head, *segment.steps)]
    match segment.head:
        case ReadShuffle(Reduce() as step, sides):
            shape.append(repr((sides, step.aggregate, bool(step.combine))))
        case ReadShuffle(Sort() | Join() as step, sides):
            shape.append(repr((sides, step.reverse if isinstance(step, Sort) else step.how)))
    return " ".join(shape)
