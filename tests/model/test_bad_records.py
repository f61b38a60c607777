import os

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import aiomr

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def numbers(tmp_path):
    """Lines 1 to 3000, each holding its number, but for every hundredth."""
    (tmp_path / "in.txt").write_text("".join(f"{n}\n" if n % 100 else "oops\n" for n in range(1, 3001)))
    return aiomr.read_text(tmp_path / "in.txt")


GOOD = [n for n in range(1, 3001) if n % 100]


def test_a_skipped_record_leaves_no_pairs_and_no_counts_in_any_fused_step(numbers):
    def first(path, line):
        aiomr.increment("lines")
        yield "before", "0"
        yield "number", line

    job = numbers.map(first).map(lambda key, text: [(key, int(text))]).run(skip_bad_records=30)
    assert list(job.records()) == [pair for n in GOOD for pair in [("before", 0), ("number", n)]]
    assert job.counters["lines"] == len(GOOD)
    assert [(skip.line, skip.record) for skip in job.skipped] == [
        (n, "'oops'") for n in range(100, 3001, 100)
    ]


def test_one_more_bad_record_than_allowed_fails_the_job(numbers):
    with pytest.raises(aiomr.JobFailed, match="skip_bad_records"):
        numbers.map(lambda _, line: [(int(line), 1)]).count(skip_bad_records=29)


def test_a_record_that_fails_only_once_is_not_skipped():
    failed = set()

    def flaky(key, value):
        yield key, value
        if key not in failed:
            failed.add(key)
            raise OSError

    job = aiomr.from_items(range(50)).map(flaky).run(skip_bad_records=50)
    assert (list(job.records()), job.skipped) == (list(enumerate(range(50))), [])


def test_a_record_that_fails_after_more_pairs_than_are_held_is_still_skipped_whole():
    def long(key, value):
        yield from ((key, "x" * 10_000) for _ in range(1000))
        assert key != 1

    job = aiomr.from_items(range(3), splits=1).map(long).reduce(aiomr.Count()).run(skip_bad_records=1)
    assert (list(job.records()), len(job.skipped)) == ([(0, 1000), (2, 1000)], 1)


def test_a_bad_reduce_key_is_named_and_can_be_skipped():
    records = aiomr.from_pairs([("a", 1), ("b", 0), ("c", 2)])
    with pytest.raises(
        aiomr.JobFailed, match=r"(?s)reducer failed on key 'b'.*1 / values\[0\].*ZeroDivision"
    ):
        records.reduce(lambda key, values: 1 / values[0]).map(lambda *pair: [pair]).collect()
    inverted = records.reduce(aiomr.Sum()).map(lambda key, n: [(key, 1 / n)])
    assert inverted.collect(skip_bad_records=1) == [("a", 1.0), ("c", 0.5)]
    texts = records.union(aiomr.from_pairs([("b", "3")])).reduce(aiomr.Sum())
    with pytest.raises(aiomr.JobFailed, match=r"(?s)key 'b'.*'3', which is text"):
        texts.collect()
    assert texts.collect(skip_bad_records=1) == [("a", 1), ("c", 2)]


def test_the_record_that_breaks_a_batch_is_found(numbers):
    parsed = numbers.map_batches(lambda batch: pa.table({"value": pc.cast(batch["value"], pa.int64())}))
    with pytest.raises(aiomr.JobFailed, match=r"in.txt, line \d+00\n  record: 'oops'"):
        parsed.collect()
    assert parsed.collect(skip_bad_records=30) == [(None, n) for n in GOOD]


def test_batches_have_the_asked_size_and_the_row_layout():
    records = aiomr.from_pairs([(f"k{n}", {"n": n}) for n in range(10)], splits=1)
    sizes = records.map_batches(lambda batch: pa.table({"value": [batch.num_rows]}), batch_size=4)
    assert sizes.collect() == [(None, 4), (None, 4), (None, 2)]
    doubled = records.map_batches(lambda batch: batch.append_column("twice", pc.multiply(batch["n"], 2)))
    assert doubled.collect() == [(f"k{n}", {"n": n, "twice": 2 * n}) for n in range(10)]


def test_any_exception_arrives_with_its_type_message_and_traceback():
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second} \ud800")
            self.unpicklable = iter(x for x in ())

    def mapper(key, value):
        raise Awkward("this", "that")

    with pytest.raises(aiomr.JobFailed) as caught:
        aiomr.from_items([1]).map(mapper).collect()
    assert 'in mapper\n    raise Awkward("this", "that")' in str(caught.value)
    assert "Awkward: this and that" in str(caught.value)
    assert "aiomr/runner" not in str(caught.value)


def test_a_second_try_gets_the_record_as_it_was():
    job = (
        aiomr.from_items([[1, 0], [2]])
        .map(lambda key, stack: [(key, 1 / stack.pop())])
        .run(skip_bad_records=1)
    )
    assert (list(job.records()), job.skipped[0].record) == ([(1, 0.5)], "(0, [1, 0])")


def test_resume_is_refused_where_finished_tasks_would_not_fit(tmp_path):
    def inverses(bad):
        return aiomr.from_items(range(4), splits=4).map(lambda _, n: [("all", 1 / (n - bad))])

    with pytest.raises(aiomr.JobFailed) as caught:
        inverses(3).reduce(aiomr.Top(1)).collect(retries=0)
    with pytest.raises(aiomr.Error, match="differs from it in its steps"):
        inverses(9).reduce(aiomr.Top(2)).collect(resume=caught.value.job)
    with pytest.raises(aiomr.JobFailed) as caught:
        inverses(3).write_csv(tmp_path / "out", retries=0)
    with pytest.raises(aiomr.Error, match="differs from it in its output format"):
        inverses(9).write_parquet(tmp_path / "out", resume=caught.value.job)
    with pytest.raises(aiomr.Error, match="differs from it in its output format, key="):
        inverses(9).write_csv(tmp_path / "out", key="id", resume=caught.value.job)


def test_partition_by_is_named_when_it_gives_what_cannot_be_hashed():
    records = aiomr.from_pairs([("a b", 1)]).reduce(aiomr.Sum(), partition_by=str.split)
    with pytest.raises(aiomr.JobFailed, match=r"(?s)partition_by failed on key 'a b'.*type list"):
        records.collect(retries=0)


def test_the_key_that_crashes_a_combiner_is_named():
    def total(key, values):
        return os._exit(3) if key == "b" else sum(values)

    records = aiomr.from_pairs([("a", 1), ("b", 1), ("b", 2)], splits=1).reduce(total, combine=total)
    with pytest.raises(aiomr.JobFailed, match=r"(?s)combiner failed on key 'b'.*exit status 3"):
        records.collect()
    assert records.collect(skip_bad_records=1) == [("a", 1)]
