"""Pickling users' keys and values."""

import io
import pickle
import sys
from datetime import date, datetime
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import cloudpickle

from aiomr.records.script_code import ID_OF, CodePickler, class_of, defines_class, note_name

_holding_script_code: WeakSet[type] = WeakSet()
_pickled_classes: WeakKeyDictionary[type, bytes] = WeakKeyDictionary()


def dumps(value: Any) -> bytes:
    """Pickle for another process. Classes of the user's script travel with their instances."""
    file = io.BytesIO()
    _ValuePickler(file, 5).dump(value)
    return file.getvalue()


class _ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, type):
            return super().reducer_override(obj)
        if obj not in _pickled_classes:
            note_name(obj)
            reduced = super().reducer_override(obj)
            if not defines_class(reduced):
                return reduced
            file = io.BytesIO()
            CodePickler(file, 5).dump(obj)
            _pickled_classes[obj] = file.getvalue()
        return script_class, (ID_OF[obj], _pickled_classes[obj])


def script_class(class_id: str, pickled: bytes) -> Any:
    """Stored records refer to this function by name."""
    return class_of(class_id, pickled)


class _LocalPickler(pickle.Pickler):
    """Pickles for this process alone, so classes and functions need not be written out."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 5)
        self.code: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and obj is not _held:
            self.code.append(obj)
            return _held, (len(self.code) - 1,)
        return NotImplemented


class _LocalUnpickler(pickle.Unpickler):
    code: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _held.__name__):
            return self.code.__getitem__
        return super().find_class(module, name)


def _held(index: int) -> Any:
    """Stands in a local pickle for a class or function. `_LocalUnpickler` replaces it."""
    raise pickle.UnpicklingError("a local pickle has left its process")


def deep_copy(value: Any) -> Any:
    """A copy such as another process would get."""
    if type(value) not in _holding_script_code:
        try:
            return pickle.loads(pickle.dumps(value, 5))
        except (pickle.PicklingError, AttributeError):  # plain pickle cannot find a class or function
            if type(value).__module__ != "builtins":
                _holding_script_code.add(type(value))
    file = io.BytesIO()
    pickler = _LocalPickler(file)
    pickler.dump(value)
    file.seek(0)
    unpickler = _LocalUnpickler(file)
    unpickler.code = pickler.code
    return unpickler.load()


def held_bytes(value: Any) -> int:
    """About how much memory a value holds, with all that it refers to."""
    kind = type(value)
    if kind in (str, bytes, int, float, bool, type(None), date, datetime):
        return sys.getsizeof(value) + 8
    file = io.BytesIO()
    _LocalPickler(file).dump(value)
    # Small objects take several times their pickle; the buffer of an array takes its own size.
    return 100 + file.tell() * (1 if hasattr(value, "nbytes") else 4)


class _StablePickler(pickle.Pickler):
    unshared: "_Unshared"

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and obj is not str:
            return str, (obj.__qualname__,)
        return NotImplemented


class _Unshared:
    """Pickles with no memo, so which objects are shared makes no difference, but may make for much work."""

    def __init__(self, has_sets: bool, limit_bytes: int) -> None:
        self._has_sets, self._left_bytes = has_sets, limit_bytes
        self._parts: list[Any] = []

    def dumps(self, value: Any) -> bytes:
        start = len(self._parts)
        pickler = (_SetSortingPickler if self._has_sets else _StablePickler)(self, 5)
        pickler.fast, pickler.unshared = True, self
        pickler.dump(value)
        data = b"".join(self._parts[start:])
        del self._parts[start:]
        return data

    def write(self, data: Any) -> None:
        self._parts.append(bytes(data))
        self._left_bytes -= len(self._parts[-1])
        if self._left_bytes < 0:
            raise OverflowError


class _SetSortingPickler(_StablePickler):
    def persistent_id(self, obj: Any) -> Any:
        return sorted(map(self.unshared.dumps, obj)) if isinstance(obj, set | frozenset) else None


def stable_bytes(value: Any, has_sets: bool = True, limit_bytes: int = 1 << 20) -> bytes:
    """Bytes that an equal value gives again in another run of the script, unlike `dumps`.

    For one that holds itself, or takes more than `limit_bytes` written out, that is only likely.
    """
    try:
        return _Unshared(has_sets, limit_bytes).dumps(value)
    except (RecursionError, ValueError, OverflowError):
        file = io.BytesIO()
        _StablePickler(file, 5).dump(value)
        return file.getvalue()
