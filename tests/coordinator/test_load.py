import json
import sys
from pathlib import Path

import pytest

from tests.support.programs import run


@pytest.mark.slow
def test_the_load_benchmark_runs():
    script = Path(__file__).parents[2] / "benchmarks" / "coordinator_load.py"
    done = run([sys.executable, script, "--workers", 10, "--task-s", 0.1, "--seconds", 2])
    assert json.loads(done.stdout)["tasks_per_s"] > 0
