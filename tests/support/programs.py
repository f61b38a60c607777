"""Running a user's script, or the command line, as a process."""

import os
import subprocess
import sys
import textwrap

AIOMR = [sys.executable, "-m", "aiomr"]


def run(command, *, cwd=None, env=None, input=None, status=0, timeout_s=120, text=True):
    """Run to the end. `env` adds to the environment; `status=None` accepts any exit status."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=input,
        stdin=subprocess.DEVNULL if input is None else None,
        capture_output=True,
        text=text,
        timeout=timeout_s,
    )
    assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def write_script(folder, source, name="script.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def run_script(folder, source, *args, name="script.py", **options):
    """Save `source` in `folder`, and run it there."""
    return run([sys.executable, write_script(folder, source, name), *args], cwd=folder, **options)


def run_cli(*args, **options):
    return run([*AIOMR, *args], **options)
