import pytest

from tests.coordinator.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    rig = await Rig(tmp_path / "state").start()
    yield rig
    await rig.close()
