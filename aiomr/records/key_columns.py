"""`keys.encode` and `keys.partition_of` for whole columns. A property test holds the two equal."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aiomr.records import arrow, keys
from aiomr.records.columns import Column, Fields, Numbers, Repeated, Strings
from aiomr.records.instances import Instances

_NUMBER = np.dtype([("tag", "u1"), ("floor", ">u8"), ("whole", ">u2"), ("flag", "u1")])
_NUMBER_TAGS = {"<M8[D]": keys.DATE, "<M8[us]": keys.DATETIME}
_SIGN = np.uint64(1 << 63)
_PRIME = np.uint64(keys.HASH_PRIME)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_HASH_CHUNK_ROWS = 1 << 14  # keeps the temporaries in the processor's cache
_FEW_ROWS = 24  # fewer than this are quicker one by one


def encode(column: Column, nested: bool = False) -> Any:
    """An Arrow array of each key's encoding."""
    match column:
        case Strings(array):
            tag, array = keys.TEXT if column.is_text else keys.BYTES, array.view(arrow.BINARY)
            if not nested:
                return _joined(tag, array)
            offsets = arrow.offsets(array)
            if not arrow.content(array)[offsets[0] : offsets[-1]].all():
                array = pc.replace_substring(array, b"\0", keys.ESCAPED_ZERO)
            return _joined(tag, array, keys.STRING_END)
        case Numbers(array):
            return _numbers(array)
        case Fields(fields, None):
            return _joined(keys.TUPLE, *(encode(field, nested=True) for field in fields), keys.END)
        case Instances(kind):
            keys.encode(column.slice(0, 1).to_list()[0] if column else None)  # refuses a class that is no key
            head = keys.TUPLE if issubclass(kind, tuple) else keys.RECORD + keys.class_name(kind)
            return _joined(head, *(encode(field, nested=True) for field in column.fields), keys.END)
        case Repeated():
            return encode(column.spread(), nested)
    return pa.array(_one_by_one(column.to_list(), nested), arrow.BINARY)


def ordinals(column: Column, reverse: bool) -> Any:
    """Bytes whose ascending order is the keys' order, or its reverse. Comparable between columns."""
    if not reverse:
        return encode(column)
    encoded = encode(column, nested=True)
    return arrow.strings(arrow.BINARY, arrow.offsets(encoded), ~arrow.content(encoded))


def partitions_of(column: Column, partitions: int) -> NDArray[np.uint64]:
    if isinstance(column, Strings):
        tag = (keys.TEXT if column.is_text else keys.BYTES)[0]
        residues = _modulo((_residues(column.array) << np.uint64(8)) + np.uint64(tag))
    else:
        residues = _residues(encode(column))
    residues *= np.uint64(keys.HASH_MIXER)
    residues >>= np.uint64(32)
    residues *= np.uint64(partitions)
    residues >>= np.uint64(32)
    return residues


def words(strings: Any, skip_bytes: int) -> NDArray[np.uint64]:
    """Eight bytes of each string after the first `skip_bytes`, little endian, and zero past its end."""
    offsets = arrow.offsets(strings)
    starts = offsets[:-1] + skip_bytes
    return _words_at(arrow.content(strings), starts, offsets[1:] - starts)


def _words_at(
    data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> NDArray[np.uint64]:
    if len(data) < 8:
        data = np.concatenate([data, np.zeros(8, np.uint8)])
    last = len(data) - 8
    unaligned: NDArray[np.uint64] = np.ndarray(last + 1, "<u8", data, 0, 1)
    found = unaligned[np.minimum(starts, last)]
    late = np.flatnonzero(starts > last)
    found[late] >>= (starts[late] - last).astype(np.uint64) * np.uint64(8)
    found &= _LOW_BYTES.take(lengths, mode="clip")
    return found


def _modulo(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    numbers -= numbers // _PRIME * _PRIME  # NumPy vectorises // by a constant, but not %
    return numbers


def _residues(strings: Any) -> NDArray[np.uint64]:
    """Each string as a little-endian integer, modulo the prime."""
    offsets, data = arrow.offsets(strings), arrow.content(strings)
    residues = np.zeros(len(strings), np.uint64)
    for first in range(0, len(strings), _HASH_CHUNK_ROWS):
        chunk = offsets[first : first + _HASH_CHUNK_ROWS + 1]
        _add_residues(residues[first : first + _HASH_CHUNK_ROWS], data, chunk[:-1], np.diff(chunk))
    return _modulo(residues)


def _add_residues(
    sums: NDArray[np.uint64], data: NDArray[np.uint8], starts: NDArray[np.int64], left: NDArray[np.int64]
) -> None:
    rows: Any = slice(None)
    weight = 1
    while len(starts) >= _FEW_ROWS:
        terms = _modulo(_words_at(data, starts, left))
        sums[rows] += terms if weight == 1 else _modulo(terms * np.uint64(weight))
        weight = (weight << 64) % keys.HASH_PRIME
        starts, left = starts + 8, left - 8
        unfinished = left > 0
        if np.count_nonzero(unfinished) * 2 < len(left):
            rows, starts, left = np.arange(len(sums))[rows][unfinished], starts[unfinished], left[unfinished]
    for row, start, length in zip(np.arange(len(sums))[rows], starts.tolist(), left.tolist(), strict=True):
        rest = int.from_bytes(data[start : start + max(length, 0)].data, "little")
        sums[row] += np.uint64(rest * weight % keys.HASH_PRIME)


def _joined(*parts: Any) -> Any:
    typed = [pa.scalar(part, arrow.BINARY) if isinstance(part, bytes) else part for part in (*parts, b"")]
    return pc.binary_join_element_wise(*typed)


def _numbers(array: NDArray[Any]) -> Any:
    encoded = np.zeros(len(array), _NUMBER)
    encoded["tag"] = _NUMBER_TAGS.get(array.dtype.str, keys.NUMBER)[0]
    if array.dtype.kind == "f":
        floors = array + 0.0
    else:
        whole = array.astype(np.int64, copy=False)
        floors = whole.astype(np.float64)
        if np.abs(floors).max(initial=0) >= 2.0**53:
            floors = np.minimum(floors, np.nextafter(2.0**63, 0))
            floors = np.where(floors.astype(np.int64) > whole, np.nextafter(floors, -np.inf), floors)
            encoded["whole"] = whole - floors.astype(np.int64)
    bits = floors.view(np.uint64) ^ ((floors.view(np.int64) >> 63).view(np.uint64) | _SIGN)
    bits[np.isnan(floors)] = np.iinfo(np.uint64).max
    encoded["floor"] = bits
    return arrow.strings(arrow.BINARY, np.arange(len(array) + 1) * _NUMBER.itemsize, encoded.view(np.uint8))


def _one_by_one(items: list[Any], nested: bool) -> list[bytes]:
    encoder = keys.encode_nested if nested else keys.encode
    try:
        distinct = dict.fromkeys(items)
    except TypeError:  # an unhashable key, which the encoder will name
        return list(map(encoder, items))
    encodings = dict(zip(distinct, map(encoder, distinct), strict=True))
    return list(map(encodings.__getitem__, items))
