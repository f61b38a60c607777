"""Moving between NumPy, Arrow and Python without copies, and without pyarrow importing pandas."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

TEXT = pa.large_string()
BINARY = pa.large_binary()


class _PandasHider:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _keep_pandas_unloaded() -> None:
    """pyarrow imports pandas at its first conversion, which triples a runner's start-up and memory.

    It looks only once, so let it look while pandas is hidden. Calls that need pandas still import it.
    """
    sys.meta_path.insert(0, _PandasHider)
    try:
        pa.array([], BINARY)
    finally:
        sys.meta_path.remove(_PandasHider)


_keep_pandas_unloaded()


def from_numpy(array: NDArray[Any]) -> Any:
    """An Arrow array over a NumPy array of integers or floats."""
    buffer = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, buffer])


def to_numpy(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """A read-only view of a fixed-width Arrow array with no nulls."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def offsets(strings: Any) -> NDArray[np.int64]:
    """Where each string starts in `content(strings)`, and where the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, strings.offset * 8)


def content(strings: Any) -> NDArray[np.uint8]:
    """The bytes under an array of strings. For a slice, that is more than its own."""
    return np.frombuffer(strings.buffers()[2] or b"", np.uint8)


def strings(kind: Any, starts: NDArray[np.int64], data: Any) -> Any:
    """The inverse of `offsets` and `content`."""
    return pa.Array.from_buffers(kind, len(starts) - 1, [None, pa.py_buffer(starts), pa.py_buffer(data)])


def from_texts(texts: list[str]) -> Any:
    return pa.array(texts, TEXT)
