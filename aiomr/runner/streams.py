"""Users' functions as lazy streams from records to pairs.

A stream asks for its next record only when it has given every pair of the last. So whatever goes wrong
in a chain of them belongs to the input record that was read last.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, starmap
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from aiomr.protocol.errors import UsageError
from aiomr.records.capture import IMMUTABLE, capture
from aiomr.runner.faults import shown

Pairs = Iterator[Any]
Stream = Callable[[Pairs], Pairs]


def mapping(function: Callable[..., Any]) -> Stream:
    if inspect.isgeneratorfunction(function):
        return lambda records: chain.from_iterable(starmap(function, records))

    def results(records: Pairs) -> Iterator[Iterable[Any]]:
        # Not starmap, which would take the function's StopIteration for the end of the records.
        for key, value in records:
            result = function(key, value)
            if result is not None:
                yield result if type(result) is list else returned_pairs(result)

    return lambda records: chain.from_iterable(results(records))


def reducing(function: Callable[..., Any]) -> Stream:
    def reduced(groups: Pairs) -> Pairs:
        for key, values in groups:
            result = function(key, values)
            kind = type(result)
            if kind is GeneratorType or (kind not in IMMUTABLE and isinstance(result, Iterator)):
                for value in result:
                    yield key, value
            elif result is not None:
                yield key, result

    return reduced


def fused(streams: Sequence[Stream]) -> Stream:
    def pairs(records: Pairs) -> Pairs:
        records = streams[0](records)
        for stream in streams[1:]:
            records = stream(captured(records))
        return records

    return pairs


def captured(pairs: Pairs) -> Pairs:
    immutable = IMMUTABLE
    for pair in pairs:
        if type(pair) is not tuple or len(pair) != 2:
            pair = as_pair(pair)
        key, value = pair
        yield pair if type(key) in immutable and type(value) in immutable else (capture(key), capture(value))


def as_pair(pair: Any) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UsageError(f"a mapper must give (key, value) pairs, but it gave {shown(pair, 100)}")
    return pair[0], pair[1]


def returned_pairs(result: Any) -> Iterable[Any]:
    if result is None:
        return ()
    if type(result) in (CoroutineType, AsyncGeneratorType):
        raise UsageError(
            f"a plain mapper returned a call of the async function {result.__name__}: "
            "make the mapper `async def`, or give that function to .map with functools.partial"
        )
    if isinstance(result, tuple | str | bytes | dict) or not isinstance(result, Iterable):
        instead = (
            "return d.items()" if isinstance(result, dict) else "yield key, value or return [(key, value)]"
        )
        raise UsageError(
            f"a mapper must yield pairs or return a list of them, but it returned the "
            f"{type(result).__name__} {shown(result, 100)}: write {instead}"
        )
    return result
