import shlex
from pathlib import Path

import pytest

from aiomr.cli.streaming_words import job_of
from aiomr.cli.submitting import submit
from aiomr.protocol.streaming import STREAMING_LOADER


class Streams:
    """Runs command lines in a folder of the test's own, on a cluster that is already up."""

    def __init__(self, cluster):
        self.cluster, self.job, self._runs = cluster, None, 0

    def __call__(self, options, data=None, **job_options):
        """The content of each part."""
        self._runs += 1
        words = shlex.split(options) if isinstance(options, str) else [*map(str, options)]
        if data is not None:
            Path("in").write_bytes(data)
            words += ["-input", "in"]
        program = job_of([*words, "-output", f"out{self._runs}"], overwrite=False)
        how = {"detach": False, "as_json": False, "progress": False}
        self.job = submit(self.cluster, program, {"retries": 0, **job_options}, STREAMING_LOADER, **how)
        return [Path(file).read_bytes() for file in self.job.files]


@pytest.fixture
def stream(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Streams(cluster)
