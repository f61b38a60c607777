"""Capturing the user's functions, with the variables and the modules that they use."""

import functools
import io
import linecache
import operator
import os
import pickle
import sys
from collections.abc import Iterator
from datetime import timezone
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

from aiomr.client import local_modules
from aiomr.plan.packed import Module, Packed
from aiomr.protocol.errors import UsageError
from aiomr.records import script_code
from aiomr.records.capture import IMMUTABLE
from aiomr.records.pickling import script_class, stable_bytes
from aiomr.records.script_code import CACHED_FUNCTION

MAX_SHOWN_DEPTH = 6
MAX_COMPARED_PARTS = 200


class Packer:
    """Pickles objects, and notes what code they need."""

    def __init__(self) -> None:
        self.referred: set[str] = set()  # modules that are imported to unpickle
        self.imported: set[str] = set()  # those that the functions import when they run
        self.lines: dict[tuple[str, int], str] = {}
        self.classes: dict[
            type, bytes
        ] = {}  # those that travel whole, with their pickle if records have them

    def dumps(self, thing: Any, what: str, records: bool = False) -> bytes:
        file = io.BytesIO()
        try:
            (_RecordPickler if records else _Pickler)(file, self).dump(thing)
        except Exception as error:
            path, culprit = _unpicklable_part(thing, 0)
            raise UsageError(_cannot_send(what, path, culprit, error)) from None
        return file.getvalue()

    def packed(self, data: bytes, behaviour: str = "") -> Packed:
        modules = local_modules.with_imports(self.referred | self.imported)
        variables = {key: value for name in modules for key, value in _variables(name)}
        return Packed(data, modules, variables, self.lines, behaviour, bool(self.classes))


def pack(thing: Any, what: str, behaviour: str = "") -> Packed:
    packer = Packer()
    return packer.packed(packer.dumps(thing, what), behaviour)


def job_file_code(path: str | os.PathLike[str]) -> dict[str, bytes]:
    """A job file and the modules beside it that it imports, by their paths from its folder."""
    file = Path(path).resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the job file {path}: {error.strerror}") from None
    modules = local_modules.with_imports(local_modules.imported_by_source(source, ""), [str(file.parent)])
    code = {os.path.relpath(module.path, file.parent): module.source for module in modules.values()}
    return {name: text for name, text in code.items() if text is not None} | {file.name: source}


def modules_in(code: dict[str, bytes]) -> dict[str, Module]:
    """The modules that some files would be if their folder were on `sys.path`."""
    modules = {}
    for path, source in code.items():
        *folders, stem = path.removesuffix(".py").split("/")
        if path.endswith(".py") and [*folders, stem][0] not in sys.stdlib_module_names | {
            "aiomr",
            "__main__",
        }:
            modules[".".join(folders if stem == "__init__" else [*folders, stem])] = Module(path, source)
            for depth in range(1, len(folders) + 1):
                modules.setdefault(".".join(folders[:depth]), Module("/".join(folders[:depth]), None))
    return modules


class _Pickler(script_code.CodePickler):
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file, 5)
        self._packer = packer

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, io.TextIOWrapper) and obj not in (sys.stdout, sys.stderr):
            raise TypeError("it is an open file")  # cloudpickle would send a copy of its content
        reduced = super().reducer_override(obj)
        if isinstance(obj, ModuleType):
            self._packer.referred.add(obj.__name__)
        elif isinstance(obj, type | FunctionType | CACHED_FUNCTION) and reduced is NotImplemented:
            self._packer.referred.add(obj.__module__)
        elif isinstance(obj, FunctionType):
            self._note(obj)
        elif isinstance(obj, type) and script_code.defines_class(reduced):
            script_code.own(obj)
            self._packer.classes.setdefault(obj, b"")
        return reduced

    def _note(self, function: FunctionType) -> None:
        code = function.__code__
        self._packer.imported.update(
            local_modules.imported_by(code, function.__globals__.get("__package__") or "")
        )
        linecache.checkcache(code.co_filename)  # a runner loads many job files of one name
        text = linecache.getlines(code.co_filename)
        for number in {line for inner in _codes(code) for *_, line in inner.co_lines() if line}:
            if number <= len(text):
                self._packer.lines[code.co_filename, number] = text[number - 1]


class _RecordPickler(_Pickler):
    """Records may outlive their job, by `resume`, so they use the class of the job that reads them."""

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, type):
            return super().reducer_override(obj)
        classes = self._packer.classes
        if not classes.get(obj):
            reduced = super().reducer_override(obj)
            if obj not in classes:
                return reduced
            file = io.BytesIO()
            _Pickler(file, self._packer).dump(obj)
            classes[obj] = file.getvalue()
        return script_class, (script_code.ID_OF[obj], classes[obj])


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def behaviour_of(function: Any) -> str:
    """What a function does, as far as the user's own code and plain variables show."""
    return xxhash.xxh3_64_hexdigest(stable_bytes(_behaviour(function, {})))


def _behaviour(thing: Any, seen: dict[int, Any]) -> Any:
    if _plain_pickle(thing) is not None:
        return thing
    if isinstance(thing, ModuleType | type) or id(thing) in seen:
        return getattr(thing, "__name__", "")
    seen[id(thing)] = thing
    if isinstance(thing, operator.itemgetter | operator.attrgetter | operator.methodcaller):
        return repr(thing)
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_names, [_behaviour(value, seen) for value in thing.co_consts]
    if not isinstance(thing, FunctionType):
        code = [getattr(thing, "__qualname__", type(thing).__qualname__), vars(type(thing)).get("__call__")]
    elif local_modules.is_local(thing.__code__.co_filename):
        code = [thing.__code__]
    else:
        return thing.__qualname__
    parts = [*code, *(part for _, part in sorted(_parts(thing), key=operator.itemgetter(0)))]
    return [_behaviour(part, seen) for part in parts if len(seen) < MAX_COMPARED_PARTS]


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:  # not called for the built-in scalars and containers
        kind = obj if isinstance(obj, type) else type(obj)
        if kind in IMMUTABLE or kind is timezone or issubclass(kind, PurePath):
            return NotImplemented
        raise pickle.PicklingError


def _plain_pickle(value: Any) -> bytes | None:
    file = io.BytesIO()
    try:
        _PlainPickler(file, 5).dump(value)
    except (pickle.PicklingError, RecursionError):
        return None
    return file.getvalue()


def _variables(module_name: str) -> Iterator[tuple[tuple[str, str], bytes]]:
    """Other objects are as importing the module makes them, since a copy would lose its identity."""
    for name, value in list(getattr(sys.modules.get(module_name), "__dict__", {}).items()):
        if not name.startswith("__") and not isinstance(value, type) and (data := _plain_pickle(value)):
            yield (module_name, name), data


def _parts(thing: Any) -> Iterator[tuple[str, Any]]:
    """What an object is pickled with, by the names that the user knows."""
    if isinstance(thing, FunctionType):
        used = {name for code in _codes(thing.__code__) for name in code.co_names}
        yield from ((name, value) for name, value in thing.__globals__.items() if name in used)
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            if repr(cell).endswith("empty>"):
                continue
            yield name, cell.cell_contents
        positional = thing.__code__.co_varnames[: thing.__code__.co_argcount]
        yield from zip(reversed(positional), reversed(thing.__defaults__ or ()), strict=False)
        yield from (thing.__kwdefaults__ or {}).items()
    elif isinstance(thing, functools.partial):
        yield from (
            ("", thing.func),
            *(("an argument of partial", arg) for arg in thing.args),
            *thing.keywords.items(),
        )
    elif hasattr(thing, "__func__"):
        yield from (("self", getattr(thing, "__self__", None)), ("", thing.__func__))
    elif isinstance(thing, dict):
        yield from ((f"[{key!r}]", value) for key, value in thing.items())
    elif isinstance(thing, list | tuple):
        yield from ((f"[{index}]", value) for index, value in enumerate(thing))
    elif not isinstance(thing, io.IOBase):
        yield from (
            (f".{name}", value) for name, value in getattr(thing, "__dict__", {}).items() if name[:2] != "__"
        )


def _unpicklable_part(thing: Any, depth: int) -> tuple[str, Any]:
    """The name and the value of the innermost part that cannot be pickled."""
    for name, part in _parts(thing) if depth < MAX_SHOWN_DEPTH else ():
        if part is thing or type(part) in IMMUTABLE:
            continue
        try:
            _Pickler(io.BytesIO(), Packer()).dump(part)
        except Exception:
            path, culprit = _unpicklable_part(part, depth + 1)
            return (path if isinstance(part, FunctionType) else name + path), culprit
    return "", thing


def _cannot_send(what: str, path: str, culprit: Any, error: Exception) -> str:
    kind = type(culprit).__name__
    if not path or path.startswith("["):
        return f"{what} cannot be sent to workers: a {kind} cannot be pickled ({error})"
    return (
        f"{what} cannot be sent to workers: it uses `{path.lstrip('.')}`, a {kind}, which cannot be pickled "
        f"({error}). Make it inside the function, or in a function decorated with @aiomr.once"
    )
