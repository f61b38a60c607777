"""The scheduler: events in, commands out."""

from collections.abc import Iterable

from aiomr.protocol.sync import Orders, Sync
from aiomr.scheduler import (
    backups,
    blame,
    jobs,
    ledger,
    outputs,
    placement,
    prefetch,
    recovery,
    stages,
    workers,
)
from aiomr.scheduler.entries import Entry, Won
from aiomr.scheduler.events import (
    Cancel,
    Command,
    Delete,
    Disconnected,
    Event,
    Rebuild,
    Submit,
    Tick,
    Wake,
)
from aiomr.scheduler.settings import Settings
from aiomr.scheduler.state import State

# A tick looks at every worker and attempt. Pausing this long for each keeps that to a few percent of a core.
_SCAN_PAUSE_S = 50e-6


class Scheduler(State):
    def __init__(
        self, boot: int, settings: Settings, now_s: float, entries: Iterable[tuple[str, Entry]] = ()
    ) -> None:
        """`boot` differs at each start. `entries` are the (job, entry) of earlier `Journal` commands."""
        super().__init__(boot, settings, now_s)
        self._next_scan_s = now_s
        for job_id, entry in entries:
            ledger.apply(self, job_id, entry)
            if isinstance(entry, Won) and not entry.resumed and (job := self.jobs.get(job_id)):
                job.stats.attempts += job.state == "running"  # the losers are not on record
        for job in self.jobs.values():
            job.staged_before_boot = job.staging
            if job.state == "succeeded":
                outputs.release_all_but_result(self, job)  # what a rebuild had made on its way
            elif job.state != "running":
                stages.advance(self, job)  # only winners are journalled, and replay wants the other tasks
        if self.outputs or self.active:
            self.grace_until_s = now_s + settings.grace_s
        self.needs_review = True
        self._settle()  # its commands go out with the first step's

    def step(self, event: Event, now_s: float) -> list[Command]:
        self._keep_time(now_s)
        if isinstance(event, Sync):
            self._sync(event)
        elif isinstance(event, Tick):
            self._tick()
        else:
            self._take(event)
            self._settle()
        commands, self.commands = self.commands, []
        if self.woken:
            commands += map(Wake, self.woken)
            self.woken.clear()
        return commands

    def orders(self, worker_id: str, now_s: float) -> Orders:
        """Take what waits for a worker."""
        self._keep_time(now_s)
        worker = self.workers.get(worker_id)
        return workers.take_orders(self, worker) if worker else Orders(unknown=True)

    def _sync(self, sync: Sync) -> None:
        workers.sync(self, sync)
        # Most are bare heartbeats, which change nothing that a slot waits for.
        if sync.reports or sync.hello or self.touched or self.needs_review:
            self._settle()
            if worker := self.workers.get(sync.worker):
                placement.queue_short_tasks(self, worker)

    def _take(self, event: Event) -> None:
        match event:
            case Submit():
                jobs.submit(self, event)
            case Disconnected() if worker := self.workers.get(event.worker):
                workers.disconnected(self, worker)
            case Cancel() if job := self.jobs.get(event.job):
                jobs.cancel(self, job)
            case Delete() if job := self.jobs.get(event.job):
                jobs.delete(self, job)
            case Rebuild() if job := self.jobs.get(event.job):
                if holder := self.workers.get(event.unreachable or ""):
                    blame.unreachable(self, job, holder, "the coordinator")
                recovery.rebuild(self, job, event.damaged)

    def _settle(self) -> None:
        """Follow the event's consequences to their end, and then give out what can run."""
        while True:
            touched, self.touched = self.touched, {}
            for job in touched:
                jobs.advance(self, job)
            if self.needs_review:
                self.needs_review = False
                recovery.review(self)
            if self.doomed:
                jobs.forget_deleted(self)
            if not self.touched and not self.needs_review:
                break
        placement.fill_slots(self)

    def _tick(self) -> None:
        if self.now_s < self._next_scan_s:
            return
        self._next_scan_s = self.now_s + _SCAN_PAUSE_S * (len(self.workers) + len(self.attempts))
        if self.grace_until_s is not None and self.now_s >= self.grace_until_s:
            self.grace_until_s = None
            self.needs_review = True
            self.touched.update(self.active)
        workers.check(self)
        blame.end_delays(self)
        placement.recall_stuck(self)
        jobs.check(self)
        self._settle()
        backups.start_backups(self)
        prefetch.send_prefetches(self)

    def _keep_time(self, now_s: float) -> None:
        """If this process was frozen, or the machine slept, the workers were not silent: it was deaf."""
        absent_s = now_s - self.now_s - self.settings.tick_s
        self.now_s = now_s
        if absent_s > self.settings.reconnect_s:
            for worker in self.workers.values():
                worker.heard_s += absent_s
            for attempt in self.attempts.values():
                attempt.renewed_s += absent_s
