"""Progress bars, for a terminal and for a notebook."""

import io
import sys

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from aiomr.client.progress import Display, detail, duration, title
from aiomr.client.terminal import one_line, printable
from aiomr.protocol.views import JobView

MAX_BARS = 12
_HTML = '<pre style="font-family:monospace;line-height:1.3">{code}</pre>'


def picture(view: JobView) -> Group:
    """Everything is `Text`, so that rich reads no markup in a name."""
    heading = Text.assemble((title(view), "bold"), f" {view.state}, {duration(view.stats.seconds)}")
    if view.state == "running" and not any(stage.running for stage in view.stages):
        heading.append(", waiting for a slot")
    table = Table.grid(padding=(0, 1))
    first = next((n for n, stage in enumerate(view.stages) if stage.progress < 1), len(view.stages))
    for stage in view.stages[max(0, min(first - 1, len(view.stages) - MAX_BARS)) :][:MAX_BARS]:
        table.add_row(
            Text(one_line(stage.name), no_wrap=True),
            ProgressBar(total=1, completed=stage.progress, width=20),
            Text(f"{stage.progress:4.0%}"),
            Text(detail(stage), no_wrap=True),
        )
    return Group(heading, table)


def _linked(link: str) -> Text:
    return Text(link, style=f"dim link {link}")


class TerminalBars(Display):
    every_s = 0.2

    def __init__(self, link: str) -> None:
        console = Console(stderr=True)
        console.print(_linked(link), soft_wrap=True)  # in one piece, so that it can be copied
        # Left alone, rich would send what other threads print to stdout to stderr.
        self._live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        self._live.start()

    def show(self, view: JobView) -> None:
        self._live.update(picture(view), refresh=True)

    def note(self, text: str) -> None:
        self._live.console.print(Text("aiomr: " + printable(text)), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()


class NotebookBars(Display):
    """Redraws one output of the cell. rich's own `Live` would need ipywidgets."""

    every_s = 0.5

    def __init__(self, link: str) -> None:
        self._link = link
        self._output = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, view: JobView) -> None:
        console = Console(
            file=io.StringIO(), record=True, force_jupyter=False, color_system="truecolor", width=110
        )
        console.print(picture(view))
        if view.state == "running":
            console.print(_linked(self._link), soft_wrap=True)
        text = console.export_text(clear=False)
        html = console.export_html(inline_styles=True, code_format=_HTML)
        self._output.update({"text/plain": text, "text/html": html}, raw=True)
