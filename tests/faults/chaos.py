"""Jobs with two shuffles, on real processes that are killed, frozen and robbed of their files at random.

    python -m tests.faults.chaos --runs 100 --lanes 4

A seed fixes the input and the choice of faults. Where in the job each one lands depends on timing.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import aiomr
from tests.faults import scenery
from tests.support.servers import Servers
from tests.support.waiting import wait_until

WORKERS, SLOTS, SPLITS, LINES = 3, 2, 12, 600
MAX_FAULTS = 8
WORKER_TIMEOUT_S = 3
PATIENCE_S = 150


def lines_for(seed):
    rng = random.Random(seed)
    return [" ".join(f"w{int(rng.paretovariate(0.4)) % 300}" for _ in range(8)) for _ in range(LINES)]


def oracle(lines):
    places = defaultdict(list)
    for number, line in enumerate(lines):
        for word in line.split():
            places[word].append(number)
    groups = defaultdict(list)
    for word, numbers in places.items():
        groups[len(numbers) % 31].append([word, numbers])
    return sorted((key, sorted(group)) for key, group in groups.items()), len(places)


def dataset(lines):
    def words(number, line):
        time.sleep(0.008)
        aiomr.increment("lines")
        return [(word, number) for word in line.split()]

    def places(word, numbers):
        time.sleep(0.012)
        aiomr.increment("words")
        return list(numbers)  # so that their order is checked too

    def gather(key, entries):
        time.sleep(0.1)
        return sorted(entries)

    index = aiomr.from_items(lines, splits=SPLITS).map(words).reduce(places, partitions=8)
    return index.map(lambda word, numbers: [(len(numbers) % 31, [word, numbers])]).reduce(
        gather, partitions=6
    )


class Mischief:
    """Each fault returns whether it found a victim."""

    def __init__(self, servers, rng):
        self.servers, self.rng = servers, rng
        self.workers = {process: f"w{number}" for number, process in enumerate(servers.workers)}
        self.thaws = []

    def strike(self):
        faults = [
            *(self.kill_runner, self.stop_runner, self.kill_fork_server),
            *(self.kill_worker, self.stop_worker, self.kill_coordinator, self.stop_coordinator),
            *(self.damage_file, self.damage_file),
        ]
        fault = self.rng.choice(faults)
        with suppress(ProcessLookupError, FileNotFoundError):
            return fault() and fault.__name__

    def heal(self):
        for thaw in self.thaws:
            thaw.join()

    def kill_runner(self):
        return self._signal(scenery.runners_of(self._worker().pid), signal.SIGKILL)

    def stop_runner(self):
        return self._signal(scenery.runners_of(self._worker().pid), signal.SIGSTOP)

    def kill_fork_server(self):
        return self._signal(scenery.children(self._worker().pid), signal.SIGKILL)

    def kill_worker(self):
        victim = self._worker()
        victim.kill()
        victim.wait()
        folder = self.workers.pop(victim)
        if self.rng.random() < 0.5:  # its files are lost with it
            folder = f"w{len(self.servers.workers)}"
        self.workers[self.servers.start_worker("--slots", SLOTS, "--work-dir", folder, wait=False)] = folder
        return True

    def stop_worker(self):
        return self._freeze(self._worker())

    def kill_coordinator(self):
        self.servers.coordinator.kill()
        self.servers.coordinator.wait()
        self.servers.start_coordinator("--worker-timeout-s", WORKER_TIMEOUT_S)
        return True

    def stop_coordinator(self):
        return self._freeze(self.servers.coordinator)

    def damage_file(self):
        files = self.files("outputs")
        damage = self.rng.choice(
            [scenery.delete, scenery.truncate, lambda p: scenery.flip(p, self.rng.random())]
        )
        if files:
            damage(self.rng.choice(files))
        return bool(files)

    def files(self, kind):
        folders = [self.servers.folder / name for name in self.workers.values()]
        return [path for folder in folders for path in scenery.files_in(folder, kind)]

    def _worker(self):
        return self.rng.choice(list(self.workers))

    def _signal(self, pids, number):
        if pids:
            os.kill(self.rng.choice(pids), number)
        return bool(pids)

    def _freeze(self, process):
        """For less or more than the time after which a worker is given up."""
        process.send_signal(signal.SIGSTOP)
        thaw = threading.Timer(
            self.rng.uniform(0.1, 2 * WORKER_TIMEOUT_S), process.send_signal, [signal.SIGCONT]
        )
        thaw.start()
        self.thaws.append(thaw)
        return True


def run(seed, folder):
    """One job on a new cluster. Returns the faults that struck while it ran."""
    rng, lines, struck = random.Random(seed), lines_for(seed), []
    output = folder / "out" / "groups" if seed % 2 else None
    with Servers(folder / "servers") as servers, ThreadPoolExecutor(1) as pool:
        servers.start_coordinator("--worker-timeout-s", WORKER_TIMEOUT_S)
        for _ in range(WORKERS):
            servers.start_worker("--slots", SLOTS, wait=False)
        wait_until(lambda: len(servers.listed_workers()) == WORKERS)
        mischief = Mischief(servers, rng)
        with servers.connect():
            job = dataset(lines).write_jsonl(output, wait=False) if output else dataset(lines).run(wait=False)
            ended = threading.Event()
            waiting = pool.submit(job.wait)
            waiting.add_done_callback(lambda _: ended.set())
            try:
                # Some runs begin late or go slowly, so that the last stages get their share.
                start, pause_s = rng.choice([0, 0, 0, 1, 2, 2.5]), rng.choice([0.3, 1.0, 2.0])
                wait_until(lambda: ended.is_set() or sum(s.progress for s in job.view.stages) >= start)
                while len(struck) < MAX_FAULTS and not ended.is_set():
                    struck += filter(None, [mischief.strike()])
                    ended.wait(rng.uniform(0.02, pause_s))
                assert ended.wait(PATIENCE_S), f"the job does not end: {job.view}"
            finally:
                mischief.heal()
                job.cancel()
            waiting.result()
            check(job, lines, output)
            job.delete()
            wait_until(
                lambda: not mischief.files("outputs") + mischief.files("scratch"), what="clean workers"
            )
    return struck


def check(job, lines, output):
    expected, words = oracle(lines)
    if output:
        assert os.listdir(output.parent) == [output.name]
        assert sorted(output.iterdir()) == sorted([output / "_SUCCESS", *map(Path, job.files)])
        rows = [json.loads(line) for path in job.files for line in Path(path).read_text().splitlines()]
        found = [(row["key"], row["value"]) for row in rows]
    else:
        found = job.collect()
    assert sorted(found) == expected
    assert (job.counters["lines"], job.counters["words"]) == (len(lines), words)


def _report(seed):
    folder = Path(tempfile.mkdtemp(prefix=f"aiomr-chaos-{seed}-"))
    try:
        struck = run(seed, folder)
    except Exception:
        print(f"seed {seed}: FAILED, see {folder}\n{traceback.format_exc()}", flush=True)
        return None
    shutil.rmtree(folder)
    print(f"seed {seed}: right after {', '.join(struck)}", flush=True)
    return struck


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--lanes", type=int, default=1, help="runs at once")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.lanes) as pool:
        results = list(pool.map(_report, range(options.first_seed, options.first_seed + options.runs)))
    right = [struck for struck in results if struck is not None]
    print(f"{len(right)} of {len(results)} right; faults: {dict(Counter(f for run in right for f in run))}")
    return len(right) < len(results)


if __name__ == "__main__":
    sys.exit(main())
