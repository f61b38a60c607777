"""What a suite is made of: jobs, their inputs and targets, and the run that an engine's function is given."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.inputs import Input

WARM_UP = 0.04


@dataclass
class Run:
    """One execution of one job by one engine."""

    inputs: list[Path]  # a folder for each of the job's inputs
    out: str  # does not exist yet
    scale: float
    session: Any = None  # what the engine's context manager gave
    on_clock: Callable[[bool], None] = lambda running: None
    seconds: float | None = None
    figures: dict[str, float] = field(default_factory=dict)  # shown beside the time: see `report.FIGURES`

    @property
    def input(self) -> str:
        return str(self.inputs[0])

    def files(self, which: int = 0) -> list[str]:
        return sorted(entry.path for entry in os.scandir(self.inputs[which]))

    @contextmanager
    def clock(self) -> Iterator[None]:
        """Time only this block, and not the engine's whole function."""
        self.on_clock(True)
        started = time.perf_counter()
        yield
        if self.seconds is None:
            self.seconds = time.perf_counter() - started
        self.on_clock(False)


# Writes lines to `run.out` and returns None, or returns the lines. A generator is read after the clock stops.
Function = Callable[[Run], Iterable[str] | None]


@dataclass(frozen=True)
class Target:
    """A bound on one column's figure, or on its ratio to the lowest of the `against` columns."""

    text: str
    bound: float
    column: str = "aiomr"
    against: Sequence[str] = ()
    speedup: bool = False  # if so, theirs / ours must reach the bound; else ours / theirs must not pass it
    figure: str = "seconds"


def faster(times: float, than: str, *peers: str) -> Target:
    return Target(f"{times:g}x {than}" if times > 1 else f"ahead of {than}", times, "aiomr", peers, True)


TWICE_THE_PEERS = faster(2, "the fastest peer", "spark", "dask", "ray")


@dataclass(frozen=True)
class Job:
    name: str
    about: str
    inputs: Sequence[Input]
    columns: Mapping[str, Function]  # by "engine" or "engine/variant"
    targets: Sequence[Target] = ()
    # Outputs must agree between the columns, unless `expect` says what each column's should be.
    expect: Callable[[Run, str], Iterable[str]] | None = None
    sorted_by: slice | None = None  # the part of each line by which the output must be in order
    repeat: int = 1
    limit_s: float = 20  # for one run of a peer
    warm_up: float = WARM_UP  # an untimed run on this share of the input comes first
    session: bool = True  # False: the job starts its own cluster


@dataclass(frozen=True)
class Suite:
    title: str
    about: str
    jobs: Sequence[Job]
    rank: int = 100  # its place in a run and in the report
    # In place of `engines.ENGINES[name].start`.
    starts: Mapping[str, Callable[[], AbstractContextManager[Any]]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)  # in place of `engines.ENGINES[name].label`
    mean_speedup: float | None = None  # a target for the geometric mean of the jobs' first targets

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for job in self.jobs for column in job.columns))


def engine_of(column: str) -> str:
    return column.partition("/")[0]
