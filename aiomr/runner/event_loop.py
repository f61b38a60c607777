"""The loop that runs a job's async calls, and tells the worker whose code has it."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine, Generator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from aiomr.protocol.work import NO_POSITION
from aiomr.runner.state import RUN_SHIFT


class LoopThread:
    """A loop of its own thread works when the caller's thread runs one, and while the caller is busy."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_task_factory(_task)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while not self.loop.is_closed():
            # These two leave the loop as well as their task. Whoever awaits that task still gets them.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
                self.loop.close()

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)


class Announcer:
    """Keeps a record's position up whenever its code has the loop, in case it crashes or blocks.

    The task's other steps run meanwhile in the main thread, and their positions come first.
    """

    def __init__(self, marker: memoryview, first_position: int) -> None:
        self._marker, self._run = marker, first_position >> RUN_SHIFT
        self._position = NO_POSITION

    def announce(self, position: int) -> None:
        self._position = position
        self.repeat()

    def repeat(self) -> None:
        """For the main thread too, when it is back from other steps."""
        marker = self._marker
        if marker[0] == NO_POSITION or marker[0] >> RUN_SHIFT == self._run:
            marker[0], marker[1] = self._position, marker[1] + 1

    def following(self, coroutine: Coroutine[Any, Any, Any], position: int) -> Coroutine[Any, Any, Any]:
        """A record's coroutine, announced together with the tasks that it starts."""
        return _Announced(coroutine, _Record(self, position), is_whole=True)


@dataclass(slots=True)
class _Record:
    announcer: Announcer
    position: int
    finished: bool = False  # a task may outlive its record, as a connection's does


_record: ContextVar[_Record | None] = ContextVar("record", default=None)


class _Announced(Coroutine[Any, Any, Any]):
    def __init__(self, coroutine: Any, record: _Record, is_whole: bool = False) -> None:
        self._coroutine, self._record, self._is_whole = coroutine, record, is_whole

    def send(self, value: Any) -> Any:
        return self._resume(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def _resume(self, method: Any, *args: Any) -> Any:
        record = self._record
        if record.finished:
            return method(*args)
        _record.set(record)
        record.announcer.announce(record.position)
        try:
            return method(*args)
        except BaseException:
            record.finished = self._is_whole
            raise
        finally:
            record.announcer.announce(NO_POSITION)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:  # libraries look at the state of a task's coroutine
        return getattr(self._coroutine, name)


def _task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
    record = _record.get()
    return asyncio.Task(_Announced(coroutine, record) if record else coroutine, loop=loop, **options)
