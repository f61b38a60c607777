"""Classes and functions that no worker can import: those of a script, a notebook or a test."""

import asyncio
import dataclasses
import enum
import functools
import operator
import sys
import typing
from random import random

import pytest
from numpy.random import rand

import aiomr
from aiomr.client.shipping import behaviour_of


@pytest.fixture
def run(cluster, run_script):
    def run(source, *args, env=None, **options):
        env = {"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token, **(env or {})}
        return run_script(source, *args, env=env, **options).stdout.strip()

    return run


def test_a_resumed_job_gives_kept_and_given_records_the_mended_classes(run):
    script = """
        import aiomr, dataclasses, enum, sys

        class Colour(enum.Enum):
            RED = 1

        @dataclasses.dataclass(frozen=True)
        class Box:
            n: int
            tags: frozenset
            def pair(self):
                1 / (self.n - BAD)
                return Colour.RED, Box(0, frozenset())

        def reducer(key, boxes):
            return key is Colour.RED, len(boxes), len(set(boxes)), type(boxes[0]) is Box

        boxes = {Box(n, frozenset("abcdef")) for n in range(4)}
        records = aiomr.from_items(boxes, splits=4).map(lambda _, box: [box.pair()]).reduce(reducer)
        try:
            [(key, found)] = records.collect(retries=0, max_slots=1, resume=sys.argv[1] or None)
            print(key is Colour.RED, found)
        except aiomr.JobFailed as failed:
            print(failed.job.id)
    """
    failed = run(script.replace("BAD", "3"), "", env={"PYTHONHASHSEED": "1"})
    assert run(script.replace("BAD", "9"), failed, env={"PYTHONHASHSEED": "2"}) == "True (True, 4, 1, True)"


def test_records_that_an_earlier_run_stored_get_the_scripts_class_if_its_fields_are_the_same(run):
    script = """
        import aiomr, collections, os
        Row = collections.namedtuple("Row", FIELDS)
        if not os.path.exists("stored"):
            aiomr.from_items([Row(1, 2)]).write_records("stored")
        [(there, row)] = aiomr.read_records("stored").map(lambda _, row: [(type(row) is Row, row)]).collect()
        print(there, type(row) is Row, row)
    """
    for fields, same in ("'a b'", True), ("'a b'", True), ("'b a'", False):
        assert run(script.replace("FIELDS", fields)) == f"{same} {same} Row(a=1, b=2)"


def test_a_class_of_the_script_never_keeps_the_modules_of_an_earlier_job(run, tmp_path):
    (tmp_path / "helper.py").write_text("N = 0\nclass Base:\n def __call__(self, *_): yield N, 0")
    script = """
        import aiomr, helper
        class Mapper(helper.Base): pass
        jobs = []
        for helper.N in range(4):
            jobs.append(aiomr.from_items([0]).map(Mapper()).run())
        print([key for job in jobs for key, _ in job.records()])
    """
    assert run(script) == "[0, 1, 2, 3]"


def test_a_modules_settings_reach_every_task_that_gets_its_objects(run, tmp_path):
    (tmp_path / "helper.py").write_text("DAY = OUT = None\nclass Box:\n def get(self): return f'{DAY} {OUT}'")
    script = """
        import aiomr, datetime, pathlib, helper
        helper.DAY, helper.OUT = datetime.date(2020, 1, 2), pathlib.Path("out")
        print(aiomr.from_items([helper.Box()]).reduce(lambda _, boxes: boxes[0].get()).collect())
    """
    assert run(script) == "[(0, '2020-01-02 out')]"


def test_running_inline_leaves_the_users_class_as_it_is(inline):
    calls = []

    class Box:
        def touch(self):
            calls.append(1)

    aiomr.from_items([Box()]).map(lambda key, _: [(key, Box())]).collect()
    Box().touch()
    assert calls == [1]


def test_values_may_have_slots_and_cached_members(cluster):
    class Slim:
        __slots__ = ("n",)

        def __init__(self, n):
            self.n = n

    class Caching:
        @functools.cached_property
        def one(self):
            return 1

        @staticmethod
        @functools.cache
        def two():
            return 2

    [(_, (slim, caching))] = (
        aiomr.from_items([5]).map(lambda _, n: [(n, (Slim(n), Caching()))]).sort().collect()
    )
    assert (slim.n, caching.one, caching.two()) == (5, 1, 2)


def test_keys_of_two_inner_classes_of_one_name_stay_apart(cluster):
    class User:
        @dataclasses.dataclass(frozen=True)
        class Key:
            n: int

    class Order:
        @dataclasses.dataclass(frozen=True)
        class Key:
            n: int

    records = aiomr.from_pairs([(User.Key(1), 0), (Order.Key(1), 0)])
    assert dict(records.reduce(aiomr.Count()).collect()) == {User.Key(1): 1, Order.Key(1): 1}


def test_random_functions_imported_by_name_do_not_repeat_themselves(cluster):
    records = aiomr.from_items([0]).map(lambda *_: [(random(), rand())])
    assert len({*records.collect()[0], *records.collect()[0]}) == 4


def test_changes_to_a_partitioning_function_are_seen():
    def by(helper):
        return lambda key: helper(key)

    class Prefix:
        def __init__(self, size):
            self.size = size

        def __call__(self, key):
            return key[: self.size]

    def functions():
        return [
            lambda key: key.lower(),
            lambda key: key.upper(),
            lambda key: key in ("a", "b"),
            lambda key: key in ("a", "c"),
            *(operator.itemgetter(0), operator.itemgetter(1), str.lower, str.upper),
            *(functools.partial(round, ndigits=n) for n in (1, 2)),
            *(Prefix(1), Prefix(2), by(lambda key: key[0]), by(lambda key: key[1])),
        ]

    behaviours = list(map(behaviour_of, functions()))
    assert behaviours == list(map(behaviour_of, functions()))
    assert len(set(behaviours)) == len(behaviours)


@pytest.mark.timeout(60)
def test_an_async_call_may_exit_in_a_task_of_its_own_or_raise_anything(cluster):
    class Abort(BaseException):
        pass

    async def inner(n):
        if n == 1:
            sys.exit(3)
        if n == 2:
            raise Abort

    async def call(key, n):
        await asyncio.gather(inner(n))
        return [(key, n)]

    job = aiomr.from_items(range(4), splits=1).map(call).run(retries=0, skip_bad_records=2)
    assert list(job.records()) == [(0, 0), (3, 3)]
    with pytest.raises(aiomr.JobFailed, match="returned a call of the async function call"):
        aiomr.from_items([0]).map(lambda key, n: call(key, n)).collect(retries=0)


def test_enum_members_keep_their_attributes_and_named_tuples_their_type(cluster):
    class Coin(enum.Enum):
        PENNY = (1, "copper")

        def __init__(self, cents, metal):
            self.metal = metal

    class Pair(typing.NamedTuple):
        coin: Coin
        metal: str

    [(_, pair)] = aiomr.from_items([Coin.PENNY]).map(lambda _, coin: [(0, Pair(coin, coin.metal))]).collect()
    assert (type(pair), pair) == (Pair, (Coin.PENNY, "copper"))


def test_a_function_that_dispatches_on_type_travels(cluster):
    @functools.singledispatch
    def leaves(tree):
        return 1

    leaves.register(list, lambda tree: sum(map(leaves, tree)))
    assert aiomr.from_items([[1, [2, 3]]]).map(lambda _, tree: [(0, leaves(tree))]).collect() == [(0, 3)]


@pytest.mark.timeout(60)
def test_given_records_may_share_their_parts_and_hold_themselves(cluster):
    class Node:
        pass

    nodes, shared = [Node() for _ in range(12)], [0]
    for node in nodes:
        node.neighbours = set(nodes) - {node}
    for _ in range(60):
        shared = [shared, shared]
    assert aiomr.from_items([*nodes, shared]).count() == 13
