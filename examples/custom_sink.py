"""A Sink of your own: a file for each key, written so that retries and backups do no harm.

    python examples/custom_sink.py README.md /tmp/by-initial

This files the words of a text under their first letter. Each attempt writes to a hidden folder of its own.
The commit renames the winners' files into place, so each file appears whole, and once.
"""

import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import aiomr


class FilePerKey(aiomr.Sink):
    """Takes records with distinct keys, whose values are lists of lines."""

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.staging = self.folder / f".staging-{uuid.uuid4().hex}"

    def write(self, records):
        self.staging.mkdir(parents=True, exist_ok=True)
        own, names = Path(tempfile.mkdtemp(dir=self.staging)), []
        for key, lines in records:
            names.append(f"{quote(key, safe='')}.txt")  # a key must not choose its folder
            with open(own / names[-1], "x", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines)
                file.flush()
                os.fsync(file.fileno())
        return own, names

    def commit(self, receipts):
        for own, names in receipts:
            for name in names:
                # A commit that was killed may have moved some already.
                if (own / name).exists() or not (self.folder / name).exists():
                    (own / name).replace(self.folder / name)
        self.abort([])
        return [self.folder / name for _, names in receipts for name in names]

    def abort(self, receipts):
        # All of the staging folder, since an attempt that was killed has left no receipt.
        shutil.rmtree(self.staging, ignore_errors=True)


def by_initial(path, line):
    for word in line.lower().split():
        if word.isalpha():
            yield word[0], word


if __name__ == "__main__":
    text, folder = sys.argv[1:]
    job = aiomr.read_text(text).map(by_initial).reduce(aiomr.Distinct()).write(FilePerKey(folder))
    print(len(job.files), "files in", folder)
