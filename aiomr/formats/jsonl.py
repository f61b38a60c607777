"""JSON Lines: a record is a line of JSON."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import chain
from math import isfinite
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from aiomr.formats.cells import Unfit, flat, joined, line_cells, naming_the_record, plain_cells
from aiomr.formats.contracts import Batch, Unreadable
from aiomr.formats.decoding import undecodable
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.layout import Layout
from aiomr.formats.line_reader import LineNumbers, LineReader
from aiomr.formats.plain import no_form_for, plain, too_deep
from aiomr.formats.rows import dicts_of, even_columns
from aiomr.formats.splits import Span
from aiomr.protocol.frames import Bytes
from aiomr.records.blocks import Block
from aiomr.records.columns import Column, Fields, Numbers, Objects, Repeated, Strings

_decode = msgspec.json.Decoder().decode
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_SCALARS = {type(None), bool, int, float, str, Decimal, date, datetime, time, UUID}


@dataclass(kw_only=True)
class JsonlReader(LineReader):
    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        numbers = LineNumbers(self, span.file, stored)
        for offset, data in self.pieces(span, stored):
            yield self._batch(span.file.path, data, partial(numbers.place, offset))

    def _batch(self, path: str, data: bytes, place: Any) -> Batch:
        lines = data.splitlines()
        if self.codec[0] == "utf-8":
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                values = list(map(_decode, lines))
                return Batch(Block(Repeated(path, len(values)), Objects(values)), len(data), 0.0, place)
        values, rows, unreadable = [], [], []
        for row, line in enumerate(lines):
            if line.strip():
                try:
                    values.append(_parsed(line.decode(*self.codec)))
                    rows.append(row)
                except (ValueError, RecursionError) as error:
                    record = line.decode(self.codec[0], "replace")
                    unreadable.append(
                        Unreadable(len(values), record, self._cause(error), partial(place, row))
                    )
        block = Block(Repeated(path, len(values)), Objects(values))
        return Batch(block, len(data), 0.0, lambda row: place(rows[row]), unreadable)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, UnicodeError):
            return undecodable(error, self.encoding)
        if not isinstance(error, json.JSONDecodeError):
            return f"the JSON is too large or too deeply nested for Python: {error}"
        if "\0" in error.doc:
            return 'the line has NUL bytes; if the file is UTF-16, pass encoding="utf-16-le" or "utf-16-be"'
        return (
            f"the line is not JSON: {error.msg}, at column {error.colno}. Each line must be one whole value; "
            "read a file that is one JSON document with read_files"
        )


def _parsed(line: str) -> Any:
    try:
        return _decode(line)
    except (ValueError, msgspec.DecodeError):  # Python's own writes, and reads, NaN and lone surrogates
        return json.loads(line)


@dataclass(kw_only=True)
class JsonlWriter(FileWriter):
    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            out.write(json_lines(block, self.layout))


def json_lines(block: Block, layout: Layout) -> Bytes:
    def convert(part: Block) -> Bytes:
        columns = even_columns(part, layout)
        if not columns:
            return _encoded(dicts_of(part, layout))
        return flat(joined([*_parts(Fields(list(columns.values()), tuple(columns))), b"\n"]))

    return naming_the_record(convert, block, "JSON") if len(block) else b""


def _parts(column: Column) -> list[Any]:
    """Arrays and literals that, joined row by row, are the column's JSON."""
    match column:
        case Fields(fields, names):
            labels = [_encoded([name])[:-1] + b":" for name in names] if names else [b""] * len(fields)
            inside = [[b"," + label, *_parts(field)] for label, field in zip(labels, fields, strict=True)]
            inside[0][0] = (b"{" if names else b"[") + labels[0]
            return [*chain.from_iterable(inside), b"}" if names else b"]"]
        case Numbers(array) if array.dtype.kind == "i":
            return [plain_cells(column)]
        case Strings(array) if column.is_text and not _needs_escapes(array):
            return [b'"', plain_cells(column), b'"']
    return [line_cells(_encoded(column.to_list()))]


def _needs_escapes(texts: Any) -> bool:
    data = np.frombuffer(flat(texts), np.uint8)
    return bool(data.min(initial=32) < 32 or (data == ord('"')).any() or (data == ord("\\")).any())


def _encoded(items: list[Any]) -> bytes:
    try:
        with suppress(TypeError, Unfit):
            return _checked_lines(items)
        return _checked_lines([_times_as_text(plain(item)) for item in items], check_first=True)
    except UnicodeEncodeError:
        raise Unfit("it has a lone surrogate, which UTF-8 cannot hold") from None
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:  # an int of thousands of digits
        raise Unfit(str(error)) from None


def _checked_lines(items: list[Any], check_first: bool = False) -> bytes:
    """Only what has been encoded, or made plain, is known not to hold itself."""
    if check_first:
        _check(items)
    lines = _ENCODER.encode_lines(items)
    if not check_first:
        _check(items)
    return lines


def _check(items: list[Any]) -> None:
    """Refuse what msgspec would alter: NaN to null, bytes to base64, a set to a list, a key to a str."""
    while items:
        kinds = set(map(type, items))
        inner: list[Any] = []
        for kind in kinds - (_SCALARS - {float, Decimal}):
            some: list[Any] = items if len(kinds) == 1 else [item for item in items if type(item) is kind]
            if kind in (float, Decimal):
                if not (all(map(isfinite, some)) if kind is float else all(x.is_finite() for x in some)):
                    raise Unfit("JSON has no NaN or infinity; make it None, or use write_parquet")
            elif kind in (list, tuple):
                inner += chain.from_iterable(some)
            elif kind is not dict:
                raise no_form_for(kind)
            elif set(map(type, chain.from_iterable(some))) - {str}:
                raise Unfit("the keys of a JSON object must be str")
            else:
                inner += chain.from_iterable(map(dict.values, some))
        items = inner


def _times_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _times_as_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_times_as_text(item) for item in value]
    return str(value) if isinstance(value, np.datetime64) else value
