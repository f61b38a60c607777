"""The end of a task: what becomes of its records."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from aiomr.plan.flow import ReadShuffle
from aiomr.plan.program import Keep
from aiomr.plan.stages import Params
from aiomr.protocol.frames import Bytes, pack_frame
from aiomr.protocol.outputs import OutputWriter
from aiomr.records.blocks import Block
from aiomr.records.codec import pack_block
from aiomr.records.results import PLAIN_ROWS
from aiomr.runner.collector import BLOCK_BYTES
from aiomr.runner.scratch import slices
from aiomr.runner.shuffling import buffered, write_shuffle
from aiomr.runner.state import Attempt


def finish(attempt: Attempt, params: Params, blocks: Iterable[Block]) -> dict[str, Any]:
    """Consume the records, and return the fields of `Done` that say where they went."""
    blocks = _counted(attempt, blocks)
    if params.output == "discard":
        for _ in blocks:
            pass
        return {}
    if params.output == "write":
        return _write(attempt, blocks)
    with open(attempt.work.output_path, "wb") as file:
        output, found = OutputWriter(file), {}
        if params.output == "shuffle":
            head = attempt.job.program.flow.segments[params.consumer].head
            assert isinstance(head, ReadShuffle)
            found = write_shuffle(attempt, blocks, head.step, params.partitions, output)
        else:
            _keep(attempt, blocks, output, survey=params.output == "survey")
        attempt.tally.bytes_out = output.size_bytes
        return {"digest": output.finish(), **found}


def _counted(attempt: Attempt, blocks: Iterable[Block]) -> Iterator[Block]:
    limit, tally = attempt.work.assignment.limit, attempt.tally
    for block in filter(None, blocks):
        enough = limit is not None and tally.records_out + len(block) >= limit
        block = block.slice(0, limit - tally.records_out) if limit is not None and enough else block
        tally.records_out += len(block)
        yield block
        if enough:
            return


def _keep(attempt: Attempt, blocks: Iterable[Block], output: OutputWriter, survey: bool) -> None:
    job, seen = attempt.job, None
    ending = job.program.ending
    for load in buffered(blocks, BLOCK_BYTES):
        for block in slices(load, 2 * BLOCK_BYTES):
            seen = job.writer().survey(job.setup, block, seen) if survey else None
            output.add(_result_frame(block, ending) if isinstance(ending, Keep) else pack_block(block))
    if survey:
        attempt.receipt["survey"] = seen


def _result_frame(block: Block, ending: Keep) -> list[Bytes]:
    if ending.encoding == "columns":
        plain = len(block) < PLAIN_ROWS
        return pack_block(Block.of(block.keys.to_list(), block.values.to_list()) if plain else block)
    from aiomr.formats import lines

    render = lines.text_lines if ending.encoding == "text" else lines.record_lines
    return pack_frame([len(block)], [memoryview(render(block)).cast("B")])


def _write(attempt: Attempt, blocks: Iterable[Block]) -> dict[str, Any]:
    job, assignment = attempt.job, attempt.work.assignment
    agreed = received(assignment.receipts[0], "agreed")[0] if job.writer().needs_survey else None
    in_order = f"{assignment.stage:03}-{assignment.task:06}-{assignment.id}"
    attempt.receipt["part"] = job.writer().write(job.setup, agreed, in_order, _measured(attempt, blocks))
    return {}


def _measured(attempt: Attempt, blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        attempt.tally.bytes_out += block.size_bytes()
        yield block


def received(receipts: Iterable[bytes], name: str) -> list[Any]:
    """One entry of each of other attempts' receipts."""
    return [pickle.loads(receipt)[name] for receipt in receipts]


def agree(attempt: Attempt) -> dict[str, Any]:
    job = attempt.job
    surveys = [survey for stage in attempt.work.assignment.receipts for survey in received(stage, "survey")]
    attempt.receipt["agreed"] = job.writer().agree(job.setup, surveys)
    return {}


def commit(attempt: Attempt) -> dict[str, Any]:
    job, assignment = attempt.job, attempt.work.assignment
    writer, stages, discarded = job.writer(), assignment.receipts, received(assignment.discarded, "part")
    if assignment.abort:
        writer.abort(job.setup, discarded)
        return {}
    agreed = received(stages[0], "agreed")[0] if writer.needs_survey else None
    parts = [part for stage in stages[writer.needs_survey :] for part in received(stage, "part")]
    return {"files": writer.commit(job.setup, agreed, parts, discarded)}
