"""A user's function or object, as it was when its step was added, with the code that it needs."""

import importlib
import pickle
from typing import Any

from msgspec import Struct


class Module(Struct, frozen=True):
    """A module of the user's own, which workers do not have."""

    path: str  # on the client, or relative to the task's working folder; for a namespace package, its folder
    source: bytes | None  # None for a namespace package


class Packed(Struct, frozen=True):
    data: bytes
    modules: dict[str, Module] = {}
    # The plain variables of those modules, pickled: the script may have set them after importing.
    variables: dict[tuple[str, str], bytes] = {}
    # For tracebacks: the text of functions that travel without their file, by file name and line number.
    lines: dict[tuple[str, int], str] = {}
    behaviour: str = ""  # of a partitioning function: the same in every run of an unchanged script
    has_classes: bool = False  # that travel whole

    def load(self, set_variables: bool = True) -> Any:
        for (module_name, name), data in self.variables.items() if set_variables else ():
            namespace, value = vars(importlib.import_module(module_name)), pickle.loads(data)
            # An unchanged list or dict keeps its identity, as other objects of the module may share it.
            if name not in namespace or type(namespace[name]) is not type(value) or namespace[name] != value:
                namespace[name] = value
        return pickle.loads(self.data) if self.data else None
