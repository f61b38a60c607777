"""Finding the user's own modules: those that workers cannot be expected to have installed."""

import dis
import functools
import os
import site
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType

from aiomr.plan.packed import Module

_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        os.path.dirname(os.__file__),
        site.getusersitepackages(),
        os.path.dirname(__file__) + "/..",
    )
    for folder in (os.path.abspath(folder), os.path.realpath(folder))
)
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]


def is_local(path: object) -> bool:
    if not isinstance(path, str) or path.startswith(_INSTALLED):
        return False
    return "/site-packages/" not in path and "/dist-packages/" not in path


def with_imports(names: Iterable[str], search_path: Sequence[str] | None = None) -> dict[str, Module]:
    """The local modules among `names`, their packages, and all that they import, even inside functions."""
    found: dict[str, Module] = {}
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        if module := _module(name, search_path):
            found[name] = module
            parent = name.rpartition(".")[0]
            package = name if module.path.endswith("__init__.py") else parent
            waiting += [parent, *imported_by_source(module.source or b"", package)]
    return found


def imported_by(code: CodeType, package: str) -> Iterator[str]:
    """Every name that may be a module which this code imports."""
    if _IMPORT_NAME in code.co_code[::2]:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME:
                base = package.rsplit(".", level.argval - 1)[0] if level.argval else ""
                name = f"{base}.{step.argval}".strip(".")
                yield from (name, *(f"{name}.{member}" for member in members.argval or ()))
    dynamic = "import_module" in code.co_names or "__import__" in code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imported_by(constant, package)
        elif dynamic and isinstance(constant, str):
            yield constant


@functools.lru_cache(maxsize=4096)
def imported_by_source(source: bytes, package: str) -> list[str]:
    try:
        return list(imported_by(compile(source, "", "exec", dont_inherit=True), package))
    except (SyntaxError, ValueError):  # reported, with its place, if a task does import it
        return []


def _module(name: str, search_path: Sequence[str] | None) -> Module | None:
    root = name.partition(".")[0]
    if not root or root in ("__main__", "aiomr") or root in sys.stdlib_module_names:
        return None
    spec = _spec(name, search_path)
    if spec is None:
        return None
    if spec.origin is None:
        folders = list(spec.submodule_search_locations or ())
        return Module(folders[0], None) if folders and all(map(is_local, folders)) else None
    if not spec.origin.endswith(".py") or not is_local(spec.origin) or not os.path.isfile(spec.origin):
        return None
    return Module(os.path.abspath(spec.origin), Path(spec.origin).read_bytes())


def _spec(name: str, search_path: Sequence[str] | None) -> ModuleSpec | None:
    """Finds a module without running it or its packages."""
    if search_path is None and (loaded := sys.modules.get(name)):
        return getattr(loaded, "__spec__", None)
    parent, _, last = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name, search_path)
    package = _spec(parent, search_path)
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec(last, folders) if folders and is_local(folders[0]) else None
