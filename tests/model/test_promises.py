"""Keys, values and order, as other MapReduce systems have got them wrong."""

import dataclasses
import random
from collections import Counter, namedtuple
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

import aiomr

pytestmark = pytest.mark.usefixtures("two_workers")


def counted(keys, times=1):
    """Each key comes from a task of its own."""
    spread = aiomr.from_items(keys, splits=len(keys)).map(lambda _, key: [(key, 1)] * times)
    return spread.reduce(lambda key, values: sum(values)).collect()


@pytest.mark.parametrize("times", [1, 100])
def test_keys_whose_hash_differs_between_processes_form_one_group(times):
    @dataclasses.dataclass(frozen=True)
    class Holder:
        held: object

    keys = ["a", None, (None, "a"), frozenset({"a", None}), Holder(None)]
    assert Counter(counted(keys * 4, times)) == Counter((key, 4 * times) for key in keys)


@pytest.mark.parametrize("times", [1, 100])
def test_equal_keys_of_different_types_form_one_group_under_the_first(times):
    point = namedtuple("Point", "x y")(1, 2)
    assert repr(counted([1.0, 1, True, np.int64(1)], times)) == repr([(1.0, 4 * times)])
    assert repr(counted([point, (1, 2)], times)) == repr([(point, 2 * times)])


def test_all_nans_are_one_key():
    nans = aiomr.from_items(range(500)).map(lambda _, n: [(float("nan") * (-1) ** n, 1)])
    assert repr(nans.reduce(aiomr.Sum()).collect()) == "[(nan, 500)]"


def test_keys_sort_across_types():
    records = aiomr.from_pairs((key, 0) for key in [10, 9, -1, 2**70, 0.5, None, "a"])
    assert [key for key, _ in records.sort().collect()] == [None, -1, 0.5, 9, 10, 2**70, "a"]


def test_values_arrive_in_input_order_with_their_types():
    values = [value for value in [(1, 2), [1, 2], True, 1, b"a", "\ud800"] for _ in range(60)]
    records = aiomr.from_pairs((("k", value) for value in values), splits=6)
    assert records.reduce(lambda key, values: ascii(list(values))).collect() == [("k", ascii(values))]


def growing(key, value):
    items = []
    for n in range(3):
        items.append(n)
        yield key, items


def test_values_are_captured_when_yielded():
    records = aiomr.from_items(["x"]).map(growing)
    expected = [[0], [0, 1], [0, 1, 2]]
    assert [value for _, value in records.collect()] == expected
    assert records.reduce(lambda key, values: list(values)).collect() == [(0, expected)]


def test_a_step_that_changes_its_value_changes_no_other_record():
    def marked(key, value):
        value[0].append("seen")
        yield key, value[0]

    shared = aiomr.from_items([0]).map(lambda key, _: [(key, ([],))] * 2)
    assert shared.map(marked).collect() == [(0, ["seen"])] * 2
    paired = aiomr.from_pairs([(0, [])]).join(aiomr.from_pairs([(0, 1), (0, 2)]))
    assert paired.map(marked).collect() == [(0, ["seen"])] * 2


@pytest.mark.parametrize(
    "mapper",
    [
        lambda key, value: ("US", "CA"),
        lambda key, value: "ab",
        lambda key, value: {"ab": 1},
        lambda key, value: 5,
        lambda key, value: iter(["ab"]),
        lambda key, value: [(1, 2, 3)],
        lambda key, value: [{1: 2, 3: 4}],
    ],
)
@pytest.mark.parametrize("more_steps", [False, True])
def test_what_is_not_a_pair_is_an_error(mapper, more_steps):
    records = aiomr.from_items(["x"]).map(mapper)
    with pytest.raises(aiomr.JobFailed, match=r"(?s)record: \(0, 'x'\).*a mapper must .* pairs"):
        (records.map(lambda *pair: [pair]) if more_steps else records).collect(retries=0)


def test_a_reducer_sees_all_values_once_and_can_read_them_twice():
    records = aiomr.from_pairs([("k", 5)] * 1000, splits=5)
    assert records.reduce(lambda key, values: [len(values), sum(values), sum(values)]).collect() == [
        ("k", [1000, 5000, 5000])
    ]


def test_a_reducer_returns_one_value_or_none_or_yields_many():
    records = aiomr.from_pairs([("k", 1), ("k", 2)])
    assert records.reduce(lambda key, values: None).collect() == []
    assert records.reduce(lambda key, values: map(str, values)).collect() == [("k", "1"), ("k", "2")]


def test_variables_are_captured_when_the_step_is_added():
    records = aiomr.from_pairs([("k", 1)])
    for m in (2, 3):
        records = records.map(lambda k, v: [(k, v * m)])  # noqa: B023
    assert records.collect() == [("k", 6)]


def test_tasks_draw_different_random_numbers():
    draws = aiomr.from_items(range(20), splits=20).map(lambda *_: [(random.random(), np.random.random())])
    assert len({number for pair in draws.collect() for number in pair}) == 40


def test_an_unsupported_key_is_named_with_its_record():
    records = aiomr.from_items(range(5000), splits=1).map(lambda _, n: [((n, [] if n == 4321 else 0), 1)])
    with pytest.raises(aiomr.JobFailed, match=r"(?s)record: \(4321, 4321\).*type list.*use a tuple"):
        records.reduce(aiomr.Sum()).collect()


@pytest.mark.parametrize(
    ("aggregate", "values", "expected"),
    [
        (aiomr.Sum(), [2**62] * 200, 200 * 2**62),
        (aiomr.Sum(), [2**62 - n for n in range(200)], 200 * 2**62 - 19900),
        (aiomr.Sum(), [np.int64(2**62)] * 4, 2**64),
        (aiomr.Sum(), [True], 1),
        (aiomr.Sum(), [Decimal("0.1")] * 3, Decimal("0.3")),
        (aiomr.Sum(), [timedelta(1)] * 3, timedelta(3)),
        (aiomr.Mean(), [2**62 + 1, 2**62 + 2] * 100, (2**63 + 3) / 2),
        (aiomr.Mean(), [Decimal(1), Decimal(2)], Decimal("1.5")),
        (aiomr.Count(), [None, "a", [1]], 3),
        (aiomr.Min(), ["b", "a", "c"], "a"),
        (aiomr.Max(), [1, 2.5, 2], 2.5),
        (aiomr.Max(), [1, float("nan"), 2], float("nan")),
        (aiomr.Distinct(), ["a", 2, None, 2, 1], [None, 1, 2, "a"]),
        (aiomr.Top(2, key=len), ["a", "bb", "cc", "dd"], ["bb", "cc"]),
    ],
)
def test_aggregates_are_exact_and_so_are_their_subclasses(aggregate, values, expected):
    records = aiomr.from_pairs([("k", value) for value in values], splits=2)
    subclass = object.__new__(type("Own", (type(aggregate),), {}))
    vars(subclass).update(vars(aggregate))
    assert repr(records.reduce(aggregate).collect()) == repr([("k", expected)])
    assert repr(records.reduce(subclass).collect()) == repr([("k", expected)])


def test_an_aggregate_of_ones_own_merges_in_input_order():
    class Joined(aiomr.Aggregate):
        def start(self):
            return []

        def add(self, state, value):
            return [*state, value]

        def merge(self, a, b):
            return a + b

        def finish(self, state):
            return "".join(state)

    assert aiomr.from_pairs([(0, c) for c in "in order"], splits=3).reduce(Joined()).collect() == [
        (0, "in order")
    ]


def test_combining_shrinks_the_shuffle_and_keeps_the_answer():
    def total(key, values):
        return sum(values)

    records = aiomr.from_items(range(4)).map(lambda *_: ((n % 50 if n % 9 else n, n) for n in range(60_000)))
    plain, combined = records.reduce(total).run(), records.reduce(total, combine=total).run()
    assert list(combined.records()) == list(plain.records())
    assert combined.stats["shuffle_bytes"] < plain.stats["shuffle_bytes"] / 4


def test_a_combiner_cannot_count():
    with pytest.raises(aiomr.JobFailed, match="combine cannot call increment"):
        aiomr.from_pairs([(1, 1)] * 9, 1).reduce(
            lambda *_: 0, combine=lambda *_: aiomr.increment("n")
        ).collect()


def test_partition_by_keeps_related_keys_in_one_task_and_in_order():
    records = aiomr.from_pairs(((user, day), 0) for day in (3, 1, 2) for user in range(30))
    found = records.reduce(
        lambda *_: aiomr.task().index, partitions=5, partition_by=lambda key: key[0]
    ).collect()
    assert len({(user, task) for (user, _), task in found}) == 30
    assert [day for (_, day), _ in found] == [1, 2, 3] * 30
    assert len({task for _, task in found}) == 5


def test_order_is_the_same_on_any_cluster():
    words = aiomr.from_items(range(3000)).map(lambda _, n: [(f"w{n % 700}", n)])
    on_workers = words.reduce(lambda key, values: values).collect()
    with aiomr.inline():
        assert words.reduce(lambda key, values: values).collect() == on_workers


def test_sort_runs_earlier_steps_once_and_balances_its_parts(tmp_path):
    def scattered(_, n):
        aiomr.increment("calls")
        yield n * 7919 % 20_000, None

    job = aiomr.from_items(range(20_000)).map(scattered).sort(partitions=4).write_text(tmp_path / "out")
    parts = [[int(line) for line in open(file)] for file in job.files]  # noqa: SIM115
    assert [n for part in parts for n in part] == list(range(20_000))
    assert job.counters["calls"] == 20_000
    assert all(3500 < len(part) < 6500 for part in parts)


def test_a_join_with_no_match_warns_with_a_key_of_each_side(capfd):
    assert aiomr.from_pairs([(7, "a")]).join(aiomr.from_pairs([("7", "b")])).collect() == []
    assert "the left has 7, the right '7'" in capfd.readouterr().err
    assert aiomr.from_pairs([(7, "a"), (8, "a")]).join(aiomr.from_pairs([(7, "b"), (9, "b")])).count() == 1
    assert "no key in common" not in capfd.readouterr().err


def test_take_does_no_more_than_it_needs():
    records = aiomr.from_items([1, 2, 4, 0, 0, 0], splits=1).map(lambda _, n: [(n, 1 / n)])
    assert records.take(3) == [(1, 1.0), (2, 0.5), (4, 0.25)]
    endless = aiomr.from_items([0]).map(lambda *_: ((n, n) for n in iter(int, 1)))
    assert endless.take(2) == [(0, 0)] * 2
    assert aiomr.from_items([]).reduce(aiomr.Sum()).sort().take(5) == []


def test_long_chains_fuse_and_kept_results_feed_later_jobs():
    records = aiomr.from_pairs([("k", 0)])
    for _ in range(300):
        records = records.map(lambda key, n: [(key, n + 1)])
    first = records.run()
    assert [stage.name for stage in first.view.stages if stage.name != "plan"] == ["map"]
    job = first
    for _ in range(3):
        job = job.dataset().union(job.dataset()).reduce(aiomr.Sum()).run()
    assert list(job.records()) == [("k", 2400)]
    first.delete()
    with pytest.raises(aiomr.Error, match=first.id):
        first.dataset().collect()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: d.reduce(sum), r"aiomr.Sum\(\) or lambda key, values: sum\(values\)"),
        (lambda d: d.reduce(aiomr.Sum), r"Sum\(\), with the brackets"),
        (lambda d: d.map(lambda line: line), r"function of \(key, value\), but the lambda takes \(line\)"),
        (lambda d: d.map(lambda k, v: None, concurrency=5), "async def"),
        (
            lambda d: d.reduce(lambda k, v: 0, combine=lambda k, v: 0, sort_values=True),
            "cannot go with sort_values",
        ),
        (lambda d: d.reduce(aiomr.Sum(), partitions=0), "partitions must be a whole number from 1"),
        (lambda d: d.sort(len), "sort orders by key"),
        (lambda d: d.join([(1, 2)]), "from_pairs"),
        (lambda d: d.join(d, how="full"), "'outer'"),
        (lambda d: d.collect(retry=1), "no option 'retry'.*retries"),
        (lambda d: d.collect(retries=-1), "retries=-1"),
        (lambda d: d.collect(wait=False), r"\.run\(wait=False\)"),
        (lambda d: d.collect(files=["absent.txt"]), "side file absent.txt"),
        (lambda d: list(d), r"\.collect\(\)"),
        (lambda d: aiomr.from_pairs(["ab"]), "from_items"),
        (lambda d: aiomr.read_text("a", seperator=","), "seperator.*delimiter"),
    ],
)
def test_a_wrong_call_says_what_to_write(call, words):
    with pytest.raises(aiomr.UsageError, match=words):
        call(aiomr.from_items([1]))


@pytest.mark.parametrize("splits", [1, 2, 3])
def test_a_nan_does_not_displace_the_largest_values(splits):
    scores = [float("nan"), 1.0, 5.0, 2.0, float("nan"), 7.0, 3.0]
    plain = aiomr.from_pairs([("k", score) for score in scores], splits)
    assert plain.reduce(aiomr.Top(2)).collect() == [("k", [7.0, 5.0])]
    named = plain.map(lambda key, score: [(key, (score, "name"))])
    for top in aiomr.Top(1), aiomr.Top(1, key=lambda value: value[0]):
        assert named.reduce(top).collect() == [("k", [(7.0, "name")])]
