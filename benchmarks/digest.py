"""A fingerprint of an output's lines that does not depend on their order."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path

from xxhash import xxh3_64_intdigest


def parts(out: str) -> list[Path]:
    path = Path(out)
    return [path] if path.is_file() else sorted(p for p in path.iterdir() if p.name[0] not in "._")


def blocks_in(out: str) -> Iterator[list[bytes]]:
    for part in parts(out):
        with part.open("rb") as file:
            while block := file.read(2**22) + file.readline():
                yield block.removesuffix(b"\n").split(b"\n")


def blocks_of(lines: Iterable[str]) -> Iterator[list[bytes]]:
    encoded = map(str.encode, lines)
    while block := list(itertools.islice(encoded, 50_000)):
        yield block


def digest(blocks: Iterable[list[bytes]], sorted_by: slice | None = None) -> str:
    count = total = 0
    keys: list[bytes] = []
    for block in blocks:
        count += len(block)
        total += sum(map(xxh3_64_intdigest, block))
        if sorted_by:
            keys = [*keys[-1:], *map(operator.itemgetter(sorted_by), block)]
            if keys != sorted(keys):
                raise ValueError(f"the output is out of order before line {count}")
    return f"{count} lines, {total % 2**64:016x}"
