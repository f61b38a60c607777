"""Which columns a record's key and value go to."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

from aiomr.formats.options import column_names


class Default(Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "AUTO"


AUTO = Default.AUTO

# A column's name; the names that a tuple is spread over; None to leave it out; or AUTO.
Naming = str | tuple[str, ...] | Default | None


@dataclass(frozen=True, slots=True)
class Layout:
    key: Naming = AUTO
    value: Naming = AUTO

    @classmethod
    def checked(cls, key: Naming, value: Naming) -> Self:
        return cls(_checked("key", key), _checked("value", value))

    def for_keys(self, path_keys: bool) -> Self:
        return replace(self, key=None) if path_keys and self.key is AUTO else self


def _checked(option: str, naming: Naming) -> Naming:
    return naming if naming is None or isinstance(naming, str | Default) else column_names(option, naming)


DEFAULT_LAYOUT = Layout()
