"""The manual's page on the command line is true."""

import os
import re
import socket
import sys
from pathlib import Path

import pytest

from aiomr.cli.main import COMMANDS, main
from tests.support.programs import run

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "command-line.md").read_text()


def test_every_flag_that_it_names_exists():
    params = [param for name in COMMANDS for param in main.get_command(None, name).params]
    flags = {flag for param in params for flag in [*param.opts, *param.secondary_opts]}
    assert set(re.findall(r"(?<![-\w])--[a-z][-a-z]+", PAGE)) - {"--help"} <= flags


@pytest.mark.slow
def test_its_examples_print_what_it_shows(tmp_path):
    for name, source in re.findall(r'```python title="(.*?)"\n(.*?)```', PAGE, re.S):
        (tmp_path / name).write_text(source)
    lines = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.S)).splitlines()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    commands = [line[2:].replace("7070", port) for line in lines if line.startswith("$ ")]
    script = "\n".join(["trap 'kill $(jobs -p); wait' EXIT", *commands]).replace(
        "--slots 2", "--slots 2 --drain-s 0"
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = run(["bash", "-c", script], cwd=tmp_path, env={"PATH": path, "AIOMR_HOME": str(tmp_path / "home")})
    assert done.stdout.splitlines() == [line for line in lines if not line.startswith("$ ")], done.stderr
