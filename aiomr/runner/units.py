"""The input of a run of fused steps: records, or reduce keys with their values. Each can be bad alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiomr.formats.contracts import Batch, Place
from aiomr.protocol.attempts import Fault
from aiomr.records.capture import capture
from aiomr.runner.faults import Lines, fault_of, shown, where
from aiomr.runner.scratch import Values


@dataclass(slots=True)
class Units:
    keys: list[Any]
    values: list[Any]
    place: Callable[[int], Place] | None = None  # None for reduce keys

    @staticmethod
    def of(batch: Batch) -> "Units":
        return Units(batch.block.keys.to_list(), batch.block.values.to_list(), batch.place)

    def fault(self, row: int, who: str, error: BaseException | str, lines: Lines) -> Fault:
        key, value = self.keys[row], self.values[row]
        if self.place is None:
            return fault_of(f"{who} failed on key {shown(key, 100)}", error, lines, record=shown(key))
        place = self.place(row)
        record = shown(value if place.path else (key, value))
        return fault_of(f"{who} failed on {where(place)}", error, lines, place, record)


def spare(value: Any) -> Any:
    """A copy for a call that may be repeated, so that what it changes before failing does not last."""
    return value if isinstance(value, Values) else capture(value)


def crash(cause: str) -> str:
    return f"its process was lost: {cause}"
