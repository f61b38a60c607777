"""How a running job is shown: as bars, as plain lines, or not at all."""

import sys
import time
from collections.abc import Callable

from aiomr.client.terminal import one_line, tell
from aiomr.protocol.views import JobView, StageView

QUIET_S = 0.7  # a job that ends sooner is never drawn
LINE_EVERY_S = 10.0


class Display:
    """Shows only a job's notes."""

    every_s = 1.0

    def show(self, view: JobView) -> None:
        pass

    def note(self, text: str) -> None:
        tell(text)

    def close(self) -> None:
        pass


class Lines(Display):
    """For a log file."""

    def __init__(self, view: JobView, link: str) -> None:
        self._due_s = 0.0
        tell(f"{title(view)} {link}")

    def show(self, view: JobView) -> None:
        if view.state != "running":
            tell(f"{view.id} {view.state} after {duration(view.stats.seconds)}")
        elif time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + LINE_EVERY_S
            stages = [
                f"{one_line(stage.name)} {stage.progress:.0%} ({detail(stage)})" for stage in busy(view)
            ]
            tell(f"{view.id} {'; '.join(stages) or 'is waiting for a worker'}")


def open_display(progress: bool | None, view: JobView, link: Callable[[bool], str]) -> Display:
    """`link(watched)` gives the dashboard's address; it may sign the reader in only if somebody watches."""
    watched = in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    if progress is False or not (progress or watched):
        return Display()
    if not watched:
        return Lines(view, link(False))
    from aiomr.client.bars import NotebookBars, TerminalBars

    return (NotebookBars if in_notebook() else TerminalBars)(link(True))


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def title(view: JobView) -> str:
    return f"{view.id} ({one_line(view.name)})" if view.name else view.id


def busy(view: JobView) -> list[StageView]:
    return [stage for stage in view.stages if stage.running]


def detail(stage: StageView) -> str:
    parts = [f"{stage.done:,}/{stage.tasks:,} tasks"]
    if stage.records_in:
        parts.append(f"{stage.records_in:,} records")
    if stage.running and stage.left_s is not None:
        parts.append(f"{duration(stage.left_s)} left")
    return ", ".join(parts)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
