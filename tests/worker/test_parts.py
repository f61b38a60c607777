"""The parts of a worker that need no other process."""

import os
import socket
import tempfile
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiomr.protocol.attempts import Range
from aiomr.protocol.errors import UsageError
from aiomr.protocol.outputs import spans_in
from aiomr.worker import address, logs, machine
from aiomr.worker.folder import open_folder
from aiomr.worker.store import CompactIndex

labels = st.text("abc", max_size=2).map(str.encode)


@given(st.lists(st.tuples(labels, labels, st.integers(1, 9))), st.booleans(), labels, st.none() | labels)
def test_bisection_finds_what_a_scan_finds(frames, in_order, low, high):
    frames = [(min(a, b), max(a, b), size) for a, b, size in frames]
    frames = sorted(frames) if in_order else frames
    offsets = accumulate((size for *_, size in frames), initial=0)
    index = [(a, b, offset, size) for (a, b, size), offset in zip(frames, offsets, strict=False)]
    assert CompactIndex(index, {}).spans(Range(low, high)) == spans_in(index, Range(low, high))


def test_a_long_log_keeps_its_head_and_tail():
    log = logs.AttemptLog("j", "a")
    text = "".join(f"é{number}\n" for number in range(100_000))
    data = text.encode()
    for start in range(0, len(data), 1001):  # cuts characters in two
        log.add(data[start : start + 1001])
    head = log.undelivered()
    assert (head.offset, head.text) == (0, text[: logs.HEAD_CHARS])
    log.delivered(head)
    assert log.undelivered() is None
    log.close()
    left_out = len(text) - logs.HEAD_CHARS - logs.TAIL_CHARS
    rest = log.undelivered()
    assert rest.offset == logs.HEAD_CHARS
    assert rest.text == f"\n[{left_out:,} characters left out]\n" + text[-logs.TAIL_CHARS :]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/box/memory.max": "max\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
            "sys/fs/cgroup/pod/memory.max": "100000000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/hidden\n2:cpu,cpuacct:/hidden\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "100000000\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_defaults_follow_the_limits_of_a_container(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.usable_cores(tmp_path) == 1
    assert machine.default_memory_bytes(tmp_path) == 60_000_000


def test_a_given_folder_is_locked_and_keeps_only_outputs_and_the_users_files(tmp_path):
    (tmp_path / "scratch").write_text("the user's")
    with open_folder(str(tmp_path)) as folder:
        assert os.stat(os.path.dirname(folder.outputs)).st_mode & 0o077 == 0
        for path in folder:
            open(os.path.join(path, "file"), "w").close()
        with pytest.raises(UsageError, match="another worker is using"), open_folder(str(tmp_path)):
            pass
    with open_folder(str(tmp_path)) as folder:
        assert (os.listdir(folder.outputs), os.listdir(folder.scratch)) == (["file"], [])
    assert (tmp_path / "scratch").read_text() == "the user's"


def test_temporary_folders_go_with_their_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned = tmp_path / "aiomr-worker-dead" / "outputs"
    abandoned.mkdir(parents=True)
    with open_folder(None) as first, open_folder(None):
        assert os.path.isdir(first.outputs)
        assert not abandoned.exists()
    assert os.listdir(tmp_path) == []


async def test_a_worker_listens_only_where_it_reaches_its_coordinator():
    sock, url = address.listen(await address.interface_to("http://localhost:7070"), 0, secure=False)
    with sock:
        assert (sock.family, sock.getsockname()[0]) == (socket.AF_INET, "127.0.0.1")
        assert url == f"http://127.0.0.1:{sock.getsockname()[1]}"


@pytest.mark.parametrize("host", ["0.0.0.0", "http://a", "a:80", ""])
def test_an_address_that_no_peer_could_use_is_refused(host):
    with pytest.raises(UsageError, match="--advertise"):
        address.listen(host, 0, secure=False)
