"""What a streaming job's map and reduce tasks do with their blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aiomr.api.streaming.lines import Cut, Fielded
from aiomr.api.streaming.options import Settings
from aiomr.api.streaming.ordering import Ordering
from aiomr.api.streaming.storing import SPLIT_PROPERTIES
from aiomr.protocol.errors import UsageError
from aiomr.records import arrow
from aiomr.records.blocks import Block
from aiomr.records.columns import Repeated, Strings
from aiomr.records.order import key_order


@dataclass(frozen=True, slots=True)
class Tasks:
    settings: Settings
    ordering: Ordering

    def map(self, blocks: Iterator[Block]) -> Iterator[Block]:
        settings = self.settings
        if (first := next(blocks, None)) is None:
            return
        split = dict(zip(SPLIT_PROPERTIES, first.keys.slice(0, 1).to_list()[0], strict=True))
        stream: Iterable[Any] = (block.values.array for block in chain([first], blocks))  # type: ignore[attr-defined]
        if settings.map_input:
            stream = map(settings.map_input.rejoined, stream)
        if settings.mapper:
            stream = settings.mapper.run(stream, split)
        if not settings.reducers:
            yield from self._output(stream, settings.output)
            return
        for block in self.ordering.records(stream, settings.map_output):
            if settings.combiner:
                lines = self.ordering.lines([block.take(key_order(block.keys))])
                yield from self.ordering.records(settings.combiner.run(lines, split), self._as_fed())
            else:
                yield block

    def reduce(self, blocks: Iterator[Block]) -> Iterator[Block]:
        settings, stream = self.settings, self.ordering.lines(blocks)
        if settings.reducer:
            return self._output(settings.reducer.run(stream, {}), settings.output)
        return self._output(stream, replace(self._as_fed(), joiner=settings.output.joiner))

    def _as_fed(self) -> Cut:
        """Finds the keys again in lines that are laid out for a reducer."""
        cut = self.settings.map_output
        return cut if cut.separator == cut.joiner else replace(cut, separator=cut.joiner, fields=1)

    def _output(self, stream: Iterable[Any], cut: Cut) -> Iterator[Block]:
        for lines in stream:
            if self.settings.writer:
                yield Block(Repeated(None, len(lines)), Strings(cut.rejoined(lines)))
            else:
                yield _as_text(lines, cut)


def _as_text(lines: Any, cut: Cut) -> Block:
    text = Fielded(lines, cut.separator)
    keys = text.between(text.starts, text.field_stops(cut.fields))
    values = text.between(np.minimum(text.field_starts(cut.fields + 1), text.stops), text.stops)
    try:
        return Block(Strings(pc.cast(keys, arrow.TEXT)), Strings(pc.cast(values, arrow.TEXT)))
    except pa.ArrowInvalid:
        raise UsageError("the job's lines are not UTF-8, so JSON cannot hold them: give an output") from None
