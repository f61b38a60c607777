"""Jobs for the simulated cluster: their plans, and what their tasks make of their input.

A record is a number, and every stage passes each one on, so a right result has each number once. Every
output also carries its lineage: the digest of each output that went into it.
"""

import json
import zlib
from typing import NamedTuple

from aiomr.protocol.attempts import Done, Tally, partition_label
from aiomr.protocol.jobs import FromParts, FromReceipts, FromShuffle, FromSplits, Plan, Split, Stage

RECORDS_PER_SPLIT = 3


class Data(NamedTuple):
    rows: list[tuple[bytes, int]]  # (label, record)
    lineage: dict[str, int]


def splits(count, first=0):
    return FromSplits([Split(str(number).encode()) for number in range(first, first + count)])


def records_of(maps):
    return list(range(maps * RECORDS_PER_SPLIT))


def map_only(maps, **more):
    return Plan([Stage("map", splits(maps), "parts")], [0], **more)


def map_reduce(maps, reduces, **more):
    stages = [Stage("map", splits(maps), "shuffle"), Stage("reduce", FromShuffle([0], reduces), "parts")]
    return Plan(stages, [1], **more)


def map_write(maps):
    return Plan([Stage("map", splits(maps), "staged"), Stage("commit", FromReceipts(), "commit", [0])], [0])


def join_write(maps, reduces):
    left = maps // 2
    stages = [
        Stage("map", splits(left), "shuffle"),
        Stage("map2", splits(maps - left, left), "shuffle"),
        Stage("join", FromShuffle([0, 1], reduces), "staged"),
        Stage("commit", FromReceipts(), "commit", [2]),
    ]
    return Plan(stages, [2])


def sort_write(maps, reduces):
    stages = [
        Stage("map", splits(maps), "shuffle"),
        Stage("reduce", FromShuffle([0], reduces), "shuffle"),
        Stage("sort", FromShuffle([1], reduces, ranged=True), "parts"),
        Stage("schema", FromReceipts(), "nothing", [2]),
        Stage("write", FromParts(2), "staged", [3]),
        Stage("commit", FromReceipts(), "commit", [3, 4]),
    ]
    return Plan(stages, [4])


def map_then_write(maps):
    stages = [
        Stage("map", splits(maps), "parts"),
        Stage("write", FromParts(0), "staged"),
        Stage("commit", FromReceipts(), "commit", [1]),
    ]
    return Plan(stages, [1])


def next_round(job, reduces):
    """Reads what a `map_reduce` or another `next_round` has kept."""
    stages = [Stage("map", FromParts(1, job), "shuffle"), Stage("reduce", FromShuffle([0], reduces), "parts")]
    return Plan(stages, [1])


def merged(lineages):
    whole = {}
    for lineage in lineages:
        for task, digest in lineage.items():
            assert whole.setdefault(task, digest) == digest, f"two epochs of {task} are mixed"
    return whole


def compute(plan, family, assignment, inputs, salt):
    """The `Done` and the output of one attempt. Attempts with different salts differ, as if by `random`."""
    stage = plan.stages[assignment.stage]
    records = sorted(record for data in inputs for _, record in data.rows)
    if isinstance(stage.input, FromSplits):
        records = [int(assignment.split) * RECORDS_PER_SPLIT + i for i in range(RECORDS_PER_SPLIT)]
    received = [json.loads(receipt) for receipts in assignment.receipts for receipt in receipts]
    lineage = merged([*(data.lineage for data in inputs), *(receipt["lineage"] for receipt in received)])
    records = records[: assignment.limit]
    shuffles = (other.input for other in plan.stages if isinstance(other.input, FromShuffle))
    shuffle = next((source for source in shuffles if assignment.stage in source.stages), None)
    keys = [zlib.adler32(b"%d" % zlib.crc32(b"%d %d %d" % (r, assignment.stage, salt))) for r in records]
    if shuffle and not shuffle.ranged:
        keys = [key % shuffle.partitions for key in keys]
    rows = [(partition_label(key), record) for key, record in zip(keys, records, strict=True)]
    digest = zlib.crc32(repr((rows, sorted(lineage.items()))).encode())
    lineage[f"{family}/{stage.name}-{assignment.task}"] = digest
    receipt = {"lineage": lineage}
    if stage.output == "staged":
        receipt |= {"attempt": assignment.id, "records": records}
    count = len(records)
    done = Done(
        Tally(count, count, 10 * count, 10 * count, counters={f"seen by {stage.name}": count}),
        digest,
        filled=sum(1 << key for key in set(keys)).to_bytes(64, "little")
        if shuffle and not shuffle.ranged
        else b"",
        samples=sorted((label, 10) for label, _ in rows) if shuffle and shuffle.ranged else [],
        receipt=b"" if shuffle else json.dumps(receipt, sort_keys=True).encode(),
    )
    return done, Data(rows, lineage)
