"""Where datasets start."""

import functools
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec

from aiomr.api import checks
from aiomr.api.dataset import Dataset
from aiomr.client.local_modules import with_imports
from aiomr.client.shipping import Packer, pack
from aiomr.formats import readers
from aiomr.formats.contracts import Reader
from aiomr.formats.custom import Source
from aiomr.formats.given import GivenReader, even_spans
from aiomr.plan.flow import Flow, Read
from aiomr.plan.packed import Packed
from aiomr.protocol.errors import UsageError
from aiomr.protocol.jobs import MAX_TASKS_PER_STAGE
from aiomr.records.capture import IMMUTABLE, capture
from aiomr.records.keys import BadKey, encode
from aiomr.records.pickling import held_bytes, stable_bytes

P = ParamSpec("P")

CHUNKS = 512  # which planning joins into splits, once it knows the cluster
SAMPLE_ROWS = 64


def from_pairs(pairs: Iterable[Any] | Mapping[Any, Any], splits: int | None = None) -> Dataset:
    """Records from (key, value) pairs or a dict, as they are now."""
    keys: list[Any] = []
    values: list[Any] = []
    for pair in pairs.items() if isinstance(pairs, Mapping) else _iterable("from_pairs", pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(
                f"from_pairs takes (key, value) pairs, but item {len(keys)} is {pair!r:.100}: "
                "for plain items, use from_items"
            )
        key, value = pair
        keys.append(key if type(key) in IMMUTABLE else _captured(key))
        values.append(value if type(value) in IMMUTABLE else _captured(value))
    return _given(keys, values, splits)


def from_items(items: Iterable[Any], splits: int | None = None) -> Dataset:
    """Records (position, item), as the items are now."""
    values = [item if type(item) in IMMUTABLE else _captured(item) for item in _iterable("from_items", items)]
    return _given(range(len(values)), values, splits)


def read(source: Source) -> Dataset:
    """Records from a `Source` of your own."""
    return Dataset(Flow.of(Read(pack(readers.custom(source), "the source"), custom=True)))


def from_reader(reader: Reader) -> Dataset:
    # Stored Python records may be of any of the script's classes.
    needs = None if reader.path_keys else Packed(b"", with_imports(list(sys.modules)))
    return Dataset(Flow.of(Read(pack(reader, "the reader"), needs)))


def _source(make_reader: Callable[P, Reader]) -> Callable[P, Dataset]:
    @functools.wraps(make_reader, assigned=["__doc__"])
    def source(*args: P.args, **kwargs: P.kwargs) -> Dataset:
        checks.arguments(source.__name__, make_reader, args, kwargs)
        return from_reader(make_reader(*args, **kwargs))

    source.__name__ = source.__qualname__ = f"read_{make_reader.__name__}"
    return source


read_text = _source(readers.text)
read_files = _source(readers.files)
read_csv = _source(readers.csv)
read_jsonl = _source(readers.jsonl)
read_parquet = _source(readers.parquet)
read_fixed = _source(readers.fixed)
read_records = _source(readers.records)


def _iterable(name: str, items: Any) -> Iterable[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise UsageError(
            f"{name} takes a list or another iterable, not the {type(items).__name__} {items!r:.100}"
        )
    if isinstance(items, set | frozenset):  # whose order differs in each run of the script
        try:
            return sorted(items, key=encode)
        except BadKey:
            return sorted(items, key=stable_bytes)
    return items


def _captured(item: Any) -> Any:
    try:
        return capture(item)
    except Exception as error:
        raise UsageError(f"the record {item!r:.100} cannot be sent to workers: {error}") from None


def _given(keys: list[Any] | range, values: list[Any], splits: int | None) -> Dataset:
    checks.count("splits", splits, MAX_TASKS_PER_STAGE)
    packer = Packer()
    plain = IMMUTABLE.issuperset(map(type, values)) and IMMUTABLE.issuperset(map(type, keys))
    dumps = pickle.dumps if plain else functools.partial(packer.dumps, what="a record", records=True)
    chunks = [dumps((list(keys[a:b]), values[a:b])) for a, b in even_spans(len(values), splits or CHUNKS)]
    needs = packer.packed(packer.dumps(list(packer.classes), "a record's class"))
    sample = [*keys[:: len(keys) // SAMPLE_ROWS + 1], *values[:: len(keys) // SAMPLE_ROWS + 1]]
    size_bytes = sum(map(held_bytes, sample)) * len(keys) // max(len(sample), 1)
    reader = GivenReader(chunks, splits is not None, size_bytes)
    return Dataset(Flow.of(Read(reader, needs)))
