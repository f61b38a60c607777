"""The real scheduler at the sizes of the MapReduce paper (Dean and Ghemawat, 2004), with simulated workers.

    python -m benchmarks.scheduler_scale [scale] [sort]

`scale` is the paper's everyday large job: 200,000 maps and 5,000 reduces on 2,000 workers. Every message and
journal entry is encoded, to count its bytes. The CPU time and memory are the whole process's, so they include
the simulated workers. HTTP and SQLite are not in it.

`sort` is the paper's terabyte sort, three times. No data moves: a task takes the time that the model gives.

- One slot for each worker, as a machine there ran one reduce at a time.
- A map takes 21 s and a reduce 220 s, each give or take 10%. That fits nine waves of maps into the paper's
  200 s of reading, and three waves of reduces into the rest of its 891 s.
- Five workers are five times slower than the others. Without backups the paper had five last reduces, which
  ended some 1,080 s after the maps: five times a reduce's usual length.
- In the third run, 200 workers die after three minutes, and are back, empty, five seconds later.

So the model is fitted to the paper's normal run and to its stragglers. What it puts to the test is whether
this scheduler's backups remove the stragglers' cost, and what its recovery adds.
"""

import heapq
import itertools
import random
import resource
import sys
import time
from collections import Counter
from dataclasses import dataclass

import msgspec

from aiomr.protocol import PROTOCOL_VERSION
from aiomr.protocol.attempts import Done, Planned, Stopped, Tally
from aiomr.protocol.jobs import FromReceipts, FromShuffle, FromSplits, Options, Plan, Split, Stage, Submission
from aiomr.protocol.sync import Hello, Report, Running, Sync
from aiomr.scheduler import events, views
from aiomr.scheduler.machine import Scheduler
from aiomr.scheduler.settings import Settings

JOB = "j-0123456789ab"
SPLIT_BYTES = 64 << 20


@dataclass(frozen=True)
class Model:
    maps: int
    reduces: int
    workers: int
    slots: int
    map_s: float
    reduce_s: float
    heartbeat_s: float = 0.25  # of a busy worker, as in the product
    tick_s: float = Settings().tick_s
    slow_workers: int = 5
    slowdown: float = 5.0


SCALE = Model(maps=200_000, reduces=5_000, workers=2_000, slots=2, map_s=5.0, reduce_s=20.0)
SORT = Model(15_000, 4_000, workers=1_746, slots=1, map_s=21.0, reduce_s=220.0, heartbeat_s=1.0, tick_s=0.25)


class Worker:
    def __init__(self, worker_id, slowdown):
        self.id, self.slowdown, self.alive = worker_id, slowdown, True
        self.held = {}  # attempt -> (when it started, how long it takes)


class Simulation:
    def __init__(self, model):
        self.model, self.random = model, random.Random(2004)
        self.now_s, self.agenda, self.numbers = 0.0, [], itertools.count()
        self.scheduler = Scheduler(1, Settings(tick_s=model.tick_s), self.now_s)
        self.counts, self.sizes = Counter(), Counter()
        self.encode = msgspec.msgpack.Encoder().encode
        self.workers = {}
        self.ended = False
        slow = self.random.sample(range(model.workers), model.slow_workers)
        for number in range(model.workers):
            self.add_worker(model.slowdown if number in slow else 1.0)
        self.tick()

    def run(self, **options):
        self.step(events.Submit(Submission(JOB, "simulated", Options(**options)), ["program"]))
        while not self.ended:
            self.now_s, _, action, arguments = heapq.heappop(self.agenda)
            action(*arguments)
        view = views.job(self.scheduler, JOB, self.now_s)
        assert view.state == "succeeded" and view.counters["map.records_out"] == self.model.maps, view
        return view.stats

    def after(self, delay_s, action, *arguments):
        heapq.heappush(self.agenda, (self.now_s + delay_s, next(self.numbers), action, arguments))

    def count(self, kind, message):
        self.counts[kind] += 1
        self.sizes[kind] += len(self.encode(message))

    def tick(self):
        self.step(events.Tick())
        self.after(self.model.tick_s, self.tick)

    def step(self, event):
        for command in self.scheduler.step(event, self.now_s):
            if isinstance(command, events.Journal):
                self.count("journal entries", command.entry)
            elif isinstance(command, events.Wake):
                self.answer(self.workers[command.worker])
            elif isinstance(command, events.Ended):
                self.ended = True

    def add_worker(self, slowdown):
        worker = Worker(f"w-{next(self.numbers):012x}", slowdown)
        self.workers[worker.id] = worker
        name, url = f"host{worker.id}", "http://10.10.100.100:40000"
        self.sync(
            worker, Hello(worker.id, name, name, url, self.model.slots, 4 << 30, 1, PROTOCOL_VERSION, [])
        )
        self.after(self.random.random() * self.model.heartbeat_s, self.heartbeat, worker)

    def kill_workers(self, count):
        for worker in self.random.sample(list(self.workers.values()), count):
            worker.alive = False
            self.step(events.Disconnected(worker.id))
            self.after(5.0, self.add_worker, worker.slowdown)

    def heartbeat(self, worker):
        if worker.alive:
            self.sync(worker)
            self.answer(worker)
            self.after(self.model.heartbeat_s if worker.held else 1.0, self.heartbeat, worker)

    def sync(self, worker, hello=None, reports=()):
        now_s = self.now_s
        running = [
            Running(key, now_s - at_s, (now_s - at_s) / takes_s)
            for key, (at_s, takes_s) in worker.held.items()
        ]
        message = Sync(worker.id, hello, running, list(reports))
        self.count("syncs", message)
        self.step(message)

    def answer(self, worker):
        orders = self.scheduler.orders(worker.id, self.now_s)
        self.count("answers", orders)
        for attempt in orders.kill:
            self.after(0.01, self.finish, worker, attempt, None)
        for assignment in orders.assignments:
            usual_s = {0: self.model.map_s, 1: self.model.reduce_s}.get(assignment.stage, 0.1)
            takes_s = usual_s * worker.slowdown * self.random.uniform(0.9, 1.1)
            worker.held[assignment.id] = (self.now_s, takes_s)
            self.after(takes_s, self.finish, worker, assignment.id, assignment.stage)

    def finish(self, worker, attempt, stage):
        if worker.alive and attempt in worker.held:
            started_s, _ = worker.held.pop(attempt)
            self.sync(worker, reports=[Report(attempt, self.outcome(stage), self.now_s - started_s)])

    def outcome(self, stage):
        model = self.model
        tally = Tally(1, 1, SPLIT_BYTES, SPLIT_BYTES)
        if stage is None:
            return Stopped()
        if stage == 0:
            filled = ((1 << model.reduces) - 1).to_bytes(model.reduces // 8 + 1, "little")
            first = self.random.randrange(model.reduces - 32)
            return Done(
                tally, 1, filled, dict.fromkeys(range(first, first + 32), SPLIT_BYTES // model.reduces)
            )
        if stage > 0:
            return Done(tally, receipt=bytes(100))
        splits = [Split(b"%100d" % number, SPLIT_BYTES) for number in range(model.maps)]
        stages = [
            Stage("map", FromSplits(splits), "shuffle"),
            Stage("reduce", FromShuffle([0], model.reduces), "staged"),
            Stage("commit", FromReceipts(), "commit", [1]),
        ]
        return Planned(Plan(stages, [1]))


def scale(model=SCALE):
    started_s = time.process_time()
    simulation = Simulation(model)
    stats = simulation.run()
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"{model.maps:,} maps, {model.reduces:,} reduces, {model.workers:,} workers of {model.slots} slots")
    print(f"  {time.process_time() - started_s:.1f} s of CPU, {peak_bytes / 1e6:.0f} MB at the peak")
    print(f"  {stats.seconds:.0f} simulated seconds, {stats.attempts:,} attempts")
    for kind, count in simulation.counts.items():
        print(f"  {count:>12,} {kind:<16}{simulation.sizes[kind] / 1e6:>8.0f} MB")


def sort(model=SORT):
    print(f"sort: {model.maps:,} maps, {model.reduces:,} reduces, {model.workers:,} workers")
    normal_s = None
    for name, backups, killed, paper in [
        ("normal", True, 0, "891 s"),
        ("no backups", False, 0, "1283 s, +44%"),
        ("200 workers killed", True, 200, "933 s, +5%"),
    ]:
        started_s = time.process_time()
        simulation = Simulation(model)
        simulation.after(180.0, simulation.kill_workers, killed)
        stats = simulation.run(backups=backups)
        normal_s = normal_s or stats.seconds
        share = stats.backup_seconds / stats.slot_seconds
        print(
            f"  {name:<19}{stats.seconds:>5.0f} s {stats.seconds / normal_s - 1:>+5.0%}  (paper: {paper}); "
            f"{stats.backups_started} backups took {share:.1%} of slot time; "
            f"{time.process_time() - started_s:.0f} s of CPU"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scale", "sort"]:
        {"scale": scale, "sort": sort}[part]()
