"""A worker's private, locked folder."""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from aiomr.protocol.errors import UsageError

# A given folder may hold the user's own files, so everything of ours is under one name.
OWN_NAME = "aiomr-work"
_TEMPORARY_PREFIX = "aiomr-worker-"


class Folder(NamedTuple):
    outputs: str  # one file for each finished attempt; kept across restarts
    scratch: str  # all else


@contextlib.contextmanager
def open_folder(work_dir: str | None) -> Iterator[Folder]:
    with contextlib.ExitStack() as stack:
        try:
            if work_dir is None:
                _remove_abandoned()
                root = tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX)
                stack.callback(shutil.rmtree, root, ignore_errors=True)
            else:
                root = _private(os.path.join(os.path.abspath(work_dir), OWN_NAME))
            stack.enter_context(_locked(root))
            folder = Folder(os.path.join(root, "outputs"), os.path.join(root, "scratch"))
            shutil.rmtree(folder.scratch, ignore_errors=True)
            for path in folder:
                os.makedirs(path, 0o700, exist_ok=True)
        except BlockingIOError:
            raise UsageError(f"another worker is using {work_dir}: give each its own --work-dir") from None
        except OSError as error:
            where = work_dir or tempfile.gettempdir()
            raise UsageError(f"cannot keep a worker's files in {where}: {error.strerror}") from None
        stack.callback(shutil.rmtree, folder.scratch, ignore_errors=True)
        yield folder


def _private(path: str) -> str:
    os.makedirs(path, 0o700, exist_ok=True)
    if os.lstat(path).st_uid != os.geteuid():
        raise UsageError(f"{path} belongs to another user: choose another --work-dir")
    os.chmod(path, 0o700)
    return path


@contextlib.contextmanager
def _locked(root: str) -> Iterator[None]:
    with open(os.path.join(root, "lock"), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_abandoned() -> None:
    """Remove the temporary folders of this user's dead workers. `outputs` is made only under the lock."""
    pattern = os.path.join(glob.escape(tempfile.gettempdir()), _TEMPORARY_PREFIX + "*", "outputs")
    for root in map(os.path.dirname, glob.glob(pattern)):
        with contextlib.suppress(OSError):
            if os.lstat(root).st_uid == os.geteuid() and not os.path.islink(root):
                with _locked(root):
                    shutil.rmtree(root)


def remove_files(paths: list[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.unlink(path)
