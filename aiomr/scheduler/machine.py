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


class Scheduler(State):
    def __init__(
        self, boot: int, settings: Settings, now_s: float, entries: Iterable[tuple[str, Entry]] = ()
    ) -> None:
        """`boot` differs at each start. `entries` are the (job, entry) of earlier `Journal` commands."""
        super().__init__(boot, settings, now_s)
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

    def step(self, event: Event, now_s: float) -> list[Command]:
        self._keep_time(now_s)
        self._take(event)
        self._settle()
        placement.fill_slots(self)
        if isinstance(event, Sync) and (worker := self.workers.get(event.worker)):
            placement.queue_short_tasks(self, worker)
        elif isinstance(event, Tick):
            backups.start_backups(self)
            prefetch.send_prefetches(self)
        commands, self.commands = self.commands, []
        commands += map(Wake, self.woken)
        self.woken.clear()
        return commands

    def orders(self, worker_id: str, now_s: float) -> Orders:
        """Take what waits for a worker."""
        self._keep_time(now_s)
        worker = self.workers.get(worker_id)
        return workers.take_orders(self, worker) if worker else Orders(unknown=True)

    def _take(self, event: Event) -> None:
        match event:
            case Sync():
                workers.sync(self, event)
            case Tick():
                self._tick()
            case Submit():
                jobs.submit(self, event)
            case Disconnected() if worker := self.workers.get(event.worker):
                workers.disconnected(self, worker)
            case Cancel() if job := self.jobs.get(event.job):
                jobs.cancel(self, job)
            case Delete() if job := self.jobs.get(event.job):
                jobs.delete(self, job)
            case Rebuild() if job := self.jobs.get(event.job):
                recovery.rebuild(self, job, event.damaged)

    def _settle(self) -> None:
        """Follow the event's consequences to their end."""
        while self.touched or self.needs_review:
            touched, self.touched = self.touched, {}
            for job in touched:
                jobs.advance(self, job)
            if self.needs_review:
                self.needs_review = False
                recovery.review(self)
        if self.doomed:
            jobs.forget_deleted(self)
            if self.needs_review:
                self._settle()

    def _tick(self) -> None:
        if self.grace_until_s is not None and self.now_s >= self.grace_until_s:
            self.grace_until_s = None
            self.needs_review = True
            self.touched.update(self.active)
        workers.check(self)
        blame.end_delays(self)
        placement.recall_stuck(self)
        if self.usable:
            self.staffed_s = self.now_s
        for job in self.active:
            if job.closing:
                self.touched[job] = None
            elif self.now_s - max(self.staffed_s, job.submitted_s) > self.settings.no_workers_note_s:
                ledger.note(self, job, "waiting for a worker: start one with `aiomr worker --url URL`")

    def _keep_time(self, now_s: float) -> None:
        """If this process was frozen, or the machine slept, the workers were not silent: it was deaf."""
        absent_s = now_s - self.now_s - self.settings.tick_s
        self.now_s = now_s
        if absent_s > self.settings.reconnect_s:
            for worker in self.workers.values():
                worker.heard_s += absent_s
            for attempt in self.attempts.values():
                attempt.renewed_s += absent_s
