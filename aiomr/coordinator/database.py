"""The coordinator's state folder: its lock, and the SQLite file with its format."""

import fcntl
import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from aiomr.protocol.errors import ClusterError
from aiomr.scheduler.entries import JOURNAL_VERSION

FILE_NAME = "journal.sqlite"
SCHEMA_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE meta (boot INTEGER NOT NULL, entry_version INTEGER NOT NULL);
CREATE TABLE entries (place INTEGER PRIMARY KEY, job TEXT NOT NULL, entry BLOB NOT NULL);
CREATE INDEX entries_by_job ON entries (job);
CREATE TABLE blobs (
    job TEXT NOT NULL, name TEXT NOT NULL, chunk INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (job, name, chunk)
);
CREATE TABLE logs (
    job TEXT NOT NULL, attempt TEXT NOT NULL, start INTEGER NOT NULL,
    task TEXT NOT NULL, worker TEXT NOT NULL, text BLOB NOT NULL,
    UNIQUE (job, attempt, start)
);
INSERT INTO meta VALUES (0, {JOURNAL_VERSION});
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def open_database(folder: Path, resources: ExitStack) -> tuple[sqlite3.Connection, int]:
    """Take the folder for this process alone until `resources` closes. Returns the new boot number too."""
    path = folder / FILE_NAME
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        _lock(folder, resources)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        resources.enter_context(closing(db))
        _prepare(db, path)
        db.execute("UPDATE meta SET boot = boot + 1")
        return db, db.execute("SELECT boot FROM meta").fetchone()[0]
    except (OSError, sqlite3.Error) as error:
        raise ClusterError(f"cannot open the journal {path}: {error}") from None


def _lock(folder: Path, resources: ExitStack) -> None:
    lock = os.open(folder / "coordinator.lock", os.O_CREAT | os.O_RDWR, 0o600)
    resources.callback(os.close, lock)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ClusterError(
            f"another coordinator is using {folder}: stop it, or give this one another state folder"
        ) from None


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    # With the only connection holding its lock, WAL needs no shared-memory file and no lock calls.
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    (schema,) = db.execute("PRAGMA user_version").fetchone()
    if schema == 0:
        db.execute("PRAGMA auto_vacuum = FULL")  # deleted jobs give their space back
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA secure_delete = OFF")  # else some builds need space to delete a blob
    db.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    if schema == 0:
        db.executescript(_SCHEMA)
    elif schema != SCHEMA_VERSION or db.execute("SELECT entry_version FROM meta").fetchone() != (
        JOURNAL_VERSION,
    ):
        raise ClusterError(
            f"{path} was written by a version of aiomr with another journal format: "
            "run that version, or use another state folder"
        )
