from dataclasses import replace

from benchmarks.scheduler_scale import SORT, Simulation


def test_the_papers_sort_in_small_is_slower_without_backups():
    model = replace(SORT, maps=150, reduces=40, workers=18, slow_workers=1, map_s=2.0, reduce_s=20.0)
    normal, without = (Simulation(model).run(backups=backups) for backups in (True, False))
    assert normal.backups_won > without.backups_won == 0
    assert without.seconds > 1.2 * normal.seconds
