"""Gives the partitions of a large shuffle their likely workers early, so that copying overlaps the maps."""

from aiomr.protocol.jobs import FromShuffle
from aiomr.protocol.sync import Prefetch
from aiomr.scheduler import outputs
from aiomr.scheduler.state import StageRun, State


def send_prefetches(s: State) -> None:
    if not 2 <= len(s.usable) <= s.settings.prefetch_max_workers:
        return
    for job in s.active:
        for reader in job.stages if job.working and not job.prefix else ():
            source = reader.spec.input
            if not isinstance(source, FromShuffle) or source.ranged or reader.opened:
                continue
            for stage in (job.stages[number] for number in source.stages):
                if stage.prefetched_for != s.roster and _is_large(s, stage):
                    _send(s, stage, reader, source.partitions)


def _is_large(s: State, stage: StageRun) -> bool:
    """Going by the outputs so far."""
    done = len(stage.tasks) - len(stage.unfinished)
    return (
        done > 0 and outputs.total(stage).bytes_out * len(stage.tasks) > s.settings.prefetch_min_bytes * done
    )


def _send(s: State, stage: StageRun, reader: StageRun, partitions: int) -> None:
    stage.prefetched_for = s.roster
    workers = list(s.usable.values())
    most_slots = max(worker.hello.slots for worker in workers)
    reader.homes = [w.id for slot in range(most_slots) for w in workers if slot < w.hello.slots]
    homed: dict[str, list[int]] = {worker.id: [] for worker in workers}
    for partition in range(partitions):
        homed[reader.homes[partition % len(reader.homes)]].append(partition)
    for worker in workers:
        peers = [peer.hello.url for peer in workers if peer is not worker]
        worker.orders.prefetch.append(Prefetch(stage.job.id, stage.number, homed[worker.id], peers))
        stage.job.workers[worker.id] = None
        s.woken[worker.id] = None
