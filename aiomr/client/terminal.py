"""Showing users' text without letting it steer the terminal."""

import sys

_BIDI_OVERRIDES = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_IN_A_LINE = {code: ascii(chr(code))[1:-1] for code in [*range(32), *range(0x7F, 0xA0), *_BIDI_OVERRIDES]}
_IN_TEXT = {code: escape for code, escape in _IN_A_LINE.items() if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """The text with its control characters spelled out, apart from newlines and tabs."""
    return text.translate(_IN_TEXT)


def one_line(text: str) -> str:
    return text.translate(_IN_A_LINE)


def tell(text: str) -> None:
    print("aiomr: " + printable(text), file=sys.stderr, flush=True)
