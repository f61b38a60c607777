"""Steps fused into segments. A segment runs within one task, and shuffles connect segments."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from aiomr.formats.contracts import Reader
from aiomr.plan.packed import Packed
from aiomr.plan.steps import Shuffle, Step
from aiomr.protocol.errors import UsageError

MAX_SEGMENTS = 1000


class Read(Struct, frozen=True):
    reader: Reader | Packed
    needs: Packed | None = None  # the modules that its records need
    custom: bool = False  # reading runs the user's code


class ReadKept(Struct, frozen=True):
    job: str


class ReadShuffle(Struct, frozen=True):
    step: Shuffle
    sides: tuple[tuple[int, ...], ...]  # the segments that feed it: two sides for a join, else one


class Segment(Struct, frozen=True):
    head: Read | ReadKept | ReadShuffle
    steps: tuple[Step, ...] = ()

    def moved(self, by: int) -> "Segment":
        if not isinstance(self.head, ReadShuffle):
            return self
        sides = tuple(tuple(number + by for number in side) for side in self.head.sides)
        return Segment(ReadShuffle(self.head.step, sides), self.steps)

    def packed(self) -> Iterator[Packed]:
        head = self.head.step if isinstance(self.head, ReadShuffle) else self.head
        for part in (head, *self.steps):
            yield from (value for value in astuple(part) if isinstance(value, Packed))


class Flow(Struct, frozen=True):
    """A flat list, so that a long chain needs no deep recursion. Segments read only earlier ones."""

    segments: tuple[Segment, ...]
    ends: tuple[int, ...]  # the segments whose records, in this order, are the dataset's

    @staticmethod
    def of(head: Read | ReadKept) -> "Flow":
        return Flow((Segment(head),), (0,))

    def then(self, step: Step) -> "Flow":
        segments = list(self.segments)
        for end in self.ends:
            segments[end] = replace(segments[end], steps=(*segments[end].steps, step))
        return Flow(tuple(segments), self.ends)


def union(flows: Sequence[Flow]) -> Flow:
    segments, sides = _side_by_side(flows)
    return Flow(segments, tuple(end for side in sides for end in side))


def shuffled(step: Shuffle, *flows: Flow) -> Flow:
    segments, sides = _side_by_side(flows)
    return Flow((*segments, Segment(ReadShuffle(step, sides))), (len(segments),))


def _side_by_side(flows: Sequence[Flow]) -> tuple[tuple[Segment, ...], tuple[tuple[int, ...], ...]]:
    segments: list[Segment] = []
    sides = []
    for flow in flows:
        start = len(segments)
        segments += (segment.moved(start) for segment in flow.segments) if start else flow.segments
        sides.append(tuple(end + start for end in flow.ends))
    if len(segments) >= MAX_SEGMENTS:
        raise UsageError(
            f"a job may have at most {MAX_SEGMENTS} stages. A dataset that is used twice is computed twice: "
            "in a loop, keep each round's result with .run().dataset()"
        )
    return tuple(segments), tuple(sides)
