"""Blocks as frames. `write_records` stores these, so a change here needs a new version of that format.

The header is [rows, key layout, value layout]. A layout is a list that starts with its kind, and the body
holds the buffers of all layouts in order, each padded to eight bytes.
"""

import pickle
from typing import Any

import numpy as np

from aiomr.protocol.frames import Bytes, Frame, pack_frame
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Lists, Numbers, Objects, Repeated, Strings
from aiomr.records.instances import Instances
from aiomr.records.pickling import dumps


def pack_block(block: Block) -> list[Bytes]:
    buffers: list[Bytes] = []
    return pack_frame([len(block), _pack(block.keys, buffers), _pack(block.values, buffers)], buffers)


def unpack_block(frame: Frame) -> Block:
    (rows, keys, values), body = frame
    reader = _Reader(body, rows)
    return Block(reader.column(keys), reader.column(values))


def _add(buffers: list[Bytes], data: Any) -> int:
    view = memoryview(data) if isinstance(data, bytes) else np.ascontiguousarray(data).view(np.uint8).data
    buffers.append(view)
    if padding := -len(view) % 8:
        buffers.append(bytes(padding))
    return len(view)


def _pack(column: Column, buffers: list[Bytes]) -> list[Any]:
    match column:
        case Strings(array):
            offsets = arrow.offsets(array)
            lengths = offsets[1:] - offsets[:-1]
            lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
            _add(buffers, lengths)
            size = _add(buffers, arrow.content(array)[offsets[0] : offsets[-1]])
            return ["text" if column.is_text else "bytes", lengths.dtype.str, size]
        case Numbers(array):
            _add(buffers, array)
            return ["numbers", array.dtype.str]
        case Fields(fields, names):
            layouts = [_pack(field, buffers) for field in fields]
            return ["fields", layouts, names and _add(buffers, pickle.dumps(names, 5))]
        case Lists(bounds, items):
            _add(buffers, np.diff(bounds))
            return ["lists", _pack(items, buffers)]
        case Instances(kind, state):
            return ["instances", _pack(state, buffers), _add(buffers, dumps(kind))]
        case Repeated(value):
            return ["repeated", _add(buffers, pickle.dumps(value, 5))]
    return ["objects", _add(buffers, dumps(column.to_list()))]


class _Reader:
    def __init__(self, body: memoryview, rows: int) -> None:
        self._body = body
        self._rows = rows

    def _next(self, size: int) -> memoryview:
        buffer, self._body = self._body[:size], self._body[size + -size % 8 :]
        return buffer

    def _numbers(self, dtype: str) -> Any:
        return np.frombuffer(self._next(self._rows * np.dtype(dtype).itemsize), dtype)

    def column(self, layout: list[Any]) -> Column:
        match layout:
            case ["text" | "bytes" as kind, dtype, size]:
                offsets = np.zeros(self._rows + 1, np.int64)
                offsets[1:] = self._numbers(dtype)
                offsets.cumsum(out=offsets)
                arrow_type = arrow.TEXT if kind == "text" else arrow.BINARY
                return Strings(arrow.strings(arrow_type, offsets, self._next(size)))
            case ["numbers", dtype]:
                return Numbers(self._numbers(dtype))
            case ["fields", layouts, size]:
                fields = [self.column(field) for field in layouts]
                return Fields(fields, size and pickle.loads(self._next(size)))
            case ["lists", layout]:
                lengths = self._numbers("<i8")
                items = _Reader(self._body, int(lengths.sum()))
                column, self._body = items.column(layout), items._body
                return Lists.of(lengths, column)
            case ["instances", layout, size]:
                state = self.column(layout)
                return Instances(pickle.loads(self._next(size)), state)
            case ["repeated", size]:
                return Repeated(pickle.loads(self._next(size)), self._rows)
        return Objects(pickle.loads(self._next(layout[1])))
