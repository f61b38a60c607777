"""Random pipelines over mixed keys and values equal a sequential run, however they are split and spilled."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiomr
from tests.support import oracle

values = st.sampled_from(
    [
        st.integers(-5, 5),
        oracle.texts,
        st.tuples(st.integers(), st.floats()),
        st.fixed_dictionaries({"a": st.booleans(), "b": st.lists(st.none(), max_size=2)}),
        st.sampled_from([(1, 2), [1, 2], True, 1, b"a", "\ud800", None]),
    ]
)


@st.composite
def inputs(draw):
    """Stretches of one type each, long enough for typed columns, drawn from a few keys."""
    rng, pairs = random.Random(draw(st.integers(0, 999))), []
    for _ in range(draw(st.integers(0, 3))):
        some_keys = draw(st.lists(draw(oracle.uniform_keys), min_size=1, max_size=12))
        some_values = draw(st.lists(draw(values), min_size=1, max_size=4))
        pairs += [
            (rng.choice(some_keys), rng.choice(some_values))
            for _ in range(draw(st.sampled_from([3, 70, 300])))
        ]
    return pairs, draw(st.none() | st.integers(1, 7))


def doubled(key, value):
    yield key, value
    yield (key, len(repr(value)) % 3), [value]


def lengths(key, value):
    return [(key, len(repr(value)))] if value else None


def listed(key, values):
    return [len(values), *values]


def ends(key, values):
    yield values[0]
    yield from values[1:][-1:]


def mapped(function, pairs):
    return [pair for key, value in pairs for pair in function(key, value) or ()]


def reduced(function, pairs):
    return [(key, value) for key, group in oracle.grouped(pairs) for value in function(group)]


AGGREGATES = [
    (aiomr.Sum(), sum),
    (aiomr.Count(), len),
    (aiomr.Min(), min),
    (aiomr.Max(), max),
    (aiomr.Mean(), lambda group: sum(group) / len(group)),
    (aiomr.Distinct(), lambda group: sorted(set(group))),
    (aiomr.Top(2), lambda group: sorted(group, reverse=True)[:2]),
]
STEPS = ["map", "batches", "reduce", "combine", "aggregate", "sort_values", "sort", "union", "join"]


def one_more_step(draw, dataset, expected):
    """After a hash shuffle, a sort by key makes the order one that the oracle can know."""
    step, partitions = draw(st.sampled_from(STEPS)), draw(st.none() | st.integers(1, 4))
    if step == "map":
        return dataset.map(doubled), mapped(doubled, expected)
    if step == "batches":
        batches = dataset.map_batches(lambda pairs: mapped(lengths, pairs), draw(st.integers(1, 99)), "pairs")
        return batches, mapped(lengths, expected)
    if step == "sort":
        reverse = draw(st.booleans())
        return dataset.sort(reverse, partitions), sorted(
            expected, key=lambda p: oracle.rank(p[0]), reverse=reverse
        )
    if step in ("union", "join"):
        pairs, splits = draw(inputs())
        pairs += expected[::40]
        if step == "union":
            return dataset.union(aiomr.from_pairs(pairs, splits)), expected + pairs
        how, pairs = draw(st.sampled_from(["inner", "left", "right", "outer"])), pairs[::-25]
        return dataset.join(aiomr.from_pairs(pairs, splits), how).sort(), oracle.joined(expected, pairs, how)
    if step == "reduce":
        dataset, expected = (
            dataset.reduce(listed, partitions=partitions),
            reduced(lambda g: [listed(0, g)], expected),
        )
    elif step == "combine":
        dataset, expected = dataset.reduce(ends, ends, partitions), reduced(lambda g: ends(0, g), expected)
    elif step == "sort_values":
        dataset = dataset.reduce(listed, partitions=partitions, sort_values=lambda value: len(repr(value)))
        expected = reduced(lambda g: [listed(0, sorted(g, key=lambda value: len(repr(value))))], expected)
    else:
        aggregate, function = draw(st.sampled_from(AGGREGATES))
        dataset = dataset.map(lengths).reduce(aggregate, partitions=partitions)
        expected = reduced(lambda group: [function(group)], mapped(lengths, expected))
    return dataset.sort(), expected


def check_a_pipeline(data):
    expected, splits = data.draw(inputs())
    dataset = aiomr.from_pairs(expected, splits)
    for _ in range(data.draw(st.integers(1, 3))):
        dataset, expected = one_more_step(data.draw, dataset, expected)
    found = dataset.collect(skip_bad_records=data.draw(st.sampled_from([0, 0, 1])))
    assert list(map(oracle.exactly, found)) == list(map(oracle.exactly, expected))


@pytest.mark.parametrize("examples", [60, pytest.param(600, marks=pytest.mark.slow)])
def test_under_any_memory_budget(budget, inline, examples):
    @settings(max_examples=examples)
    @given(st.data(), st.sampled_from([2_000, 30_000, 10**8]))
    def check(data, budget_bytes):
        with budget(budget_bytes):
            check_a_pipeline(data)

    check()


def test_across_workers(two_workers):
    settings(max_examples=25)(given(st.data())(check_a_pipeline))()
