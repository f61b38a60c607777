"""Many faults at once."""

import os
import random
import re
import time

import pytest

import aiomr
from tests.faults import chaos

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [0, 1])
def test_random_faults_leave_the_answer_of_the_oracle(seed, tmp_path):
    assert chaos.run(seed, tmp_path)


def test_the_books_count_right_when_a_third_of_attempts_exit_and_a_third_sleep(shared_data, tmp_path):
    def fate(stage):
        task = aiomr.task()
        key = (stage, task.index, task.attempt)
        if getattr(fate, "met", None) != key:
            fate.met = key
            choice = random.Random(repr(key)).choice(["exit", "sleep", "run"])
            (tmp_path / f"{choice}-{stage}-{task.index}-{task.attempt}").touch()
            if choice == "exit":
                os._exit(1)
            time.sleep(1 if choice == "sleep" else 0)

    def mapper(path, line):
        fate("map")
        aiomr.increment("lines")
        return [(word, 1) for word in re.findall(r"[^\W\d_]+", line)]

    def reducer(word, counts):
        fate("reduce")
        return sum(counts)

    books = shared_data / "books"
    with aiomr.local(workers=2, slots=3):
        words = aiomr.read_text(books, split_bytes=200_000).map(mapper)
        job = words.reduce(reducer, partitions=10).run(retries=20)
        counts = dict(job.records())
    published = {"A": 509, "ABOUT": 2, "ACT": 8, "ACTRESS": 1, "the": 29748}
    assert {word: counts[word] for word in published} == published
    assert (len(counts), sum(counts.values())) == (22_107, 623_948)
    assert job.counters["lines"] == sum(len(path.read_bytes().splitlines()) for path in books.iterdir())
    for kind in ("exit-map", "exit-reduce", "sleep-map", "sleep-reduce"):
        assert list(tmp_path.glob(kind + "-*"))
