"""Progress, on a real terminal, in a file and in a real notebook kernel."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.gates import GATE_SOURCE
from tests.support.programs import write_script


def held_source(folder, options=""):
    return f"""{GATE_SOURCE}
import aiomr
held = aiomr.from_items([1]).map(lambda k, v: gate({str(folder)!r}) or [(k, v)])
print(held.collect(name="[bold]a\\x1b]0;b", {options}))
"""


def test_bars_on_a_terminal(tmp_path, gate):
    ours, theirs = pty.openpty()
    command = [sys.executable, write_script(tmp_path, held_source(tmp_path))]
    env = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "150"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as script:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                screen += chunk
                if b"0/1 tasks" in screen and gate.reached():
                    gate.open()
        os.close(ours)
        assert script.stdout.read() == b"[(0, 1)]\n"
    assert re.search(rb"http://127\.0\.0\.1:\d+/#/jobs/j-\w+\?ticket=", screen)
    assert rb"[bold]a\x1b]0;b" in screen and b"\x1b]0;" not in screen
    assert b"succeeded" in screen and "━".encode() in screen
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l")  # the cursor is back


def test_plain_lines_in_a_file(tmp_path, gate):
    command = [sys.executable, write_script(tmp_path, held_source(tmp_path, "progress=True"))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as script:
        log = script.stderr.readline()
        gate.open()
        log += script.stderr.read()
    assert "/#/jobs/" in log and "succeeded" in log
    assert "\x1b" not in log and "ticket" not in log


@pytest.mark.service
def test_in_a_notebook(tmp_path, gate):
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=str(tmp_path))

    def run_cell(source, on_bars=lambda: None):
        shown = []

        def hook(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/html") or "")
            if "0/1 tasks" in shown[-1]:
                on_bars()

        reply = kernel.execute_interactive(source, output_hook=hook, timeout=60)["content"]
        return reply.get("ename"), "".join(shown)

    try:
        once = iter([manager.interrupt_kernel])
        error, shown = run_cell(held_source(tmp_path), lambda: next(once, lambda: None)())
        assert error == "KeyboardInterrupt" and "resume=" in shown
        error, shown = run_cell("print(held.collect(name='<b>'))", gate.open)
        assert error is None and "[(0, 1)]" in shown
        assert "&lt;b&gt;" in shown and "?ticket=" in shown and "succeeded" in shown
        run_cell("def double(key, value):\n    yield key, value * 2")
        cell = "job = await aiomr.from_items([4]).map(double).run(wait=False)\nprint(job.collect())"
        assert "[(0, 8)]" in run_cell(cell)[1]
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
