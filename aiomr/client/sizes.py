"""Sizes as people write them."""

import re

from aiomr.protocol.errors import UsageError


def size_bytes(size: object, name: str) -> int:
    """A number of bytes, or text such as "512MB" (powers of 1000), "2GiB" or "2G" (powers of 1024)."""
    if isinstance(size, int) and not isinstance(size, bool) and 0 < size < 2**63:
        return size
    text = size.strip().upper() if isinstance(size, str) else ""
    if match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([KMGT])(I?B?)|B?)", text):
        number, prefix, suffix = match.groups()
        unit = (1000 if suffix == "B" else 1024) ** ("KMGT".index(prefix) + 1) if prefix else 1
        if 0 < (count := int(float(number) * unit)) < 2**63:
            return count
    raise UsageError(f'{name} must be a size such as "512MB" or "2GiB", or a number of bytes, not {size!r}')
