"""A job's surroundings in a runner: its own modules and its working folder.

One runner serves many jobs, and two of them may bring different modules of one name. So a job's modules
are in `sys.modules` only while one of its attempts runs.
"""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path, PurePosixPath
from types import CodeType, ModuleType

from aiomr.plan.packed import Module
from aiomr.protocol.errors import UsageError


@functools.lru_cache(maxsize=1024)
def _compiled(source: bytes, path: str) -> CodeType:
    """Each job imports its modules afresh, but they seldom change between jobs."""
    return compile(source, path, "exec", dont_inherit=True)


class _Loader(SourceLoader):
    def __init__(self, path: str, source: bytes) -> None:
        self._path, self._source = path, source

    def get_filename(self, name: str | None = None) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return self._source if path == self._path else Path(path).read_bytes()

    def get_code(self, name: str) -> CodeType:
        return _compiled(self._source, self._path)

    def line(self, number: int) -> str:
        return b"".join(self._source.split(b"\n")[number - 1 : number]).decode(errors="replace")


class Workspace:
    def __init__(self, modules: dict[str, Module], folder: str) -> None:
        self.modules = modules
        self._folder = folder
        self._roots = {name.partition(".")[0] for name in modules}
        self._imported: dict[str, ModuleType] = {}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        module = self.modules.get(name)
        if module is None:
            return None
        # Its file keeps the client's path, so that data beside it is found wherever that path exists.
        location = os.path.join(self._folder, module.path)
        if module.source is not None:
            return spec_from_file_location(name, location, loader=_Loader(location, module.source))
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [location]
        return spec

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        displaced = self._swap(self._imported)
        sys.meta_path.insert(0, self)
        try:
            with contextlib.chdir(self._folder):
                yield
        finally:
            sys.meta_path.remove(self)
            self._imported = self._swap(displaced)

    def _swap(self, incoming: dict[str, ModuleType]) -> dict[str, ModuleType]:
        if not self._roots:
            return {}
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._roots]
        outgoing = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(incoming)
        return outgoing


def unpacked(job_dir: str, files: dict[str, bytes]) -> str:
    """The folder that holds a job's files. The first runner to need it makes it, whole or not at all."""
    folder = os.path.join(job_dir, "files")
    if os.path.isdir(folder):
        return folder
    draft = tempfile.mkdtemp(dir=job_dir)
    try:
        for name, content in files.items():
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise UsageError(f"the file name {name!r} leads out of the job's folder")
            path = Path(draft, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o700)  # a side file may be a program
        os.rename(draft, folder)
    except OSError:
        if not os.path.isdir(folder):
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder
