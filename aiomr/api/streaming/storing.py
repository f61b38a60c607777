"""A streaming job's input and output: lines of bytes in files."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aiomr.api.streaming.lines import lines_in
from aiomr.formats.cells import flat
from aiomr.formats.content import is_plain
from aiomr.formats.contracts import Batch, Listing, Portion
from aiomr.formats.file_writer import FileWriter
from aiomr.formats.framing import Delimited, Framing, Lines
from aiomr.formats.line_reader import LineReader
from aiomr.formats.manifest import Part
from aiomr.formats.paths import is_s3
from aiomr.formats.splits import Span, cut, split_count
from aiomr.formats.storage import File, find_all
from aiomr.plan.context import task
from aiomr.protocol.errors import UsageError
from aiomr.records.blocks import Block
from aiomr.records.columns import Fields, Repeated, Strings

# A program may treat its first line as a header, or print a total, so small files stay whole unless asked.
MIN_SPLIT_BYTES = 4 << 20
SPLIT_PROPERTIES = ("mapreduce.map.input.file", "mapreduce.map.input.start", "mapreduce.map.input.length")


@dataclass(kw_only=True)
class SplitReader(LineReader):
    """No split spans two files. A record's key holds the values of `SPLIT_PROPERTIES`."""

    hadoop_lines: bool = False
    maps: int = 0
    least_bytes: int = 0

    @cached_property
    def framing(self) -> Framing:
        return Lines() if self.hadoop_lines else Delimited(b"\n")

    def mark_bytes(self, head: bytes, file: File) -> int:
        return len(codecs.BOM_UTF8) if self.hadoop_lines and head.startswith(codecs.BOM_UTF8) else 0

    def list(self, slots: int) -> Listing:
        files = find_all(self.paths)
        sizes = self.sizes(files)
        step = self._step_bytes(sum(sizes), slots)
        portions = [each for pair in zip(files, sizes, strict=True) for each in _portions(*pair, step)]
        return Listing(portions, sum(sizes), self._fingerprint(files))

    def _step_bytes(self, total_bytes: int, slots: int) -> int:
        step = -(-total_bytes // (self.maps or split_count(total_bytes, slots)))
        step = step if self.maps else max(step, MIN_SPLIT_BYTES)
        return max(min(step, self.split_bytes or step), self.least_bytes, 1)

    def read_span(self, span: Span, stored: bytes | None) -> Iterator[Batch]:
        for _, data in self.pieces(span, stored):
            lines = lines_in(data, self.hadoop_lines)
            split = [Repeated(value, len(lines)) for value in (span.file.path, span.start, span.size_bytes)]
            yield Batch(Block(Fields([*split]), Strings(lines)), len(data))


def _portions(file: File, size_bytes: int, step_bytes: int) -> Sequence[Portion]:
    """Even ones. Like Hadoop, it lets a split run a tenth over before it adds another."""
    count = max(-(-(size_bytes - step_bytes // 10) // step_bytes), 1) if is_plain(file) else 1
    even_bytes = max(-(-size_bytes // count), 1)
    return cut([file], [size_bytes], 1, even_bytes, lambda _, __, wanted: [(at, at) for at in wanted])


@dataclass(kw_only=True)
class PartWriter(FileWriter):
    """Part i is reducer i's, even if it is empty: later jobs pair the parts of two outputs by number."""

    reducers: int = 0

    def write(self, setup: bytes, agreed: Any, attempt_id: str, blocks: Iterable[Block]) -> Any:
        return task().index, super().write(setup, agreed, attempt_id, blocks)

    def commit(self, setup: bytes, agreed: Any, receipts: list[Any], discarded: list[Any]) -> list[str]:
        parts = dict(receipts)
        if self.reducers and not is_s3(self.path):  # where parts have no numbers
            parts = {n: parts.get(n) or self._empty(setup, n) for n in range(self.reducers)}
        return super().commit(setup, agreed, [*parts.values()], [part for _, part in discarded])

    def _empty(self, setup: bytes, number: int) -> Part:
        output = self.set_up(setup)
        name, size_bytes = output.part_name(f"empty-{number}"), 0
        # Refused once the output is there, and the commit then tells whether that is this job's.
        with suppress(UsageError), output.stage(name) as out:
            self.write_part(out, [], None)
            size_bytes = out.tell()
        return Part(name, size_bytes, 0)

    def write_body(self, out: Any, blocks: Iterable[Block], agreed: Any) -> None:
        for block in blocks:
            assert isinstance(block.values, Strings)
            out.write(flat(block.values.array))
