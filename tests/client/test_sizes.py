import pytest

from aiomr.client.sizes import size_bytes
from aiomr.protocol.errors import UsageError


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("512MB", 512_000_000),
        ("1.5 gb", 1_500_000_000),
        ("2GiB", 2 << 30),
        ("2Gi", 2 << 30),
        ("64", 64),
        (7, 7),
    ],
)
def test_sizes(size, count):
    assert size_bytes(size, "memory") == count


@pytest.mark.parametrize("size", ["", "MB", "0", "1e9", "12 parsecs", "9" * 18 + "TB", 0, True, None])
def test_what_is_no_size(size):
    with pytest.raises(UsageError, match="memory must be a size"):
        size_bytes(size, "memory")
