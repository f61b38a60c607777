from contextlib import closing

import pytest

from tests.deploy.containers import build_image
from tests.deploy.hosts import Network


@pytest.fixture
def network(tmp_path):
    with closing(Network(tmp_path)) as made:
        yield made


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))
