"""Prometheus metrics, worked out when they are asked for. No label holds users' text or an id."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from aiomr.coordinator.core import Core
from aiomr.protocol.attempts import Outcome
from aiomr.protocol.jobs import JobState
from aiomr.protocol.views import WorkerView
from aiomr.scheduler import views

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# name: (help, label, the label's values). Each value is shown from the start, so that rates are right.
_COUNTERS = {
    "jobs_submitted": ("Jobs submitted.", None, [""]),
    "jobs_ended": ("Jobs that have ended.", "state", get_args(JobState)[1:]),
    "jobs_expired": ("Ended jobs deleted by a limit.", "limit", ["keep_s", "ended_jobs", "kept_bytes"]),
    "syncs": ("Messages from workers.", None, [""]),
    "reports": ("Reports of attempts.", "outcome", [kind.__name__ for kind in get_args(Outcome)]),
}


def metrics_response(core: Core) -> web.Response:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Cluster(core))
    return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE})


class _Cluster(Collector):
    def __init__(self, core: Core) -> None:
        self._core = core

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        yield from self._jobs()
        yield from self._workers()
        journal = self._core.journal
        yield GaugeMetricFamily("aiomr_boot", "Starts of a coordinator on this state folder.", journal.boot)
        yield GaugeMetricFamily("aiomr_journal_failing", "1 while the disk refuses.", bool(journal.failure))
        backlog = journal.mark - journal.durable_mark
        yield GaugeMetricFamily("aiomr_journal_backlog", "Writes that are not yet on disk.", backlog)

    def _counters(self) -> Iterator[Metric]:
        for name, (text, label, values) in _COUNTERS.items():
            family = CounterMetricFamily(f"aiomr_{name}", text, labels=[label] if label else [])
            for value in values:
                family.add_metric([value] if label else [], self._core.totals[name, value])
            yield family

    def _jobs(self) -> Iterator[Metric]:
        core, now_s = self._core, self._core.clock.now_s()
        states = Counter(map(core.state, core.jobs()))
        yield _by_state("aiomr_jobs", "Jobs known.", {state: states[state] for state in get_args(JobState)})
        stages = [
            stage
            for job in filter(core.exists, core.running)
            for stage in views.job(core.scheduler, job, now_s).stages
        ]
        tasks = {
            "waiting": sum(max(0, stage.tasks - stage.done - stage.running) for stage in stages),
            "running": sum(stage.running for stage in stages),
        }
        yield _by_state("aiomr_tasks", "Unfinished tasks of running jobs.", tasks)
        kept_bytes = sum(views.kept_bytes(core.scheduler, job) for job in core.jobs())
        yield GaugeMetricFamily("aiomr_kept_bytes", "Records kept on the workers' disks.", kept_bytes)

    def _workers(self) -> Iterator[Metric]:
        workers = views.workers(self._core.scheduler)
        states = get_args(WorkerView.__annotations__["state"])
        counts = {state: sum(worker.state == state for worker in workers) for state in states}
        yield _by_state("aiomr_workers", "Workers known.", counts)
        busy = sum(min(worker.running, worker.slots) for worker in workers)
        slots = {"busy": busy, "idle": sum(worker.slots for worker in workers) - busy}
        yield _by_state("aiomr_slots", "The workers' slots.", slots)


def _by_state(name: str, text: str, counts: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=["state"])
    for state, count in counts.items():
        family.add_metric([state], count)
    return family
