"""Readers and writers driven as the engine drives them, with no cluster."""

import pickle
import uuid

from aiomr.records.blocks import Block


def batches(reader, slots=1):
    for portion in reader.list(slots).portions:
        yield from reader.read(pickle.loads(pickle.dumps(portion.split)))


def pairs(reader, slots=1):
    found = []
    for batch in batches(reader, slots):
        assert not batch.unreadable, batch.unreadable[0]
        found += batch.block.pairs()
    return found


def values(reader, slots=1):
    return [value for _, value in pairs(reader, slots)]


def unreadable(reader, slots=1):
    """(line, cause) of each bad record."""
    return [(bad.place().line, bad.error) for batch in batches(reader, slots) for bad in batch.unreadable]


def lines_of_rows(reader, slots=1):
    return [batch.place(row).line for batch in batches(reader, slots) for row in range(len(batch.block))]


def block_of(records):
    return Block.of([key for key, _ in records], [value for _, value in records])


class Staged:
    """A job's output with every task written, one list of records each, and not yet committed."""

    def __init__(self, writer, *tasks, path_keys=False):
        self.writer = writer
        self.setup = writer.prepare(f"j-{uuid.uuid4().hex[:12]}", path_keys)
        self.blocks = [task if isinstance(task, Block) else block_of(task) for task in tasks]
        self.agreed = None
        if writer.needs_survey:
            self.agreed = writer.agree(self.setup, [writer.survey(self.setup, b, None) for b in self.blocks])
        self.receipts = [self.attempt(task, f"{task:03}-first") for task in range(len(tasks))]

    def attempt(self, task, name):
        return self.writer.write(self.setup, self.agreed, name, [self.blocks[task]])

    def commit(self):
        return self.writer.commit(self.setup, self.agreed, self.receipts, [])

    def abort(self):
        self.writer.abort(self.setup, self.receipts)


def write(writer, *tasks, path_keys=False):
    return Staged(writer, *tasks, path_keys=path_keys).commit()


def exactly(value):
    """Tells 1 from 1.0 and True, and a tuple from a list, and lets NaN equal itself."""
    return repr(value)
