"""Measurements, kept in a JSON file as they come, and what they say of a target."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.spec import Job, Target


class Result(msgspec.Struct, omit_defaults=True):
    runs_s: list[float] = []
    over_s: float | None = None  # the limit at which it was stopped
    error: str | None = None
    digest: str | None = None
    figures: dict[str, float] = {}

    def figure(self, name: str = "seconds") -> float | None:
        if name != "seconds":
            return self.figures.get(name)
        return statistics.median(self.runs_s) if self.runs_s else self.over_s


Row = dict[str, Result]  # by column


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _read(self) -> dict[str, Row]:
        return msgspec.json.decode(self.path.read_bytes(), type=dict[str, Row]) if self.path.exists() else {}

    def row(self, suite: str, job: str) -> Row:
        return self._read().get(f"{suite}/{job}", {})

    def store(self, suite: str, job: str, column: str, result: Result) -> None:
        rows = self._read()
        rows.setdefault(f"{suite}/{job}", {})[column] = result
        staging = self.path.with_suffix(".partial")
        staging.write_bytes(msgspec.json.format(msgspec.json.encode(rows)))
        staging.replace(self.path)


def problems(job: Job, row: Row) -> list[str]:
    """Why the row's figures cannot be trusted."""
    found = [f"{column} failed: {result.error}" for column, result in row.items() if result.error]
    digests = {column: result.digest for column, result in row.items() if result.digest}
    if not job.expect and len(set(digests.values())) > 1:
        found.append(f"the outputs differ: {digests}")
    return found


@dataclass(frozen=True)
class Verdict:
    value: float
    met: bool
    peer_stopped: bool = False  # so the true ratio is better than `value`


def judge(target: Target, row: Row) -> Verdict | None:
    """None if a figure that it needs was not measured."""
    ours = row.get(target.column, Result()).figure(target.figure)
    if ours is None:
        return None
    if not target.against:
        return Verdict(ours, ours <= target.bound)
    others = [row[column] for column in target.against if column in row]
    measured = [(value, r.over_s is not None) for r in others if (value := r.figure(target.figure))]
    if not measured:
        return None
    theirs, stopped = min(measured)
    if target.speedup:
        return Verdict(theirs / ours, theirs / ours >= target.bound, stopped)
    return Verdict(ours / theirs, ours / theirs <= target.bound, stopped)
