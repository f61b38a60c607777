"""Stable sorting of keys.

NumPy sorts 64-bit integers many times faster than Arrow sorts strings. So the leading bits of each key
are packed with its row number and sorted as integers, and only the ties are looked at again.
"""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from aiomr.records import arrow, key_columns
from aiomr.records.columns import Column, Indices, Numbers, Strings

_FEW_ROWS = 2048
_MAX_ROUNDS = 6


def key_order(keys: Column, reverse: bool = False) -> Indices:
    """The rows in key order, with ties in their own order."""
    if isinstance(keys, Strings) and not reverse:
        return byte_order(keys.array)
    if isinstance(keys, Numbers) and keys.array.dtype.kind in "iM" and len(keys):
        whole = keys.array.view(np.int64)
        low, high = int(whole.min()), int(whole.max())
        if high - low < 2**31:
            return code_order(high - whole if reverse else whole - low)
    return byte_order(key_columns.ordinals(keys, reverse))


def code_order(codes: Indices) -> Indices:
    """A stable argsort of integers from 0 to 2**31."""
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def byte_order(strings: Any) -> Indices:
    """A stable argsort of Arrow strings, by their bytes."""
    order = np.arange(len(strings))
    tied = order.copy()  # the places in `order` that are not settled yet
    runs = np.zeros(len(strings), np.uint64)  # which run of ties each of those is in
    rest, skip_bytes = strings, 0
    for _ in range(_MAX_ROUNDS):
        if len(tied) < _FEW_ROWS:
            break
        row_bits, run_bits = len(tied).bit_length(), int(runs[-1]).bit_length()
        width_bytes = (64 - row_bits - run_bits) // 8
        leading = _leading_bytes(rest, skip_bytes) if width_bytes else None
        if leading is None:
            break
        packed, skip_bytes = leading[0], leading[1] + width_bytes
        packed >>= np.uint64(64 - 8 * width_bytes)
        packed |= runs << np.uint64(8 * width_bytes)
        packed <<= np.uint64(row_bits)
        packed |= np.arange(len(tied), dtype=np.uint64)
        packed.sort()
        order[tied] = order[tied][(packed & np.uint64((1 << row_bits) - 1)).view(np.int64)]
        tied, runs = _ties(packed >> np.uint64(row_bits), tied)
        rest = pc.take(strings, arrow.from_numpy(order[tied]), boundscheck=False)
        tied, runs, rest = _without_equals(tied, runs, rest)
    if len(tied):
        order[tied] = order[tied][arrow.to_numpy(pc.array_sort_indices(rest), np.int64)]
    return order


def _without_equals(places: Any, runs: Any, strings: Any) -> tuple[Any, Any, Any]:
    """A run of equal strings is settled already, and would stay tied through every round."""
    if len(places) < _FEW_ROWS:
        return places, runs, strings
    differing = arrow.to_numpy(pc.indices_nonzero(pc.not_equal(strings[1:], strings[:-1])), np.int64)
    numbers = runs.view(np.int64)
    before = numbers[differing]
    unsettled = np.zeros(numbers[-1] + 1, bool)
    unsettled[before[before == numbers[differing + 1]]] = True
    kept = np.flatnonzero(unsettled[numbers])
    if len(kept) > 0.9 * len(places):
        return places, runs, strings
    runs = np.cumsum(unsettled, dtype=np.uint64)[numbers[kept]]
    return places[kept], runs, pc.take(strings, arrow.from_numpy(kept), boundscheck=False)


def _leading_bytes(strings: Any, skip_bytes: int) -> tuple[NDArray[np.uint64], int] | None:
    """Eight bytes of each, big endian, from the first place where they differ; and that place."""
    longest = int(np.diff(arrow.offsets(strings)).max())
    while skip_bytes < min(longest, 256):
        words = key_columns.words(strings, skip_bytes).byteswap(inplace=True)
        shared_bytes = (64 - (int(words.min()) ^ int(words.max())).bit_length()) // 8
        if not shared_bytes:
            return words, skip_bytes
        skip_bytes += shared_bytes
    return None


def _ties(prefixes: NDArray[np.uint64], places: Indices) -> tuple[Any, NDArray[np.uint64]]:
    """Those of `places` whose sorted prefix equals a neighbour's, and a rising number for each run."""
    follows = np.zeros(len(prefixes) + 1, bool)
    follows[1:-1] = prefixes[1:] == prefixes[:-1]
    tied = np.flatnonzero(follows[:-1] | follows[1:])
    return places[tied], np.cumsum(~follows[tied], dtype=np.uint64)
