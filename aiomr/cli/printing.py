"""What commands write to stdout."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec

from aiomr.client.terminal import one_line, printable
from aiomr.protocol.attempts import Fault

_SHOWN = 10


def print_data(data: bytes | memoryview) -> None:
    """Exactly these bytes, unless a terminal would act on them."""
    if sys.stdout.isatty():
        data = printable(str(data, "utf-8", "backslashreplace")).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def print_text(text: str) -> None:
    print_data(printable(text).encode(errors="backslashreplace") + b"\n")


def print_json(value: object) -> None:
    print(json.dumps(json.loads(msgspec.json.encode(value)), indent=2))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row, whatever its cells hold, so that it suits grep and awk."""
    cells = [heading, *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print_text("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def first_few(lines: list[str], count: int) -> list[str]:
    """The start of a list of `count` things."""
    more = [f"and {count - _SHOWN:,} more"] if count > _SHOWN else []
    return [*map(one_line, lines[:_SHOWN]), *more]


def skipped_line(fault: Fault) -> str:
    return f"{fault.summary}: {fault.error}"
