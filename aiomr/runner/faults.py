"""Putting an exception in the user's terms."""

import linecache
import os
import reprlib
import traceback
from typing import Any

from aiomr.formats.contracts import Place
from aiomr.protocol.attempts import Fault
from aiomr.protocol.errors import Error

MAX_RECORD_CHARS = 500
MAX_ERROR_CHARS = 4000
MAX_FRAMES = 30

_ENGINE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUMBING = (_ENGINE, "<frozen ", os.path.join(os.path.dirname(os.__file__), "asyncio"))

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _brief.maxlong = MAX_RECORD_CHARS
_brief.maxtuple = _brief.maxlist = _brief.maxdict = _brief.maxset = 30
_brief.maxlevel = 4

Lines = dict[tuple[str, int], str]


class TaskFailure(BaseException):
    """Ends the attempt. Not an `Exception`, so that user code which it passes through lets it by."""

    def __init__(self, fault: Fault, final: bool = False) -> None:
        self.fault, self.final = fault, final


def shown(value: Any, limit: int = MAX_RECORD_CHARS) -> str:
    return _bounded(repr(value) if type(value) is str and len(value) < limit else _brief.repr(value), limit)


def where(place: Place) -> str:
    if place.path is None:
        return "a record"
    return place.path if place.line is None else f"{place.path}, line {place.line}"


def fault_of(
    summary: str,
    error: BaseException | str,
    lines: Lines,
    place: Place | None = None,
    record: str | None = None,
) -> Fault:
    path, line = (place.path, place.line) if place else (None, None)
    path, summary = path and _bounded(path, MAX_ERROR_CHARS), _bounded(summary, 4 * MAX_ERROR_CHARS)
    if isinstance(error, str):
        return Fault(summary, _bounded(error, MAX_ERROR_CHARS), "", path, line, record)
    # Python turns a StopIteration that leaves a generator into a RuntimeError, which says less.
    if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
        error = error.__cause__
    text = _frames(error, lines)
    if isinstance(error, SyntaxError) and error.text:
        text = f'{text}\n  File "{error.filename}", line {error.lineno}\n    {error.text.strip()}'.lstrip(
            "\n"
        )
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause and (earlier := _frames(cause, lines)):
        text = f"{earlier}\n{_error_line(cause)}\nwhich led to:\n{text}"
    return Fault(summary, _error_line(error), _bounded(text, 4 * MAX_ERROR_CHARS), path, line, record)


def _error_line(error: BaseException) -> str:
    name = type(error).__qualname__
    try:
        message = "\n".join([str(error), *getattr(error, "__notes__", ())])
    except Exception:
        message = "(its message cannot be shown)"
    return _bounded(
        message if isinstance(error, Error) else f"{name}: {message}".rstrip(": "), MAX_ERROR_CHARS
    )


def _frames(error: BaseException, lines: Lines) -> str:
    described = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if not file.startswith(_PLUMBING):
            source = lines.get((file, number)) or _source_line(frame.f_globals, file, number)
            described.append(
                f'  File "{file}", line {number}, in {frame.f_code.co_name}\n    {source.strip()}'
            )
    if len(described) > MAX_FRAMES:
        described[MAX_FRAMES // 2 : -MAX_FRAMES // 2] = ["  ..."]
    return "\n".join(map(str.rstrip, described))


def _source_line(namespace: dict[str, Any], file: str, number: int | None) -> str:
    loader: Any = namespace.get("__loader__")
    if hasattr(loader, "line"):  # a shipped module, whose file may be absent here or newer
        return str(loader.line(number))
    return linecache.getline(os.path.abspath(file), number or 0)  # job files of one name differ by folder


def _bounded(text: str, limit: int) -> str:
    """Short, and free of the lone surrogates that no message can carry."""
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
