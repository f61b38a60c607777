from collections import Counter

import pytest

from aiomr.scheduler import epochs, outputs, reports, workers
from tests.scheduler.simulation import simulate

SEEDS = range(500)


def test_every_promise_holds_through_random_faults():
    seen = sum(map(simulate, SEEDS), Counter())
    faults = ["workers killed", "coordinator restarts", "outputs damaged", "partitions", "resumes", "backups"]
    assert min(seen[fault] for fault in faults) > 20


def test_a_seed_always_tells_the_same_story():
    assert [simulate(seed) for seed in range(20)] == [simulate(seed) for seed in range(20)]


def count_every_winner(monkeypatch):
    count = epochs._count

    def never_replacing(task, won):
        task.win = None
        count(task, won)

    monkeypatch.setattr(epochs, "_count", never_replacing)


@pytest.mark.parametrize(
    ("remove_safeguard", "caught_by"),
    [
        (lambda patch: patch.setattr(epochs, "void_readers", lambda *_: None), "mixed|wrong records|seen by"),
        (lambda patch: patch.setattr(workers, "_end_lapsed_leases", lambda *_: None), "still waiting"),
        (count_every_winner, "seen by"),
        (lambda patch: patch.setattr(reports, "_is_news", lambda *_: True), "a winner was discarded"),
        (lambda patch: patch.setattr(outputs, "release_all_but_result", lambda *_: None), "left behind"),
    ],
    ids=["epochs", "leases", "counters replaced", "repeated reports", "clean-up"],
)
def test_the_simulation_notices_a_missing_safeguard(monkeypatch, remove_safeguard, caught_by):
    remove_safeguard(monkeypatch)
    with pytest.raises(AssertionError, match=caught_by):
        for seed in SEEDS:
            simulate(seed)
