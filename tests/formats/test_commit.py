"""Output appears whole or not at all, on disk and on S3."""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from aiomr import UsageError
from aiomr.formats import readers, writers
from tests.formats.driving import Staged, values, write

OLD, NEW, NEWER = ["o1", "o2", "o3"], ["n1", "n2"], ["newer"]


class Disk:
    def __init__(self, root):
        self.root = str(root)
        root.mkdir()

    def names(self):
        """Every file, and every folder that is empty."""
        walked = [(folder, files or [""] * (not folders)) for folder, folders, files in os.walk(self.root)]
        paths = {os.path.join(folder, name) for folder, names in walked for name in names}
        return paths - {self.root + "/"}

    def put(self, name, data):
        Path(self.root, name).parent.mkdir(exist_ok=True)
        Path(self.root, name).write_bytes(data)


class Bucket:
    def __init__(self, s3):
        self._s3, self._name = s3, s3.new_bucket()
        self.root = f"s3://{self._name}"

    def names(self):
        return {f"{self.root}/{key}" for key in self._s3.keys(self._name)}

    def put(self, name, data):
        self._s3.client.put_object(Bucket=self._name, Key=name, Body=data)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.service)])
def new_place(request, new_path):
    if request.param == "disk":
        return lambda: Disk(new_path())
    s3 = request.getfixturevalue("s3")
    return lambda: Bucket(s3)


@pytest.fixture
def place(new_place):
    return new_place()


@pytest.fixture
def stopped_at(new_place, tmp_path):
    """`with stopped_at(...) as pid`: a process stopped at that step, or None if it has fewer."""
    command = [sys.executable, "-m", "tests.formats.interrupting"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as program:

        @contextmanager
        def stopped_at(staged, action, step, then, exchange=True):
            (tmp_path / "job").write_bytes(pickle.dumps(staged))
            print(json.dumps([str(tmp_path / "job"), action, step, exchange]), file=program.stdin)
            word, number = program.stdout.readline().split()
            if word == "ended":
                assert number == "0"
                yield False
                return
            try:
                yield True
            finally:
                os.kill(int(number), then)
                assert program.stdout.readline().split()[1] in ("0", "3", "-9")

        yield stopped_at


def staged(path, lines, overwrite=True):
    return Staged(writers.text(path, overwrite), *([(None, line)] for line in lines))


def content(path):
    try:
        return values(readers.text(path))
    except UsageError as error:
        assert "no file matches" in str(error)
        return None


def assert_only(place, path, files):
    assert place.names() == {*files, *([] if path.endswith(".txt") else [f"{path}/_SUCCESS"])}


def every_way_to_commit(test):
    """A folder, a folder where the system has no exchanging rename, and a single file."""
    ways = [
        pytest.param("disk", "out", True),
        pytest.param("disk", "out", False, marks=pytest.mark.slow),
        pytest.param("disk", "out.txt", True, marks=pytest.mark.slow),
        pytest.param("s3", "out", True, marks=pytest.mark.service),
        pytest.param("s3", "out.txt", True, marks=pytest.mark.service),
    ]
    return pytest.mark.parametrize(("new_place", "name", "exchange"), ways, indirect=["new_place"])(test)


@every_way_to_commit
@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (None, NEW[:1]), (OLD, [])])
def test_a_commit_killed_at_any_step_leaves_the_old_output_or_the_new(
    new_place, stopped_at, name, exchange, old, new
):
    seen = []
    for step in itertools.count():
        path = f"{(place := new_place()).root}/{name}"
        if old:
            staged(path, old).commit()
        job = staged(path, new)
        if new:
            job.attempt(0, "000-loser")
        with stopped_at(job, "commit", step, signal.SIGKILL, exchange) as stopped:
            pass
        if step % 2:  # else the retry meets the folder as the kill left it
            seen.append(content(path))
        files = job.commit()
        assert content(path) == new
        assert_only(place, path, files)
        if not stopped:
            break
    assert [found for found, _ in itertools.groupby([*seen, new])] == [old, new]


@every_way_to_commit
def test_an_abort_after_a_killed_commit_leaves_one_whole_output(new_place, stopped_at, name, exchange):
    for step in itertools.count():
        path = f"{(place := new_place()).root}/{name}"
        staged(path, OLD).commit()
        with stopped_at(job := staged(path, NEW), "commit", step, signal.SIGKILL, exchange) as stopped:
            pass
        job.abort()
        assert (found := content(path)) in (OLD, NEW)
        assert len(place.names()) == (1 if name == "out.txt" else len(found) + 1)
        if not stopped:
            break


@every_way_to_commit
@pytest.mark.parametrize(
    ("action", "new", "replaced"), [("commit", NEW, False), ("commit", [], True), ("write", NEW, False)]
)
def test_a_twin_that_wakes_late_at_any_step_changes_nothing(
    new_place, stopped_at, name, exchange, action, new, replaced
):
    for step in itertools.count():
        path = f"{(place := new_place()).root}/{name}"
        staged(path, OLD).commit()
        with stopped_at(job := staged(path, new), action, step, signal.SIGCONT, exchange) as stopped:
            files = job.commit()
            if replaced:
                files = staged(path, NEWER).commit()
        assert content(path) == (NEWER if replaced else new), step
        assert_only(place, path, files)
        if not stopped:
            break


@pytest.mark.parametrize("name", ["out", "out.txt"])
class TestAnOutput:
    def test_is_unseen_until_the_commit_and_gone_after_an_abort(self, place, name):
        job = staged(path := f"{place.root}/{name}", NEW)
        assert content(path) is None and content(place.root) is None
        job.abort()
        assert place.names() == set()

    def test_is_refused_if_it_exists(self, place, name):
        staged(path := f"{place.root}/{name}", OLD).commit()
        with pytest.raises(UsageError, match=r"already exists.*overwrite=True"):
            writers.text(path).prepare("j-1", False)

    @pytest.mark.parametrize("overwrite", [False, True])
    def test_goes_to_the_first_of_two_jobs(self, place, name, overwrite):
        path = f"{place.root}/{name}"
        slow, quick = staged(path, OLD, overwrite), staged(path, NEW, overwrite)
        files = quick.commit()
        with pytest.raises(UsageError, match="something else wrote"):
            slow.commit()
        slow.abort()
        assert content(path) == NEW
        assert_only(place, path, files)


def test_overwrite_refuses_files_that_aiomr_did_not_write(place):
    staged(path := f"{place.root}/out", OLD).commit()
    job = staged(path, NEW)
    place.put("out/notes.md", b"mine")
    for attempt in (job.commit, lambda: staged(path, NEW)):
        with pytest.raises(UsageError, match=r"'notes\.md', which aiomr did not write"):
            attempt()
    job.abort()
    assert content(path) == ["mine", *OLD]


def test_a_folder_of_another_mapreduce_is_read_but_not_overwritten(place):
    place.put("out/_SUCCESS", b"")
    place.put("out/part-00000", b"theirs")
    assert content(f"{place.root}/out") == ["theirs"]
    with pytest.raises(UsageError, match="did not write"):
        staged(f"{place.root}/out", NEW)


def test_a_manifest_of_a_later_version_is_not_overwritten(place):
    place.put("out/_SUCCESS", b'{"aiomr_manifest": 2}')
    with pytest.raises(UsageError, match="version 2; upgrade"):
        staged(f"{place.root}/out", NEW)


def test_a_lost_part_is_never_published(tmp_path):
    job = staged(tmp_path / "out", NEW)
    next(tmp_path.glob(".*/open/*")).unlink()
    with pytest.raises(UsageError, match="every worker must see"):
        job.commit()
    assert not (tmp_path / "out").exists()


def test_paths_that_take_some_care(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("real")
    for name in ("empty", "link", "new/deep/out", "x" * 255, "a[1]*"):
        staged(tmp_path / name, OLD, overwrite=False).commit()
        staged(tmp_path / name, NEW).commit()
        assert content(tmp_path / name) == NEW
    assert (tmp_path / "link").is_symlink()
    (tmp_path / "file").touch()
    (tmp_path / "folder.txt").mkdir()
    for name in ("file", "file/out", "folder.txt", "x" * 256):
        with pytest.raises(UsageError, match=name):
            staged(tmp_path / name, NEW)


def test_a_private_file_stays_private_when_replaced(tmp_path):
    (path := tmp_path / "a.txt").touch(0o600)
    staged(path, NEW).commit()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("format", writers.BY_NAME)
@pytest.mark.parametrize("single", [False, True])
def test_no_records_make_a_valid_empty_output(place, format, single):
    suffix = {"text": "txt", "fixed": "bin"}.get(format, format)
    path = f"{place.root}/out.{suffix}" if single else f"{place.root}/out"
    assert len(write(writers.named(format, path, {}))) == 1
    assert values(readers.named(None, path, {"record_bytes": 4} if format == "fixed" else {})) == []
