"""Seeded inputs, made in bulk with NumPy and Arrow, and cached."""

import functools
import hashlib
import inspect
import shutil
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

CHUNK_ROWS = 250_000
LETTERS = string.ascii_lowercase
SYMBOLS = string.ascii_letters + string.digits + "+/"


def write_lines(path: Path, chunks: Iterable[pa.Array]) -> None:
    with pa.output_stream(path) as file:  # compresses by extension
        for lines in chunks:
            whole = pa.ListArray.from_arrays([0, len(lines)], joined("", lines, "\n"))
            file.write(pc.binary_join(whole, "")[0].as_buffer())


@dataclass(frozen=True)
class Input:
    """A folder of `files` files, with `rows` rows in all at scale 1."""

    make: Callable[[np.random.Generator, np.ndarray, int], Any]  # (rng, row numbers, all rows) -> a chunk
    rows: int
    files: int = 4
    suffix: str = ".txt"
    write: Callable[[Path, Iterable[Any]], None] = write_lines
    scale_files: bool = False

    def folder(self, cache: Path, scale: float, seed: int) -> Path:
        files = max(4, round(self.files * scale)) if self.scale_files else self.files
        rows = max(files, round(self.rows * scale))
        recipe = inspect.getsource(self.make) + inspect.getsource(self.write) + self.suffix
        version = hashlib.sha256(recipe.encode()).hexdigest()[:8]
        folder = cache / "inputs" / f"{self.make.__name__}-{rows}-{files}-{seed}-{version}"
        if not folder.exists():
            staging = folder.with_suffix(".partial")
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            self._fill(staging, np.random.default_rng(seed), rows, files)
            staging.rename(folder)
        return folder

    def _fill(self, folder: Path, rng: np.random.Generator, rows: int, files: int) -> None:
        whole = self.make(rng, np.arange(rows), rows) if self.scale_files else None  # one call, many files
        for index in range(files):
            start, end = rows * index // files, rows * (index + 1) // files
            numbers = (np.arange(at, min(at + CHUNK_ROWS, end)) for at in range(start, end, CHUNK_ROWS))
            chunks = (self.make(rng, n, rows) for n in numbers) if whole is None else [whole[start:end]]
            self.write(folder / f"{index:06}{self.suffix}", chunks)


def joined(separator: str, *fields: Any) -> pa.Array:
    columns = [f if isinstance(f, str) else pc.cast(pa.array(f), pa.string()) for f in fields]
    return pc.binary_join_element_wise(*columns, separator)


def random_text(rng: np.random.Generator, lengths: np.ndarray, alphabet: str = LETTERS) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    table = (alphabet.encode() * 256)[:256]
    data = rng.bytes(int(offsets[-1])).translate(table)
    return pa.StringArray.from_buffers(len(lengths), pa.py_buffer(offsets), pa.py_buffer(data))


def zipf(rng: np.random.Generator, count: int, ranks: int) -> np.ndarray:
    """Numbers below `ranks`, where k is about 1 / (k + 1) times as likely as 0."""
    return np.exp(rng.random(count) * np.log(ranks)).astype(np.int64) - 1


@functools.cache
def vocabulary() -> pa.Array:
    rng = np.random.default_rng(0)
    return random_text(rng, rng.integers(3, 11, 720_000))


def words(rng: np.random.Generator, numbers: np.ndarray, rows: int) -> pa.Array:
    """Ten words to a line, by Zipf's law."""
    picked = vocabulary().take(zipf(rng, 10 * len(numbers), len(vocabulary())))
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(picked) + 1, 10), picked), " ")


def log(rng: np.random.Generator, numbers: np.ndarray, rows: int) -> pa.Array:
    """Client, time, page, status and size, with about four lines to a client and pages by Zipf's law."""
    count = len(numbers)
    client = rng.integers(0, rows // 4 + 1, count)
    return joined(
        " ",
        joined(".", "10", client >> 16, client >> 8 & 255, client & 255),
        1_700_000_000 + numbers,
        joined("", "/page/", zipf(rng, count, 50_000)),
        rng.choice([200, 200, 200, 200, 304, 404, 500], count),
        rng.integers(100, 100_000, count),
    )


def sortable(rng: np.random.Generator, numbers: np.ndarray, rows: int) -> pa.Array:
    """100 bytes with the line ending: a key of 10 characters, a tab and the rest."""
    return joined("\t", *(random_text(rng, np.full(len(numbers), n), SYMBOLS) for n in (10, 88)))


def unique(rng: np.random.Generator, numbers: np.ndarray, rows: int) -> pa.Array:
    """Keys in no order, each once."""
    return joined("", "k", numbers * 2_654_435_761 % 2**32)


WORDS = Input(words, 2_000_000)
LOG = Input(log, 4_000_000)
SORTABLE = Input(sortable, 3_000_000)
SMALL_LOG = Input(log, 1_000_000)
TINY_FILES = Input(log, 250_000, files=50_000, scale_files=True)
