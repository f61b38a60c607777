"""Fixtures for every area. Plain helpers are in tests/support."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from aiomr.api import cluster as clusters
from aiomr.clusters.local import Local
from tests.support import programs, waiting

settings.register_profile(
    "aiomr", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("aiomr")

# A shell starts background jobs with SIGINT ignored, which the programs that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def aiomr_home(tmp_path_factory):
    """No test sees the user's own tokens, jobs or cluster."""
    home = tmp_path_factory.mktemp("aiomr-home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AIOMR_")]:
            if not name.startswith("AIOMR_TEST"):
                patch.delenv(name)
        patch.setenv("AIOMR_HOME", str(home))
        yield home


def _session_cluster(workers, slots):
    started = clusters.Cluster(Local(workers, slots))
    started.workers()
    yield started
    started.close(wait=False)


@pytest.fixture(scope="session")
def _one_worker(aiomr_home):
    yield from _session_cluster(workers=1, slots=2)


@pytest.fixture(scope="session")
def _two_workers(aiomr_home):
    yield from _session_cluster(workers=2, slots=1)


@pytest.fixture
def cluster(_one_worker):
    """One worker with two slots, shared by the session and current for this test. Do not kill its parts."""
    with _one_worker.as_current():
        yield _one_worker


@pytest.fixture
def two_workers(_two_workers):
    """As `cluster`, with two workers of one slot, so that the shuffle crosses HTTP."""
    with _two_workers.as_current():
        yield _two_workers


@pytest.fixture
def inline():
    with clusters.inline() as opened:
        yield opened


@pytest.fixture
def servers(tmp_path):
    """A `Servers` of this test's own, with nothing started yet: call `.start()`."""
    from tests.support.servers import Servers

    with Servers(tmp_path / "servers") as started:
        yield started


@pytest.fixture(scope="session")
def shared_data():
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the public test data in ../shared/data")
    return path


@pytest.fixture(scope="session")
def wait_until():
    return waiting.wait_until


@pytest.fixture
def run_script(tmp_path):
    """`run_script(source, *args, status=0, env=...)` runs a script in `tmp_path`."""
    return lambda source, *args, **options: programs.run_script(tmp_path, source, *args, **options)


@pytest.fixture
def run_cli(tmp_path):
    """`run_cli(*args, status=0, env=..., input=...)` runs `aiomr` in `tmp_path`."""
    return lambda *args, **options: programs.run_cli(*args, **{"cwd": tmp_path, **options})
