"""What user code can ask and tell while it runs in a task."""

import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from aiomr.protocol.attempts import MAX_COUNTERS
from aiomr.protocol.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

MAX_COUNTER_NAME = 200


@dataclass(frozen=True, slots=True)
class Task:
    job_id: str
    index: int
    attempt: int
    worker: str


@dataclass(slots=True)
class Context:
    task: Task
    computed_once: dict[Any, Any]  # belongs to the job, and outlives the attempt
    counters: dict[str, int | float] = field(default_factory=dict)
    combining: bool = False

    def add(self, counts: list[tuple[str, int | float]]) -> None:
        for name, by in counts:
            if name not in self.counters:
                self._check_name(name)
            self.counters[name] = self.counters.get(name, 0) + by

    def _check_name(self, name: str) -> None:
        if len(self.counters) >= MAX_COUNTERS:
            raise UsageError(
                f"a task may have {MAX_COUNTERS} counters: to count by key, use .reduce(Count())"
            )
        if not isinstance(name, str) or not 0 < len(name) <= MAX_COUNTER_NAME:
            raise UsageError(f"a counter's name must be a str of 1 to {MAX_COUNTER_NAME} characters")


current: Context | None = None

# Where a record may yet be skipped or tried again, its counts wait here until it has succeeded.
pending_counts: ContextVar[list[tuple[str, int | float]] | None] = ContextVar("pending_counts", default=None)

_computed_outside_tasks: dict[Any, Any] = {}


def increment(name: str, by: int | float = 1) -> None:
    """Add to one of the job's counters. Exactly one attempt of each task counts.

    Outside a task it does nothing, so that a mapper can be called directly in a unit test.
    """
    if type(by) is not int:
        by = _plain_number(by)
    if current is None:
        return
    if current.combining:
        raise UsageError("combine cannot call increment(), as it may run any number of times")
    pending = pending_counts.get()
    if pending is not None:
        pending.append((name, by))
    elif name in current.counters:
        current.counters[name] += by
    else:
        current.add([(name, by)])


def _plain_number(by: Any) -> int | float:
    if hasattr(by, "__index__"):
        return int(by)
    if hasattr(by, "__float__") and abs(by) < float("inf"):
        return float(by)
    raise UsageError(f"increment() adds a finite number, not {by!r}")


def task() -> Task:
    """The running task: its `job_id`, `index`, `attempt` (from 0) and `worker`."""
    if current is None:
        raise UsageError("aiomr.task() works only inside a mapper or reducer that aiomr is running")
    return current.task


def once(function: Callable[P, T]) -> Callable[P, T]:
    """Compute a function once for each process, job and set of arguments: for models and connections."""
    # Steps are pickled apart, so one runner may hold several copies of the function.
    identity = os.urandom(8)

    @functools.wraps(function)
    def remembered(*args: P.args, **kwargs: P.kwargs) -> T:
        return _computed(identity, function, args, kwargs)  # type: ignore[no-any-return]

    return remembered


def _computed(identity: bytes, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    results = current.computed_once if current else _computed_outside_tasks
    key = (identity, args, *kwargs.items())
    if key not in results:
        result = function(*args, **kwargs)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.ensure_future(result)  # unlike a coroutine, it can be awaited again
            result.add_done_callback(lambda done: (done.cancelled() or done.exception()) and results.pop(key))
        results[key] = result
    return results[key]
