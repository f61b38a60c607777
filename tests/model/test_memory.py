import resource

import pytest

import aiomr
from aiomr.runner.collector import Collector


def test_thousands_of_spills_and_one_hot_key_need_few_open_files(inline, budget):
    def summary(key, values):
        return len(values), sum(values), values[0], values[-1], sum(1 for _ in values)

    records = aiomr.from_items(range(4), splits=4)
    records = records.map(lambda _, task: (("hot" if n % 10 else n % 70, n) for n in range(task, 80_000, 4)))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        with budget(4000):
            job = records.reduce(summary, partitions=1).run()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    hot = [n for task in range(4) for n in range(task, 80_000, 4) if n % 10]
    assert dict(job.records())["hot"] == (len(hot), sum(hot), hot[0], hot[-1], len(hot))
    assert job.stats["spilled_bytes"] > job.stats["shuffle_bytes"]


def test_values_beyond_memory_can_be_sorted_and_joined(inline, budget):
    many = aiomr.from_pairs([("k", [n * 7 % 5000]) for n in range(5000)])
    few = aiomr.from_pairs([("k", "a"), ("k", "b")])
    with budget(200_000):
        assert many.reduce(lambda key, values: list(values), sort_values=True).collect() == [
            ("k", [[n] for n in range(5000)])
        ]
        assert [pair for _, pair in few.join(many).collect()] == [
            (letter, [n * 7 % 5000]) for letter in "ab" for n in range(5000)
        ]


@pytest.mark.slow
def test_a_value_of_150_megabytes(two_workers):
    huge = aiomr.from_items([0]).map(lambda *_: [("k", bytes(150_000_000)), ("other", b"x")])
    found = dict(huge.reduce(lambda key, values: values[0]).collect())
    assert found == {"k": bytes(150_000_000), "other": b"x"}


@pytest.mark.parametrize("large", [bytes(1 << 20), [0] * (1 << 17)])
def test_large_values_after_many_small_ones_do_not_pile_up(large):
    collector, pairs = (
        Collector(for_shuffle=False, careful=False),
        [(0, large[:1])] * 20_000 + [(0, large)] * 100,
    )
    remaining, most_large = iter(pairs), 0
    while collector.fill(remaining, collector.room):
        most_large = max(most_large, collector.flush().values.to_list().count(large))
    assert 0 < most_large <= 3
