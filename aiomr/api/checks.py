"""Refusing a wrong call at once, with what to write instead."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aiomr.protocol.errors import UsageError

_AGGREGATE_FOR = {sum: "Sum", len: "Count", min: "Min", max: "Max", set: "Distinct"}


def count(name: str, value: Any, most: int, least: int = 1) -> None:
    """None passes."""
    if value is not None and (type(value) is not int or not least <= value <= most):
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(type(value) is type(each) and value == each for each in choices):
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def arguments(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{name}: {error}; it takes {', '.join(signature.parameters)}") from None


def is_async(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    forms = (function, inspect.unwrap(function), getattr(type(function), "__call__", None))  # noqa: B004
    return any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)


def function(step: str, given: Any, parameters: Sequence[str], may_be_async: bool = False) -> None:
    form = f"{step} takes a function of ({', '.join(parameters)})"
    if not callable(given):
        raise UsageError(f"{form}, not {given!r:.100}")
    if not may_be_async and is_async(given):
        raise UsageError(f"{form} that is not async: only .map takes an async function")
    try:
        signature = inspect.signature(given, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        name = getattr(given, "__name__", "the function").replace("<lambda>", "the lambda")
        raise UsageError(f"{form}, but {name} takes {signature}") from None


def reducer(step: str, given: Any) -> None:
    if any(given is builtin for builtin in (*_AGGREGATE_FOR, list, sorted, tuple, any, all)):
        aggregate = f"aiomr.{_AGGREGATE_FOR[given]}() or " if given in _AGGREGATE_FOR else ""
        raise UsageError(
            f"{step} takes a function of (key, values), not {given.__name__}: "
            f"write {aggregate}lambda key, values: {given.__name__}(values)"
        )
    function(step, given, ("key", "values"))
