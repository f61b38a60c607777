"""The real scheduler among make-believe workers, network, disk and clock, all driven from one seed."""

import heapq
import itertools
import json
import random
from dataclasses import dataclass

import msgspec

from aiomr.protocol import PROTOCOL_VERSION
from aiomr.protocol.attempts import PLAN_STAGE, Assignment, FetchFailed, PartInput, Planned, Stopped
from aiomr.protocol.jobs import Options, Submission
from aiomr.protocol.sync import Hello, Orders, Report, Running, Sync
from aiomr.scheduler import events, views
from aiomr.scheduler.entries import Entry
from aiomr.scheduler.machine import Scheduler
from aiomr.scheduler.settings import Settings
from tests.scheduler import toy_jobs

LATENCY_S = 0.0005
FLUSH_S = 0.003
RETRY_S = 0.2  # until a worker gives up on a request that has vanished
NOTHING = Orders()
decode_entry = msgspec.msgpack.Decoder(Entry).decode


@dataclass
class Act:
    """What an attempt does, where a test wants it other than usual."""

    seconds: float | None = None
    outcome: object = None  # an `Outcome`, or a function of the usual `Done` that gives one
    stalls: bool = False  # it reports no progress


@dataclass
class Run:
    assignment: Assignment
    worker: str
    started_s: float | None = None
    ended_s: float | None = None
    act: Act | None = None


class SimulatedWorker:
    def __init__(self, cluster, name, slots, files):
        self.cluster, self.name, self.slots, self.files = cluster, name, slots, files
        self.id = f"{name}.{next(cluster.numbers)}"
        self.alive, self.known, self.draining = True, False, False
        self.cut_off = False  # from the coordinator
        self.unreachable = False  # by its peers
        self.held, self.reports, self.ended, self.jobs = {}, {}, set(), {}
        self.prefetches = []
        self.pushing = False

    def poll(self):
        if self.alive:
            self.cluster.send(self, self._sync(self.cluster.heartbeat_s * (1 if self.held else 4)), self.poll)

    def push(self):
        if self.alive and not self.pushing and (self.reports or not self.known):
            self.pushing = True
            self.cluster.send(self, self._sync(0.0), self._pushed)

    def _pushed(self):
        self.pushing = False
        self.push()

    def _sync(self, wait_s):
        hello = None
        if not self.known:
            name, url = self.name, f"http://{self.id}"
            hello = Hello(
                self.id, name, name, url, self.slots, 1, 1, PROTOCOL_VERSION, [*self.files], [*self.jobs]
            )
        running = [self._lease(run) for run in self.held.values()]
        return Sync(self.id, hello, running, [*self.reports.values()], [], wait_s, self.draining)

    def _lease(self, run):
        if run.started_s is None:
            return Running(run.assignment.id)
        elapsed_s = self.cluster.now_s - run.started_s
        return Running(run.assignment.id, elapsed_s, 0.0 if run.act.stalls else elapsed_s / run.act.seconds)

    def obey(self, sync, orders):
        if orders.unknown:
            self.known = False
            return
        self.known = self.known or sync.hello is not None
        for report in sync.reports:
            self.reports.pop(report.attempt, None)
        for attempt in orders.kill:
            self.finish(attempt, Stopped(), start_next=False)
        for job in orders.ended:
            self.jobs.pop(job, None)
        for attempt in orders.drop:
            self.files.pop(attempt, None)
        self.prefetches += orders.prefetch
        for assignment in orders.assignments:
            if assignment.id not in self.held and assignment.id not in self.ended:
                self.held[assignment.id] = Run(assignment, self.name)
                self.jobs[assignment.job] = None
        self.alive = not orders.drained
        self._fill_slots()

    def _fill_slots(self):
        for run in list(itertools.islice(self.held.values(), self.slots)):
            if run.started_s is None:
                self.cluster.begin(self, run)

    def finish(self, attempt, outcome, data=None, start_next=True):
        if not self.alive or attempt in self.ended:
            return
        now_s, elapsed_s = self.cluster.now_s, 0.0
        if (run := self.held.pop(attempt, None)) and run.started_s is not None:
            run.ended_s, elapsed_s = now_s, now_s - run.started_s
        if data:
            self.files[attempt] = data
        self.ended.add(attempt)
        self.reports[attempt] = Report(attempt, outcome, elapsed_s)
        self.cluster.after(0, self.push)
        if start_next:
            self._fill_slots()


class SimulatedCluster:
    def __init__(self, workers=2, slots=1, *, seed=0, task_s=1.0, settings=None, heartbeat_s=0.25):
        self.random = random.Random(seed)
        self.settings, self.task_s, self.heartbeat_s = settings or Settings(), task_s, heartbeat_s
        self.numbers = itertools.count()
        self.now_s = 1000.0
        self.act = lambda assignment, worker: None  # gives an `Act`, or None for the usual
        self.random_stages = set()  # names of those whose attempts all differ
        self.loss = 0.0  # the chance for a message to be lost, and again to be repeated, and to be late
        self.plans, self.families = {}, {}
        self.runs, self.commits, self.aborts, self.syncs = [], [], [], 0
        self.journal, self._unflushed = [], []
        self._agenda, self._polls, self._boot = [], {}, 0
        self.workers, self._by_id = {}, {}
        self.start_coordinator()
        for number in range(1, workers + 1):
            self.add_worker(f"w{number}", slots)
        self._tick()
        self.run_for(4 * LATENCY_S)

    # Time

    def after(self, delay_s, action, *arguments):
        heapq.heappush(self._agenda, (self.now_s + delay_s, next(self.numbers), action, arguments))

    def run_until(self, condition, limit_s=600.0):
        deadline_s = self.now_s + limit_s
        while not condition():
            assert self.now_s < deadline_s, f"still waiting after {limit_s} simulated seconds"
            self.now_s, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)

    def run_for(self, seconds):
        rung = []
        self.after(seconds, rung.append, True)
        self.run_until(rung.__len__, seconds + 1)

    def _tick(self):
        if self.scheduler:
            self.step(events.Tick())
        self.after(self.settings.tick_s, self._tick)

    # The coordinator

    def start_coordinator(self):
        self._boot += 1
        entries = [(job, decode_entry(data)) for job, data in self.journal]
        self.scheduler = Scheduler(self._boot, self.settings, self.now_s, entries)

    def kill_coordinator(self):
        """Some of what it had not yet flushed is lost."""
        del self._unflushed[self.random.randint(0, len(self._unflushed)) :]
        self.flush()
        self.scheduler = None
        for worker in list(self._polls):
            self.after(RETRY_S, self._polls.pop(worker)[2])

    def restart_coordinator(self):
        self.flush()
        self.kill_coordinator()
        self.start_coordinator()

    def step(self, event):
        woken = []
        for command in self.scheduler.step(event, self.now_s):
            if isinstance(command, events.Wake):
                woken.append(command.worker)
            elif isinstance(command, events.Journal | events.Forget):
                if not self._unflushed:
                    self.after(FLUSH_S, self.flush)
                forget = isinstance(command, events.Forget)
                self._unflushed.append(
                    (command.job, None if forget else msgspec.msgpack.encode(command.entry))
                )
        for worker in woken:
            self._try_poll(worker)

    @property
    def has_unflushed(self):
        return bool(self._unflushed)

    def flush(self):
        for job, data in self._unflushed:
            if data is None:
                self.journal = [row for row in self.journal if row[0] != job]
            else:
                self.journal.append((job, data))
        self._unflushed.clear()

    def _serve(self, worker, sync, then):
        if self.scheduler is None or worker.cut_off:
            self.after(RETRY_S, then)
            return
        self.syncs += 1
        self.step(sync)
        if sync.reports:
            self.after(FLUSH_S, self._acknowledge, self.scheduler, worker, sync, then)
        elif sync.hello or not sync.wait_s:
            self._answer(worker, sync, then, self.scheduler.orders(worker.id, self.now_s))
        else:
            if older := self._polls.get(worker.id):
                self._answer(*older, NOTHING)
            self._polls[worker.id] = poll = (worker, sync, then)
            self.after(sync.wait_s, self._try_poll, worker.id, poll)
            self._try_poll(worker.id)

    def _acknowledge(self, scheduler, worker, sync, then):
        if scheduler is self.scheduler:
            self.flush()
            self._answer(worker, sync, then, scheduler.orders(worker.id, self.now_s))
        else:
            self.after(RETRY_S, then)

    def _try_poll(self, worker_id, expired=None):
        poll = self._polls.get(worker_id)
        if poll and (expired is None or expired is poll):
            orders = self.scheduler.orders(worker_id, self.now_s)
            if expired or orders != NOTHING:
                self._answer(*self._polls.pop(worker_id), orders)

    def _answer(self, worker, sync, then, orders):
        if any(self._is_commit(assignment) for assignment in orders.assignments):
            self.flush()
        self._carry(then, self._deliver, worker, sync, orders)

    def _is_commit(self, assignment):
        return (
            assignment.stage >= 0 and self.plans[assignment.job].stages[assignment.stage].output == "commit"
        )

    # The network

    def send(self, worker, sync, then):
        """`then` is called once the worker has an answer, or has given up on one."""
        self._carry(then, self._serve, worker, sync)

    def _carry(self, then, receive, *message):
        luck = self.random.random() / self.loss if self.loss else 3
        if luck >= 2:
            self.after(LATENCY_S, receive, *message, then)
        elif luck < 1:
            self.after(RETRY_S, then)
        if 0.5 <= luck < 2:  # it arrives after all, or again, and is overtaken
            self.after(self.random.expovariate(1.0), receive, *message, lambda: None)
        if 1 <= luck < 2:
            self.after(self.random.random() * RETRY_S, receive, *message, then)

    def _deliver(self, worker, sync, orders, then):
        if worker.alive and not worker.cut_off:
            worker.obey(sync, orders)
        then()

    # Workers

    def add_worker(self, name, slots=1, files=None):
        worker = SimulatedWorker(self, name, slots, files or {})
        self.workers[name] = self._by_id[worker.id] = worker
        worker.poll()
        return worker

    def lose(self, name, noticed=True):
        """Kill a worker. Unless `noticed`, its connection does not close."""
        worker = self.workers.pop(name)
        worker.alive = False
        self._polls.pop(worker.id, None)
        if noticed and self.scheduler:
            self.step(events.Disconnected(worker.id))
        return worker

    def begin(self, worker, run):
        assignment = run.assignment
        act = self.act(assignment, worker.name) or Act()
        usual_s = self.task_s if assignment.stage != PLAN_STAGE and not self._is_commit(assignment) else 0.002
        run.started_s, run.act = self.now_s, Act(act.seconds or usual_s, act.outcome, act.stalls)
        self.runs.append(run)
        if assignment.stage == PLAN_STAGE:
            outcome, data = Planned(self.plans[assignment.job]), None
        elif isinstance(inputs := self._fetch(worker, assignment), FetchFailed):
            self.after(0.01, worker.finish, assignment.id, inputs)
            return
        else:
            outcome, data = self._compute(assignment, inputs, publishes=act.outcome is None)
        if callable(act.outcome):
            outcome = act.outcome(outcome)
        elif act.outcome:
            outcome, data = act.outcome, None
        self.after(run.act.seconds, worker.finish, assignment.id, outcome, data)

    def _compute(self, assignment, inputs, publishes):
        plan = self.plans[assignment.job]
        stage = plan.stages[assignment.stage]
        if stage.output == "commit" and publishes:
            kept = [json.loads(receipt) for receipt in assignment.receipts[-1]]
            discarded = [json.loads(receipt)["attempt"] for receipt in assignment.discarded]
            (self.aborts if assignment.abort else self.commits).append((assignment.job, kept, discarded))
        salt = next(self.numbers) if stage.name in self.random_stages else 0
        done, data = toy_jobs.compute(plan, self.families[assignment.job], assignment, inputs, salt)
        return done, data if stage.output in ("shuffle", "parts") else None

    def _fetch(self, worker, assignment):
        inputs = []
        for source in assignment.inputs:
            for holder in [source] if isinstance(source, PartInput) else source.holders:
                peer = self._by_id[holder.worker]
                if not peer.alive or (peer.unreachable and peer is not worker):
                    return FetchFailed(peer.id, detail="connection refused")
                if holder is source:
                    attempts, low, high = [source.attempt], b"", None
                elif (attempts := self._holding(assignment.job, source.stage, holder)) is None:
                    return FetchFailed(peer.id, stale=True)
                else:
                    low, high = source.range.low, source.range.high
                if missing := [attempt for attempt in attempts if attempt not in peer.files]:
                    return FetchFailed(peer.id, missing)
                for rows, lineage in map(peer.files.get, attempts):
                    rows = [row for row in rows if low <= row[0] and (high is None or row[0] < high)]
                    inputs.append(toy_jobs.Data(rows, lineage))
        return inputs

    def _holding(self, job, stage, holder):
        try:
            holding = self.scheduler and views.holding(self.scheduler, job, stage, holder.worker)
        except KeyError:
            return None
        return (
            [attempt for _, attempt in holding.outputs]
            if holding and holding.digest == holder.digest
            else None
        )

    # Clients

    def ask(self, event):
        """As a client does: wait for a coordinator, and for what it was told to be on disk."""
        self.run_until(lambda: self.scheduler)
        self.step(event)
        self.flush()

    def submit(self, plan, uses=(), **options):
        job = f"j-{len(self.plans) + 1}"
        self.plans[job] = plan
        self.families[job] = self.families.get(options.get("resume"), job)
        self.ask(events.Submit(Submission(job, "toy", Options(**options), list(uses)), ["program"]))
        return job

    def view(self, job):
        return views.job(self.scheduler, job, self.now_s)

    def wait(self, job, limit_s=600.0):
        self.run_until(lambda: self.scheduler and views.state(self.scheduler, job) != "running", limit_s)
        self.flush()
        return self.view(job)

    def run(self, plan, uses=(), **options):
        return self.wait(self.submit(plan, uses, **options))

    def records(self, job):
        """A job's kept records, made again if need be. Raises `Error` if they cannot be."""
        for _ in range(1000):
            self.run_until(lambda: self.scheduler)
            parts = views.result(self.scheduler, job)
            held = [self._by_id[part.worker] for part in parts or ()]
            if parts is not None and all(worker.alive for worker in held):
                found = [worker.files.get(part.attempt) for worker, part in zip(held, parts, strict=True)]
                if None not in found:
                    toy_jobs.merged(data.lineage for data in found)
                    return [record for data in found for _, record in data.rows]
                self.step(events.Rebuild(job, [parts[found.index(None)].attempt]))
            elif parts is None:
                self.step(events.Rebuild(job))
            self.run_for(0.2)
        raise AssertionError(f"the records of {job} never came back")

    # For assertions

    def runs_of(self, job, stage):
        """The attempts at a stage that reached a runner, in order."""
        number = [each.name for each in self.plans[job].stages].index(stage)
        return [run for run in self.runs if (run.assignment.job, run.assignment.stage) == (job, number)]

    def tasks_run(self, job, stage):
        return [run.assignment.task for run in self.runs_of(job, stage)]

    def done(self, job, stage):
        return sum(view.done for view in self.view(job).stages if view.name == stage)

    def files(self):
        return {attempt for worker in self.workers.values() for attempt in worker.files}
