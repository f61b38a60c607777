"""One random story for each seed: jobs, faults, healing, and then the checks.

python -m tests.scheduler.simulation SEEDS [FIRST]
"""

import sys
import time
import traceback
from collections import Counter

from aiomr.protocol.attempts import Crashed
from aiomr.protocol.errors import Error
from aiomr.scheduler import events, views
from aiomr.scheduler.settings import Settings
from tests.scheduler import toy_jobs
from tests.scheduler.simulated_cluster import Act, SimulatedCluster

# Shorter than the defaults, so that time-outs fall within a story and messages can outlive them.
SETTINGS = Settings(
    tick_s=0.25,
    lease_s=1.2,
    worker_timeout_s=2.5,
    grace_s=1.5,
    audit_s=2.0,
    unreachable_s=0.8,
    set_aside_s=4.0,
)
CHANGED = "gave other records than the first time"


class Story:
    def __init__(self, seed):
        self.cluster = cluster = SimulatedCluster(0, seed=seed, settings=SETTINGS, heartbeat_s=0.4)
        self.random = random = cluster.random
        self.seen = Counter()
        self.maps, self.reduces = random.randint(0, 7) or random.choice([0, 16]), random.randint(1, 4)
        self.task_s = random.choice([0.005, 0.3, 0.6])
        self.stormy = True
        cluster.act = self.act
        cluster.loss = random.choice([0, 0.03, 0.12])
        cluster.random_stages = set(random.sample(["map", "reduce", "sort"], random.randint(0, 2)))
        for number in range(random.randint(1, 4)):
            cluster.add_worker(f"w{number}", random.randint(1, 2))
        storm_s = random.uniform(1, 5)
        faults = [self.kill_worker] * 3 + [self.damage] * 2
        faults += [self.kill_coordinator, self.partition, self.hide_worker, self.drain]
        for _ in range(random.randint(1, 7)):
            cluster.after(random.uniform(0, min(storm_s, 8 * self.task_s)), random.choice(faults))
        cluster.after(storm_s, self.heal)

    def act(self, assignment, worker):
        luck = self.random.random() if self.stormy else 1
        seconds = self.task_s * self.random.uniform(0.5, 1.5)
        if luck < 0.04:
            return Act(seconds, Crashed("SIGKILL", killed=True))
        return Act(self.random.uniform(1.5, 4), stalls=True) if luck < 0.08 else Act(seconds)

    # Faults

    def some_worker(self):
        workers = [worker for worker in self.cluster.workers.values() if not worker.draining]
        return self.random.choice(workers) if workers else None

    def kill_worker(self, worker=None):
        if worker := worker or self.some_worker():
            self.seen["workers killed"] += 1
            self.cluster.lose(worker.name, noticed=self.random.random() < 0.7)
            files = worker.files if self.random.random() < 0.3 else {}
            self.cluster.after(
                self.random.random(), self.cluster.add_worker, worker.name, worker.slots, files
            )

    def drain(self):
        if worker := self.some_worker():
            worker.draining = True
            self.cluster.after(1.5, self.kill_worker, worker)

    def damage(self):
        if (worker := self.some_worker()) and worker.files:
            self.seen["outputs damaged"] += 1
            del worker.files[self.random.choice(list(worker.files))]

    def partition(self):
        self.for_a_while("cut_off")

    def hide_worker(self):
        self.for_a_while("unreachable")

    def for_a_while(self, trouble):
        if worker := self.some_worker():
            self.seen["partitions"] += 1
            setattr(worker, trouble, True)
            self.cluster.after(self.random.uniform(0.2, 4), setattr, worker, trouble, False)

    def kill_coordinator(self, tries=40):
        cluster = self.cluster
        if cluster.scheduler and not cluster.has_unflushed and tries:
            cluster.after(0.003, self.kill_coordinator, tries - 1)  # there is more to lose in mid-write
        elif cluster.scheduler:
            self.seen["coordinator restarts"] += 1
            cluster.kill_coordinator()
            cluster.after(self.random.random() / 2, cluster.start_coordinator)

    def heal(self):
        self.stormy = False
        self.cluster.loss = 0.0

    # Jobs

    def tell(self):
        maps, reduces = self.maps, self.reduces
        self.random.choice(
            [
                lambda: self.write(toy_jobs.join_write(maps, reduces)),
                lambda: self.write(toy_jobs.sort_write(maps, reduces)),
                lambda: self.write(toy_jobs.map_then_write(maps)),
                lambda: self.iterate(rounds=1),
                lambda: self.iterate(rounds=3),
                self.take,
            ]
        )()
        self.check_that_nothing_is_left()
        return self.seen

    def run(self, plan, uses=()):
        """Run a job to its end, now and then by way of `cancel` and `resume`."""
        cluster = self.cluster
        job = cluster.submit(plan, uses)
        while self.random.random() < 0.25:
            cluster.run_for(self.random.random() * 4 * self.task_s)
            cluster.ask(events.Cancel(job))
            if cluster.wait(job).state != "cancelled":
                break
            assert job not in [commit[0] for commit in cluster.commits], "a cancelled job was published"
            self.seen["resumes"] += 1
            job = cluster.submit(plan, uses, resume=job)
        view = cluster.wait(job)
        self.seen["backups"] += view.stats.backups_started
        return view

    def check_counters(self, view):
        assert view.state == "succeeded", view.error
        total = len(toy_jobs.records_of(self.maps))
        seen = Counter({name: count for name, count in view.counters.items() if name.startswith("seen by")})
        seen["seen by map"] += seen.pop("seen by map2", 0)
        for name in seen.keys() - {"seen by schema", "seen by commit"}:
            assert seen[name] == total, f"{name} is {seen[name]}, not {total}"
        assert view.records == total

    def write(self, plan):
        view = self.run(plan)
        commits = [commit for commit in self.cluster.commits if commit[0] == view.id]
        self.check_counters(view)
        assert commits, "nothing was published"
        for _, kept, discarded in commits:
            assert kept == commits[0][1], "two commits had different winners"
            assert not {receipt["attempt"] for receipt in kept} & set(discarded), "a winner was discarded"
            toy_jobs.merged(receipt["lineage"] for receipt in kept)
            self.check_records([record for receipt in kept for record in receipt["records"]])

    def iterate(self, rounds):
        view = self.run(toy_jobs.map_reduce(self.maps, self.reduces))
        try:
            for _ in range(rounds - 1):
                self.check_counters(view)
                view = self.run(toy_jobs.next_round(view.id, self.reduces), [view.id])
                if view.error:
                    raise Error(view.error.message)
            self.check_counters(view)
            self.check_records(self.cluster.records(view.id))
        except Error as error:
            self.check_refusal(error)

    def take(self):
        limit = self.random.randint(0, 12)
        view = self.run(toy_jobs.map_only(self.maps, limit=limit))
        assert view.state == "succeeded", view.error
        try:
            assert self.cluster.records(view.id)[:limit] == toy_jobs.records_of(self.maps)[:limit]
        except Error as error:
            self.check_refusal(error)

    def check_refusal(self, error):
        """Kept records that came by chance cannot be made again. Nothing else may fail."""
        assert self.cluster.random_stages and CHANGED in str(error), error
        self.seen["rebuilds refused"] += 1

    def check_records(self, records):
        assert sorted(records) == toy_jobs.records_of(self.maps), f"wrong records: {sorted(records)}"

    def check_that_nothing_is_left(self):
        cluster = self.cluster
        cluster.run_until(lambda: cluster.scheduler)
        for job in cluster.plans:
            if views.state(cluster.scheduler, job) != "succeeded":
                cluster.ask(events.Delete(job))
        self.settle(lambda: not any(self.is_shuffle_file(attempt) for attempt in cluster.files()))
        for job in cluster.plans:
            cluster.ask(events.Delete(job))
        self.settle(lambda: not any(w.files or w.held or w.jobs for w in cluster.workers.values()))
        self.settle(lambda: not cluster.scheduler.attempts and not cluster.journal)
        assert not cluster.scheduler.jobs and not cluster.scheduler.outputs and not cluster.scheduler.active

    def is_shuffle_file(self, attempt):
        assignment = next(run.assignment for run in self.cluster.runs if run.assignment.id == attempt)
        return self.cluster.plans[assignment.job].stages[assignment.stage].output == "shuffle"

    def settle(self, is_clean):
        for _ in range(300):
            if self.cluster.scheduler and is_clean():
                return
            self.cluster.run_for(0.2)
        raise AssertionError(f"something is left behind: {self.cluster.files()}")


def simulate(seed):
    """Raises `AssertionError` if a promise is broken, and otherwise returns how often each fault struck."""
    try:
        return Story(seed).tell()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def main(seeds, first=0):
    seen, failed = Counter(), []
    for seed in range(first, first + seeds):
        try:
            seen += simulate(seed)
        except Exception:
            failed.append(seed)
            traceback.print_exc(limit=-3)
        if (seed - first + 1) % 5000 == 0:
            print(f"{seed - first + 1:,} seeds so far, {len(failed)} failed", flush=True)
    print(f"{seeds:,} seeds in {time.process_time():.0f} s of CPU, {len(failed)} failed {failed[:20] or ''}")
    print(", ".join(f"{count:,} {name}" for name, count in sorted(seen.items())))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
