"""A program that runs a staged job's commit or write in a child, which stops itself at its nth step.

Each input line is JSON: the path of a pickled `Staged`, the action, n, and whether folders can be exchanged.
The answer is "stopped PID", if it has that many steps, and then "ended STATUS".
"""

import itertools
import json
import os
import pickle
import signal
import sys
from pathlib import Path

from aiomr import UsageError
from aiomr.formats import renames, s3_output, text  # noqa: F401 (loaded once, not in every child)

LOCAL_CALLS = {"mkdir", "rename", "unlink", "rmdir", "write", "fsync"}
S3_CALLS = {"get", "put", "list", "delete"}


def is_step(frame, event, function):
    if event == "call":
        return frame.f_code is renames._rename.__code__
    if event != "c_call":
        return False
    if "obstore" in frame.f_code.co_filename:
        return function.__name__ in S3_CALLS
    return function.__name__ in LOCAL_CALLS and function.__module__ in ("posix", None)


def child(path, action, step, exchange):
    staged, steps = pickle.loads(Path(path).read_bytes()), itertools.count()
    if not exchange:
        renames.exchange = lambda one, other: False
    if staged.writer.options["path"].startswith("s3://"):
        s3_output.locate(staged.writer.options["path"])
        LOCAL_CALLS.clear()

    def profile(*event):
        if is_step(*event) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGSTOP)

    sys.setprofile(profile)
    staged.commit() if action == "commit" else staged.attempt(0, "000-twin")


if __name__ == "__main__":
    for line in sys.stdin:
        if not (pid := os.fork()):
            try:
                child(*json.loads(line))
            except (UsageError, OSError):  # as a twin that has been cut off may end
                os._exit(3)
            os._exit(0)
        if os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
            print("stopped", pid, flush=True)
            status = os.waitpid(pid, 0)[1]
        print("ended", os.waitstatus_to_exitcode(status), flush=True)
