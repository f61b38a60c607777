import asyncio
import bisect
import functools
import os
import time

import pytest

import aiomr

pytestmark = pytest.mark.usefixtures("two_workers")


def test_calls_overlap_up_to_the_concurrency_and_output_keeps_input_order():
    state = {"now": 0, "full": False}

    async def call(key, n):
        state["now"] += 1
        seen = state["now"]
        state["full"] |= seen == 5
        while not state["full"]:  # noqa: ASYNC110
            await asyncio.sleep(0)
        await asyncio.sleep(0.001 * (n % 4))
        state["now"] -= 1
        return [(n, seen)]

    found = aiomr.from_items(range(100), splits=1).map(call, concurrency=5).collect()
    assert [n for n, _ in found] == list(range(100))
    assert max(seen for _, seen in found) == 5


def test_plain_and_async_steps_fuse_with_a_reducer():
    async def twice(key, value):
        for _ in range(2):
            yield key, value

    summed = aiomr.from_pairs([("a", 1), ("a", 2)]).reduce(lambda key, values: sum(values))
    steps = summed.map(lambda key, n: [(key, i) for i in range(n)]).map(twice).map(lambda key, n: [(key, -n)])
    assert steps.collect() == [("a", n) for n in (0, 0, -1, -1, -2, -2)]


def test_the_rate_holds_in_every_second_over_the_whole_cluster():
    async def call(key, value):
        return [(time.time(), aiomr.task().worker)]

    found = aiomr.from_items(range(100)).map(call, rate_per_s=50).collect()
    starts = sorted(start for start, _ in found)
    assert len({worker for _, worker in found}) == 2
    assert max(bisect.bisect_left(starts, start + 1) - i for i, start in enumerate(starts)) <= 50


def test_retries_repeat_only_the_failed_call():
    calls = {}

    async def call(key, value):
        aiomr.increment("succeeded")
        calls[key] = calls.get(key, 0) + 1
        if key == 3 and calls[key] < 3:
            raise ConnectionError("try again")
        return [(key, calls[key])]

    records = aiomr.from_items(range(5), splits=1).map(call)
    job = records.run()
    assert (dict(job.records()), job.counters["succeeded"]) == ({0: 1, 1: 1, 2: 1, 3: 3, 4: 1}, 5)
    with pytest.raises(aiomr.JobFailed, match=r"(?s)record: \(3, 3\).*ConnectionError: try again"):
        records.collect(retries=1)


def test_a_call_that_hangs_can_be_skipped():
    async def call(key, value):
        await asyncio.sleep(600 if key == 1 else 0)
        return [(key, value)]

    job = aiomr.from_items(["a", "c"]).map(call).run(record_timeout_s=0.5, retries=0, skip_bad_records=1)
    assert list(job.records()) == [(0, "a")]
    assert "record_timeout_s=0.5" in job.skipped[0].error


async def test_once_keeps_a_connection_and_its_loop_between_tasks_even_inline():
    @aiomr.once
    async def connection():
        aiomr.increment("opened")
        return asyncio.get_running_loop()

    async def call(key, value):
        return [(key, await connection() is asyncio.get_running_loop())]

    with aiomr.inline():
        job = aiomr.from_items(range(6), splits=3).map(call).run()
        assert (list(job.records()), job.counters["opened"]) == ([(n, True) for n in range(6)], 1)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("fault", [os.abort, lambda: time.sleep(600)], ids=["crash", "block"])
def test_a_call_is_followed_into_the_tasks_that_it_starts(fault):
    async def inner(n):
        return fault() if n == 1 else n

    async def call(key, n):
        return [(key, *await asyncio.gather(inner(n)))]

    doubled = aiomr.from_items(range(3), splits=1).map(lambda *pair: [pair, pair])
    job = doubled.map(call).run(skip_bad_records=1, record_timeout_s=1)
    assert (list(job.records()), job.skipped[0].record) == ([(0, 0), (0, 0), (2, 2), (2, 2)], "(1, 1)")


@pytest.mark.timeout(120)
def test_a_later_step_that_hangs_is_noticed_while_calls_go_on():
    async def call(key, n):
        await asyncio.sleep(0.01 * n)
        return [(key, n)]

    def batch(pairs):
        return time.sleep(600) if pairs == [(0, 0)] else pairs

    records = aiomr.from_items(range(20), splits=1).map(call).map_batches(batch, 1, "pairs")
    assert records.count(skip_bad_records=1, record_timeout_s=1) == 19


def test_a_partial_of_an_async_callable_object_is_async():
    class Adder:
        async def __call__(self, key, value, more):
            yield key, value + more

    assert aiomr.from_items([1]).map(functools.partial(Adder(), more=2)).collect() == [(0, 3)]
