"""A Source of your own: a table that is sharded over SQLite files, each on the disk of a known host.

    python examples/custom_source.py node1=/shards/a.db node2=/shards/b.db

Each file has a table `orders(customer, cents)`. This prints each customer's total. The scheduler prefers
the named host for a shard's tasks but may use another, so every worker must be able to open every file.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import aiomr

ROWS_PER_SPLIT = 100_000


def connect(path):
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


class Orders(aiomr.Source):
    def __init__(self, shards):
        self.shards = [(host, Path(path).absolute()) for host, path in shards]

    def splits(self):
        for host, path in self.shards:
            with connect(path) as database:
                first, last = database.execute("SELECT min(rowid), max(rowid) FROM orders").fetchone()
            if first is not None:
                yield from ((host, path, start) for start in range(first, last + 1, ROWS_PER_SPLIT))

    def hosts(self, split):
        return [split[0]]

    def read(self, split):
        _, path, start = split
        query = "SELECT customer, cents FROM orders WHERE rowid >= ? AND rowid < ? ORDER BY rowid"
        with connect(path) as database:
            yield from database.execute(query, (start, start + ROWS_PER_SPLIT))


if __name__ == "__main__":
    orders = Orders(argument.split("=", 1) for argument in sys.argv[1:])
    for customer, cents in aiomr.read(orders).reduce(aiomr.Sum()).collect():
        print(customer, cents, sep="\t")
