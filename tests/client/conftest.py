import pytest

from tests.support.gates import Gate


@pytest.fixture
def gate(tmp_path):
    held = Gate(tmp_path)
    yield held
    held.open()
