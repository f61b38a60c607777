"""The MapReduce paper's sort: records of 100 bytes, ordered by their first 10.

    python -m benchmarks.paper_sort [--size 1GB] [--folder DIR] [--workers N] [--slots N] [--memory SIZE]

The output is checked without aiomr: its keys must be in order across the parts, and its records must have
the count and the checksum of the input's. The folder needs room for twice the size, and the workers' own
folder for as much again.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xxhash

import aiomr
from aiomr.client.sizes import size_bytes

RECORD_BYTES, KEY_BYTES = 100, 10
CHUNK_RECORDS = 100_000


def checksum(data):
    """The sum of the records' hashes, which no reordering changes."""
    starts = range(0, len(data), RECORD_BYTES)
    return sum(xxhash.xxh3_64_intdigest(data[start : start + RECORD_BYTES]) for start in starts)


def generate(path, records):
    """Write random records, and return their checksum."""
    random, total = np.random.default_rng(2004), 0
    with open(path, "wb") as file:
        for start in range(0, records, CHUNK_RECORDS):
            file.write(data := random.bytes(min(CHUNK_RECORDS, records - start) * RECORD_BYTES))
            total += checksum(data)
    return total


def problem_with(paths, records, expected):
    """What is wrong with the output, or None."""
    found, total, last = 0, 0, b""
    for path in paths:
        with open(path, "rb") as file:
            while data := file.read(CHUNK_RECORDS * RECORD_BYTES):
                keys = [last, *(data[at : at + KEY_BYTES] for at in range(0, len(data), RECORD_BYTES))]
                if keys != sorted(keys):
                    return f"{path} is out of order"
                found, total, last = found + len(keys) - 1, total + checksum(data), keys[-1]
    if found != records:
        return f"there are {found:,} records, not {records:,}"
    return None if total == expected else "the checksum differs"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", default="1GB")
    parser.add_argument("--folder", help="where the input and the output go, until the end of the run")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--slots", type=int, help="of each worker")
    parser.add_argument("--memory", help="of each worker")
    flags = parser.parse_args()
    records = size_bytes(flags.size, "--size") // RECORD_BYTES
    with (
        tempfile.TemporaryDirectory(dir=flags.folder) as folder,
        aiomr.local(flags.workers, flags.slots, flags.memory),
    ):
        expected = generate(source := Path(folder, "input.bin"), records)
        started_s = time.perf_counter()
        unsorted = aiomr.read_fixed(source, record_bytes=RECORD_BYTES, key_bytes=KEY_BYTES)
        job = unsorted.sort().write_fixed(Path(folder, "sorted"))
        seconds = time.perf_counter() - started_s
        if problem := problem_with(job.files, records, expected):
            sys.exit(f"wrong output: {problem}")
    print(
        f"sorted {records:,} records into {len(job.files)} parts in {seconds:.2f} s "
        f"({records * RECORD_BYTES / seconds / 1e6:.0f} MB/s); order and checksum are right"
    )


if __name__ == "__main__":
    main()
