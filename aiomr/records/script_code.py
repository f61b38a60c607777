"""Functions and classes that no other process can import, and so travel whole.

cloudpickle gives each such class an id, and a process makes one class for each id. A class at the top of a
script also has its name in its id, so that records of an earlier run of the script get today's class.
"""

import contextlib
import functools
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from enum import EnumType
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakSet

import cloudpickle
from cloudpickle.cloudpickle import (
    _DYNAMIC_CLASS_TRACKER_BY_CLASS,
    _DYNAMIC_CLASS_TRACKER_BY_ID,
    _class_setstate,
    _make_skeleton_class,
)

ID_OF, CLASS_OF = _DYNAMIC_CLASS_TRACKER_BY_CLASS, _DYNAMIC_CLASS_TRACKER_BY_ID
CACHED_FUNCTION = type(functools.cache(len))

_DISPATCHING = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_RANDOM_STATES = (("random", "_inst"), ("numpy.random.mtrand", "_rand"))
_own_classes: WeakSet[type] = WeakSet()


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle, with what it would lose, refuse or wrongly copy."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, CACHED_FUNCTION) and not _importable(obj):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if type(obj) is FunctionType and obj.__code__ is _DISPATCHING and not _importable(obj):
            return _dispatching, (dict(vars(obj)["registry"]),)
        if type(obj) is functools.cached_property:  # it holds a lock in Python 3.11
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if type(obj).__name__ in ("Random", "RandomState"):
            # After `from random import choice`, a copy of the state would give every runner the same numbers.
            for module, name in _RANDOM_STATES:
                if obj is getattr(sys.modules.get(module), name, None):
                    return getattr, (sys.modules[module], name)
        if isinstance(obj, type):
            note_name(obj)
        reduced = super().reducer_override(obj)
        if not defines_class(reduced):
            return reduced
        if reduced[0] is _make_skeleton_class:
            namespace = reduced[1][3]
            namespace["__qualname__"] = obj.__qualname__  # which tells the keys of two classes apart
            if vars(obj).get("__slots__"):  # or its instances there would not fit the class here
                namespace["__slots__"] = vars(obj)["__slots__"]
        return *reduced[:2], (reduced[2], _member_attributes(obj)), None, None, _fill_class


def defines_class(reduced: Any) -> bool:
    return (
        reduced is not NotImplemented and len(reduced) == 6 and reduced[5] in (_class_setstate, _fill_class)
    )


def note_name(kind: type) -> None:
    if kind not in ID_OF and (label := _label(kind)):
        ID_OF[kind] = f"{label}#{os.urandom(16).hex()}"
        CLASS_OF[ID_OF[kind]] = kind


def own(kind: type) -> None:
    """This process has the original, which loading a copy must not change."""
    _own_classes.add(kind)


def _member_attributes(kind: type) -> dict[str, dict[str, Any]]:
    """What an enum's own `__init__` has given each member."""
    members: Any = kind.__members__ if isinstance(kind, EnumType) else {}
    return {
        name: {key: value for key, value in vars(member).items() if not key[0] == key[-1] == "_"}
        for name, member in members.items()
    }


def _fill_class(kind: type, state: tuple[Any, dict[str, dict[str, Any]]]) -> None:
    if kind not in _own_classes:
        _class_setstate(kind, state[0])
        for name, attributes in state[1].items():
            vars(getattr(kind, name)).update(attributes)


def class_of(class_id: str, pickled: bytes) -> Any:
    """A record's class: the one that this process has for it, or else the record's copy."""
    known = CLASS_OF.get(class_id)
    if known is None and (label := class_id.rpartition("#")[0]):
        in_script = getattr(sys.modules.get("__main__"), label.partition(" ")[0], None)
        if isinstance(in_script, type) and _label(in_script) == label:
            return in_script
        namesakes = [kind for other, kind in CLASS_OF.items() if other.rpartition("#")[0] == label]
        known = namesakes[-1] if namesakes else None
    return pickle.loads(pickled) if known is None else known


def _label(kind: type) -> str:
    """The name of a class at the top of a script or job file, with its fields if it has fixed ones."""
    name = kind.__qualname__
    if kind.__module__ == "__main__":
        at_top = getattr(sys.modules.get("__main__"), name, None) is kind
    else:
        at_top = kind.__module__ == "__job__" and "." not in name
    if not at_top:
        return ""
    fields = (vars(kind).get(each, ()) for each in ("_fields", "__dataclass_fields__", "_member_names_"))
    return f"{name} {[list(names) for names in fields if isinstance(names, tuple | list | dict)]}"


@contextlib.contextmanager
def classes_apart(classes: dict[str, type]) -> Iterator[None]:
    """Know only these classes for a while, and add new ones to them: two jobs must not share a class."""
    outer = dict(CLASS_OF)
    CLASS_OF.clear()
    CLASS_OF.update(classes)
    try:
        yield
    finally:
        classes.update(CLASS_OF)
        CLASS_OF.clear()
        CLASS_OF.update(outer)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _dispatching(registry: dict[type, Callable[..., Any]]) -> Any:
    function = functools.singledispatch(registry[object])
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function


def _importable(function: Any) -> bool:
    module = sys.modules.get(function.__module__) if function.__module__ != "__main__" else None
    return getattr(module, getattr(function, "__qualname__", ""), None) is function
