"""Checks of readers' and writers' options, made where the user gives them."""

import codecs
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from aiomr.protocol.errors import UsageError

# One line, file, or fixed-size record. Python needs several times as much memory to work on it.
MAX_RECORD_BYTES = 1 << 30


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if type(value) is not int or value < least or (most is not None and value > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise UsageError(f"{name}= must be a whole number {bounds}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise UsageError(f"{name}= must be True or False, not {value!r}")


def check_delimiter(value: object) -> None:
    if value is not None and (not isinstance(value, str) or not value):
        raise UsageError(f"delimiter= must be a string of at least one character, not {value!r}")


def check_csv_delimiter(value: object) -> None:
    if value is not None and (not isinstance(value, str) or len(value) != 1 or value in '"\r\n'):
        raise UsageError(f"delimiter= must be one character, and no quote or line break, not {value!r}")


def check_errors(errors: str) -> None:
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError):
        raise UsageError(
            f'errors= must be "strict", "replace", "ignore", "surrogateescape" or the like, not {errors!r}'
        ) from None


def codec_name(encoding: str) -> str:
    """The one name of an encoding that has many."""
    try:
        "".encode(encoding)  # refuses codecs that are not of text, such as "hex"
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f'encoding={encoding!r} is not a text encoding, such as "utf-8" or "cp1252"'
        ) from None
    return "utf-8" if name == "utf-8-sig" else name


def column_names(option: str, names: Iterable[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    if not found or not all(isinstance(name, str) for name in found):
        raise UsageError(f"{option}= must be a list of column names, not {names!r}")
    if len(set(found)) < len(found):
        raise UsageError(f"{option}= has a name twice: {names!r}")
    return found


def check_keywords(what: str, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Refuse options that `function` does not take after its first argument, and missing ones."""
    import inspect

    _, *parameters = inspect.signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
    if unknown := [name for name in options if name not in known]:
        raise UsageError(f"{what} has no option {unknown[0]!r}; it takes {', '.join(known)}")
    for each in parameters:
        if each.name in known and each.default is each.empty and each.name not in options:
            raise UsageError(f"{what} needs the option {each.name}")
