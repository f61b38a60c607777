"""The shape that a step's pairs have had so far, and a loop written for that shape.

The loop takes a pair apart, checks each part's exact type and appends it to that part's own list. So
tuples and dicts of plain values need no copy and no second pass, which makes them several times cheaper.
The loop's source holds only generated names: users' types and field names reach it as variables.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from aiomr.records.capture import IMMUTABLE
from aiomr.records.columns import MAX_DEPTH, MAX_FIELDS, Column, Fields, Objects, Repeated
from aiomr.records.instances import Instances, is_plain_dataclass, is_plain_named_tuple
from aiomr.runner.streams import Pairs, as_pair


class Constant(NamedTuple):
    """One object, such as the 1 of a count."""

    value: bool | int | None


class Kind(NamedTuple):
    """Of one type, and safe to keep as it is."""

    kind: type


class Anything(NamedTuple):
    """Goes through `take`, which checks or copies it."""

    take: Callable[[Any], Any]


class Parts(NamedTuple):
    """A tuple or named tuple or, with `names`, a dict or dataclass."""

    parts: tuple["Shape", ...]
    names: tuple[str, ...] | None
    kind: type


Shape = Constant | Kind | Anything | Parts

# Appends the parts of pairs to the lists. Returns the first pair that does not fit, or None at their end,
# or FULL as soon as large values have added up to the given bytes.
Loop = Callable[[Pairs, list[list[Any]], float], Any]
FULL = object()
LARGE_BYTES = 512


class Side(NamedTuple):
    """How keys, or values, may be kept."""

    take: Callable[[Any], Any]
    constants: bool = False
    dicts: bool = True
    trusted: bool = False  # any type is safe to keep

    def shape_of(self, item: Any, depth: int = 0) -> Shape:
        kind = type(item)
        # Only objects whose identity follows from their value, so that every run finds the same shape.
        if self.constants and (item is None or kind is bool or (kind is int and 0 <= item <= 256)):
            return Constant(item)
        state = self._state_of(item)
        if state and len(state) <= MAX_FIELDS and depth < MAX_DEPTH:
            names = tuple(state) if type(state) is dict else None
            parts = (self.shape_of(part, depth + 1) for part in (state.values() if names else state))
            return Parts(tuple(parts), names, kind)
        return Kind(kind) if self.trusted or kind in IMMUTABLE else Anything(self.take)

    def _state_of(self, item: Any) -> Any:
        """The tuple or dict that an item can be rebuilt from, if there is one."""
        kind = type(item)
        if kind is tuple:
            return item
        if kind is dict:
            return item if self.dicts and all(type(name) is str for name in item) else None
        if kind in IMMUTABLE or not ((named := is_plain_named_tuple(kind)) or is_plain_dataclass(item)):
            return None
        self.take(item)  # raises, while the record is known, if its class cannot be kept
        return tuple(item) if named else vars(item)

    def widened(self, old: Shape, new: Shape) -> Shape:
        """A shape that fits both. It can be widened only a few times."""
        match old, new:
            case Constant(a), Constant(b) if a is b:
                return old
            case Parts(a, names, whole), Parts(b) if len(a) == len(b) and old[1:] == new[1:]:
                return Parts(tuple(map(self.widened, a, b)), names, whole)
        kind = _kind_of(old)
        return Kind(kind) if kind and kind is _kind_of(new) else Anything(self.take)


def _kind_of(shape: Shape) -> type | None:
    if isinstance(shape, Constant):
        return type(shape.value)
    return shape.kind if isinstance(shape, Kind) else None


def column_of(shape: Shape, lists: Iterator[list[Any]], rows: int) -> Column:
    match shape:
        case Constant(value):
            return Repeated(value, rows)
        case Parts(parts, names, kind):
            fields = Fields([column_of(part, lists, rows) for part in parts], names)
            return fields if kind in (tuple, dict) else Instances(kind, fields)
    return Objects(next(lists), _kind_of(shape))


def loop_for(key: Shape, value: Shape) -> tuple[Loop, int]:
    """The loop, and how many lists it fills."""
    source = _Source()
    source.add(key, "key")
    source.add(value, "value")
    keeping = *source.takes, *(f"all_{name}.append({name})" for name in source.kept), *source.weighing
    loop = _compiled(tuple(source.checks), keeping, tuple(source.kept), len(source.known))
    return functools.partial(loop, source.known), len(source.kept)


class _Source:
    def __init__(self) -> None:
        self.checks: list[str] = []
        self.takes: list[str] = []  # after every check, and before anything is appended
        self.kept: list[str] = []
        self.weighing: list[str] = []
        self.known: list[Any] = []

    def add(self, shape: Shape, name: str) -> None:
        match shape:
            case Constant(value):
                self.checks.append(f"if {name} is not {self._known(value)}: return pair")
            case Kind(kind):
                self.checks.append(f"if type({name}) is not {self._known(kind)}: return pair")
                self._keep(name, "len" if kind in (str, bytes) else None)
            case Anything(take):
                self.takes.append(f"if type({name}) not in IMMUTABLE: {name} = {self._known(take)}({name})")
                self._keep(name, "getsizeof")
            case Parts():
                self._add_parts(shape, name)

    def _keep(self, name: str, measure: str | None) -> None:
        self.kept.append(name)
        if measure and name.startswith("value"):
            spend = f"(left_bytes := left_bytes - {measure}({name})) < 0"
            self.weighing.append(f"if {measure}({name}) > {LARGE_BYTES} and {spend}: return FULL")

    def _add_parts(self, shape: Parts, name: str) -> None:
        parts, names, kind = shape
        members = [f"{name}_{number}" for number in range(len(parts))]
        self.checks.append(f"if type({name}) is not {self._known(kind)}: return pair")
        if names and kind is not dict:
            self.checks.append(f"{name} = {name}.__dict__")
        if names:
            self.checks.append(f"{', '.join(members)}, = {name}")
            for member, field in zip(members, map(self._known, names), strict=True):
                differs = f"type({member}) is not str or {member} != {field}"
                self.checks.append(f"if {member} is not {field} and ({differs}): return pair")
        self.checks.append(f"{', '.join(members)}, = {name}{'.values()' if names else ''}")
        for member, part in zip(members, parts, strict=True):
            self.add(part, member)

    def _known(self, thing: Any) -> str:
        self.known.append(thing)
        return f"known_{len(self.known) - 1}"


_TEMPLATE = """
def loop(known, pairs, lists, left_bytes, type=type, tuple=tuple, len=len):
    {known}, = known
    {lists}, = lists
    for pair in pairs:
        if type(pair) is not tuple:
            pair = as_pair(pair)
        try:
            key, value = pair
            {checks}
        except ValueError:
            return pair
        {keeping}
"""


@functools.lru_cache(maxsize=256)
def _compiled(
    checks: tuple[str, ...], keeping: tuple[str, ...], kept: tuple[str, ...], known: int
) -> Callable[..., Any]:
    source = _TEMPLATE.format(
        known=", ".join(f"known_{number}" for number in range(known)),
        lists=", ".join(f"all_{name}" for name in kept),
        checks=("\n" + " " * 12).join(checks),
        keeping=("\n" + " " * 8).join(keeping),
    )
    namespace: dict[str, Any] = {
        "as_pair": as_pair,
        "IMMUTABLE": IMMUTABLE,
        "FULL": FULL,
        "getsizeof": sys.getsizeof,
    }
    exec(compile(source, f"{__file__}:loop", "exec"), namespace)
    return namespace["loop"]  # type: ignore[no-any-return]
