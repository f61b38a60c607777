import contextlib

import msgspec
import pytest

from aiomr.runner import attempt


@contextlib.contextmanager
def _budget(budget_bytes):
    execute = attempt._passes

    def squeezed(work, *args):
        return execute(msgspec.structs.replace(work, budget_bytes=budget_bytes), *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempt, "_passes", squeezed)
        yield


@pytest.fixture(scope="session")
def budget():
    """`with budget(n)` gives inline attempts far less memory than a worker can be set to."""
    return _budget
