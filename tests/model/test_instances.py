"""Named tuples and dataclasses travel by their fields where that loses nothing, and whole where it would."""

import dataclasses
from collections import namedtuple

import pytest

import aiomr
from aiomr.records import key_columns, keys
from aiomr.records.instances import Instances
from aiomr.runner.collector import Collector

Point = namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: object
    y: object


@dataclasses.dataclass
class Thawed:
    x: object
    y: object


@dataclasses.dataclass(frozen=True)
class Noted:
    x: object
    y: object = dataclasses.field(compare=False)


@dataclasses.dataclass
class Reloaded(Thawed):
    def __setstate__(self, state):
        vars(self).update(state, y="reloaded")


def with_more(x, y):
    item = Thawed(x, y)
    if x % 2:
        item.more = x
    return item


@pytest.mark.parametrize("make", [Point, Frozen, lambda x, y: (Frozen(Point(x, None), y),)])
def test_keys_by_their_fields_have_the_one_encoding(make):
    some = [make(n % 7 or 0.5, f"a\0{n}") for n in range(99)]
    collector = Collector(for_shuffle=True, careful=False)
    collector.extend((key, Point(1, 2)) for key in some)
    block = collector.flush().typed()
    assert isinstance(block.values, Instances)
    assert key_columns.encode(block.keys).to_pylist() == list(map(keys.encode, some))


@pytest.mark.parametrize("make", [Point, Frozen, Thawed, Noted, with_more])
def test_values_come_back_as_they_were_when_yielded(two_workers, make):
    def mapper(key, n):
        items = [n]
        yield n, make(n, items)
        items.append("later")

    found = aiomr.from_items(range(300)).map(mapper).sort().collect()
    expected = [(n, make(n, [n])) for n in range(300)]
    assert found == expected
    assert [(type(v), getattr(v, "more", None)) for _, v in found] == [
        (type(v), getattr(v, "more", None)) for _, v in expected
    ]


def test_a_class_decides_its_own_pickling_and_equality(two_workers):
    numbers = aiomr.from_items(range(300))
    assert {value.y for _, value in numbers.map(lambda n, _: [(n, Reloaded(n, n))]).collect()} == {"reloaded"}
    noted = numbers.map(lambda n, _: [(Noted(0, [n]), 1)]).reduce(aiomr.Sum())
    assert [(key.y, count) for key, count in noted.collect()] == [([0], 300)]
    mixed = numbers.map(lambda n, _: [(Point(0, 1) if n < 150 else (0, 1.0), 1)]).reduce(aiomr.Sum())
    assert repr(mixed.collect()) == "[(Point(x=0, y=1), 300)]"
    with pytest.raises(aiomr.JobFailed, match=r"(?s)record: \(\d+, \d+\).*Thawed.*frozen=True"):
        numbers.map(lambda n, _: [(Thawed(n, n), 1)]).reduce(aiomr.Sum()).collect()


def test_named_tuples_are_written_as_tuples(two_workers, tmp_path):
    points = aiomr.from_items(range(300), splits=1).map(lambda n, _: [(n, Point(n, "a"))])
    points.write_csv(tmp_path / "a.csv", key=None, value=("x", "y"))
    points.write_jsonl(tmp_path / "a.jsonl")
    points.write_records(tmp_path / "a.records")
    assert (tmp_path / "a.csv").read_text().split()[:2] == ["x,y", "0,a"]
    assert aiomr.read_jsonl(tmp_path / "a.jsonl").take(1)[0][1] == {"key": 0, "value": [0, "a"]}
    assert repr(aiomr.read_records(tmp_path / "a.records").collect()) == repr(points.collect())
