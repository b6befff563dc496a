"""A run's progress on a terminal: a bar, and a line for each card, below the lines that scroll."""

import time
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stoker._cli.progress import line, surviving
from stoker._cli.rows import card_row
from stoker._local.views import Kind, News, Status
from stoker._wording import text

_STYLES = {Kind.DONE: "green", Kind.FAILED: "red", Kind.RETRY: "yellow", Kind.CARD: "yellow", Kind.WAIT: "dim"}
_STATE_STYLES = {"busy": "green", "idle": "dim", "quarantined": "red", "lost": "red"}
_MOST_DONE_LINES = 200  # in a larger batch they would scroll the failures away


class Terminal:
    live = True

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._began = time.monotonic()
        console = Console(file=stream, highlight=False)
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._live.start()

    def tell(self, news: list[News]) -> None:
        lines = [Text(line(item), _STYLES.get(item.kind, "")) for item in news if self._shown(item)]
        if lines:
            with surviving(self._stream):
                self._live.console.print(Text("\n").join(lines))

    def show(self, status: Status) -> None:
        with surviving(self._stream):
            self._live.update(Group(Text(), self._bar(status), _places(status, self._live.console.width)), refresh=True)

    def close(self) -> None:
        with surviving(self._stream):
            self._live.stop()

    def _shown(self, news: News) -> bool:
        if news.kind is Kind.DONE:
            return news.total <= _MOST_DONE_LINES
        return news.kind is not Kind.START

    def _bar(self, status: Status) -> RenderableType:
        jobs = status.jobs
        eta = "--" if status.eta_s is None else text.duration(round(status.eta_s))
        figures = Text(f"{jobs.done + jobs.failed:,}/{jobs.total:,}")
        if jobs.failed:
            figures.append(f", {jobs.failed:,} failed", "red")
        figures.append(f"  {text.duration(round(time.monotonic() - self._began))}  ETA {eta}")
        width = max(5, min(40, self._live.console.width - len(figures) - len(status.batch) - 4))
        row = Table.grid(padding=(0, 2))
        row.add_row(_cell(status.batch, "bold"), ProgressBar(jobs.total, jobs.done + jobs.failed, width), figures)
        return row


def _places(status: Status, screen_width: int) -> RenderableType:
    rows = [(*card_row(card), _STATE_STYLES.get(card.state, "yellow")) for card in status.devices]
    on_cpu = [job.job for job in status.running if not job.cards]
    if on_cpu or not rows:
        rows.append(("CPU", text.count(len(on_cpu), "job"), "", "", text.listing(on_cpu), "green"))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    for column in (1, 3, 2):  # on a narrow screen, what a card is doing matters most
        if sum(widths) + 28 > screen_width:
            widths[column] = 0
    lines = []
    for *cells, doing, style in rows:
        lines.append(_cell("".join(f"{cell:<{width}}  " for cell, width in zip(cells, widths, strict=True) if width)))
        lines[-1].append(_cell(doing, style))
    if not status.running:
        lines += [_cell(f"waiting: {job.why.text}", "yellow") for job in status.waiting[:1]]
    return Group(*lines)


def _cell(words: str, style: str = "") -> Text:
    return Text(text.printable(words), style, no_wrap=True, overflow="ellipsis")
