"""The state folders of embedded clusters: who owns one, which jobs it holds, and when it goes."""

import fcntl
import json
import os
import time
from contextlib import suppress

from aiomr.client.home import home, private_folder, write_private

KEEP_S = 7 * 24 * 3600

Settings = dict[str, int]  # "workers", and "slots" and "memory_bytes" if they were chosen


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.lock_fd: int | None = None

    def lock(self) -> bool:
        """Take the folder unless it is in use. A host inherits the lock, and holds it to its own end."""
        fd = os.open(os.path.join(self.path, "owner.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            return False
        self.lock_fd = fd
        return True

    def let_go(self) -> None:
        if self.lock_fd is not None:
            os.close(self.lock_fd)
            self.lock_fd = None

    def announce(self, url: str, token: str) -> None:
        """Let the user's other processes reach the cluster while this one runs it."""
        os.makedirs(self._marker(""), mode=0o700, exist_ok=True)
        write_private(self._owner_path(), json.dumps({"pid": os.getpid(), "url": url, "token": token}))

    def save_settings(self, settings: Settings) -> None:
        write_private(os.path.join(self.path, "settings.json"), json.dumps(settings))

    def saved_settings(self) -> Settings:
        with open(os.path.join(self.path, "settings.json")) as file:
            return dict(json.load(file))

    def withdraw(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._owner_path())

    def owner(self) -> tuple[str, str] | None:
        """The URL and token of a folder that is in use, unless its host is already on its way out."""
        try:
            with open(self._owner_path()) as file:
                owner = json.load(file)
            os.kill(owner["pid"], 0)
        except OSError:
            return None
        return owner["url"], owner["token"]

    # An empty file for each job finds it without opening, or knowing the format of, any journal.
    def add(self, job: str) -> None:
        with suppress(FileNotFoundError):  # the host has ended, as the request is about to show
            os.close(os.open(self._marker(job), os.O_WRONLY | os.O_CREAT, 0o600))

    def remove(self, job: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._marker(job))

    def holds(self, job: str) -> bool:
        return "/" not in job and os.path.isfile(self._marker(job))

    def _marker(self, job: str) -> str:
        return os.path.join(self.path, "submitted", job)

    def _owner_path(self) -> str:
        return os.path.join(self.path, "owner.json")


def new_folder() -> Folder:
    path = os.path.join(private_folder("clusters"), os.urandom(8).hex())
    os.mkdir(path, 0o700)
    return Folder(path)


def chosen_folder(path: str) -> Folder:
    """A user's own folder. It is never swept, but a link makes its jobs as easy to find as the others."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    stat = os.stat(path)
    link = os.path.join(home(), "clusters", f"link-{stat.st_dev:x}-{stat.st_ino:x}")
    with suppress(OSError):  # an unwritable home is one reason to choose a folder
        private_folder("clusters")
        with suppress(FileNotFoundError):
            os.unlink(link)
        os.symlink(path, link)
    return Folder(path)


def folder_of(job: str) -> Folder | None:
    folders = (Folder(entry.path) for entry in _entries())
    return next((Folder(os.path.realpath(found.path)) for found in folders if found.holds(job)), None)


def is_temporary(folder: Folder) -> bool:
    return os.path.dirname(os.path.realpath(folder.path)) == os.path.realpath(
        os.path.join(home(), "clusters")
    )


def sweep() -> None:
    """Remove what nobody has touched for `KEEP_S`."""
    oldest_s = time.time() - KEEP_S
    for entry in _entries():
        with suppress(OSError):  # another process is sweeping too
            if entry.is_symlink():
                if not entry.is_dir():
                    os.unlink(entry.path)
            elif entry.stat().st_mtime < oldest_s:
                _remove_if_unused(Folder(entry.path), oldest_s)


def _remove_if_unused(folder: Folder, oldest_s: float) -> None:
    import shutil

    if all(inner.stat().st_mtime < oldest_s for inner in list(os.scandir(folder.path))) and folder.lock():
        shutil.rmtree(folder.path, ignore_errors=True)
        folder.let_go()


def _entries() -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(os.path.join(home(), "clusters")))
    except OSError:
        return []
