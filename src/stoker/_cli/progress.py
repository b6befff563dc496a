"""A run's progress: plain lines, and the choice of display."""

import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from stoker._local.session import Display
from stoker._local.views import Kind, News, Status
from stoker._wording.text import printable

_BACKLOG = 100


def line(news: News) -> str:
    if news.kind is Kind.NOTE:
        return printable(news.text)
    progress = f"{news.ended}/{news.total}".rjust(2 * len(str(news.total)) + 1)
    when, words = time.strftime("%H:%M:%S", time.localtime(news.at)), printable(news.text).replace("\n", " ")
    return f"{when} [{progress}] {news.kind:<7} {words}"


def _json_line(news: News) -> str:
    from stoker._cli.json_log import json_line

    progress = {"ended": news.ended, "total": news.total} if news.total else {}
    return json_line(news.at, news.kind.level, "run", news.text, event=news.kind, **progress)


@contextlib.contextmanager
def surviving(stream: TextIO) -> Iterator[None]:
    """If the reader goes away, as after `| head` or a closed terminal, the jobs carry on."""
    try:
        yield
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Plain:
    live = False

    def __init__(self, stream: TextIO, form: Callable[[News], str]) -> None:
        self._stream = stream
        self._form = form

    def tell(self, news: list[News]) -> None:
        with surviving(self._stream):
            self._stream.write("".join(f"{self._form(item)}\n" for item in news))
            self._stream.flush()

    def show(self, status: Status) -> None:
        pass


class Detached:
    """Writes from a thread, so that a reader that stalls (`| less`, Ctrl-S) does not stall the scheduler."""

    def __init__(self, display: Display, quiet: bool) -> None:
        self._hidden = (Kind.START, Kind.DONE) if quiet else ()
        self.live = display.live
        self._display = display
        self._queue: queue.SimpleQueue[list[News] | Status | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def tell(self, news: list[News]) -> None:
        if shown := [item for item in news if item.kind not in self._hidden]:
            self._queue.put(shown)

    def show(self, status: Status) -> None:
        if self._queue.qsize() < _BACKLOG:
            self._queue.put(status)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _write(self) -> None:
        while (item := self._queue.get()) is not None:
            if isinstance(item, Status):
                self._display.show(item)
            else:
                self._display.tell(item)


@contextlib.contextmanager
def open_display(stream: TextIO, quiet: bool, log_format: str) -> Iterator[Display]:
    with contextlib.ExitStack() as stack:
        display: Display = Plain(stream, line if log_format == "text" else _json_line)
        if log_format == "text" and stream.isatty() and os.environ.get("TERM") != "dumb":
            from stoker._cli.terminal import Terminal

            display = stack.enter_context(contextlib.closing(Terminal(stream)))
        yield stack.enter_context(contextlib.closing(Detached(display, quiet)))
