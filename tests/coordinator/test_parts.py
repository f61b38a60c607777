"""The coordinator's pure decisions."""

import bisect
import json
import subprocess
import sys
import time

from hypothesis import given
from hypothesis import strategies as st

from aiomr.coordinator.bodies import nests_deeper
from aiomr.coordinator.clock import Clock
from aiomr.coordinator.pacer import Pacer
from aiomr.coordinator.retention import EndedJob, expired
from aiomr.coordinator.sessions import Passes
from aiomr.coordinator.task_logs import stitch
from aiomr.protocol.limits import Limits
from aiomr.protocol.sync import WantPermits


@given(
    rate=st.integers(1, 200) | st.floats(1, 50),
    asks=st.lists(st.tuples(st.floats(0, 2), st.integers(1, 60), st.floats(0, 0.035)), min_size=1),
)
def test_no_second_holds_more_calls_than_the_rate_even_with_jitter(rate, asks):
    pacer, now_s, starts = Pacer(), 100.0, []
    for pause_s, count, delay_s in asks:
        now_s += pause_s
        permits = pacer.grant(WantPermits("j", "step", rate, count), now_s)
        starts += [now_s + delay_s + permits.after_s + i * permits.spacing_s for i in range(count)]
    starts.sort()
    assert max(bisect.bisect_right(starts, start + 1) - i for i, start in enumerate(starts)) <= rate


def test_the_pacer_gives_nearly_the_whole_rate_to_each_step_of_each_job():
    pacer = Pacer()
    for job, step in ("a", "x"), ("a", "y"), ("b", "x"):
        permits = pacer.grant(WantPermits(job, step, 100, 1000), 5.0)
        assert permits.after_s == 0 and 1 / permits.spacing_s > 95
    assert 10 <= pacer.grant(WantPermits("a", "x", 100, 1), 5.0).after_s < 10.5
    assert 10 <= pacer.grant(WantPermits("slow", "x", 0.1, 1), 5.0).spacing_s < 10.5


def test_jobs_expire_by_age_count_and_disk_least_recently_used_first():
    jobs = [EndedJob(30, "c", 50), EndedJob(10, "a", 0), EndedJob(20, "b", 50), EndedJob(40, "d", 50)]
    assert expired(jobs, Limits(), 50) == []
    assert expired(jobs, Limits(keep_s=25), 50) == [("a", "keep_s"), ("b", "keep_s")]
    assert expired(jobs, Limits(ended_jobs=3), 50) == [("a", "ended_jobs")]
    assert expired(jobs, Limits(kept_bytes=100), 50) == [("b", "kept_bytes")]


def test_the_newest_result_and_one_being_read_outlast_the_disk_budget():
    jobs = [
        EndedJob(1, "read", 9, in_use=True),
        EndedJob(2, "old", 9),
        EndedJob(3, "new", 9),
        EndedJob(4, "x", 0),
    ]
    assert expired(jobs, Limits(kept_bytes=1), 5) == [("old", "kept_bytes")]


_TEXT = st.text('[]{}"\\a\n')


@given(st.recursive(_TEXT, lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=8))
def test_nesting_is_measured_exactly_whatever_the_strings_hold(value):
    def depth(item):
        if not isinstance(item, list | dict):
            return 0
        return 1 + max(map(depth, item.values() if isinstance(item, dict) else item), default=0)

    text = json.dumps(value).encode()
    assert nests_deeper(text, depth(value) - 1) and not nests_deeper(text, depth(value))


@given(st.text(min_size=1), st.data())
def test_overlapping_pieces_of_a_log_join_up_once(text, data):
    starts = sorted({0, *data.draw(st.lists(st.integers(0, len(text))))})
    ends = [data.draw(st.integers(end, len(text))) for end in [*starts[1:], len(text)]]
    assert (
        stitch([(start, text[start:end].encode()) for start, end in zip(starts, ends, strict=True)]) == text
    )


def test_time_goes_on_when_the_system_clock_is_set_back(monkeypatch):
    clock, seen = Clock(), []
    for unix_s, monotonic_s in (1000, 1), (500, 2), (500, 2), (503, 5), (2000, 6):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda s=unix_s: s)
            patch.setattr(time, "monotonic", lambda s=monotonic_s: s)
            seen.append(clock.now_s())
    assert [round(s, 6) for s in seen] == [1000, 1001, 1001, 1004, 2000]
    assert seen[2] > seen[1]


def test_a_pass_expires():
    passes = Passes(life_s=-1)
    secret = passes.issue()
    assert not passes.honours(secret) and not passes.spend(secret)


def test_starting_imports_nothing_that_only_some_requests_need():
    code = "import sys, aiomr.coordinator.server; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    lazy = {
        "prometheus_client",
        "aiomr.coordinator.openapi",
        "aiomr.coordinator.dashboard",
        "pyarrow",
        "numpy",
    }
    assert "aiohttp" in loaded and not loaded & lazy
