"""A run's progress as plain lines."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TextIO

from stoker._local.session import Display
from stoker._local.views import Kind, News, Status
from stoker._wording.text import printable


def line(news: News) -> str:
    if news.kind is Kind.NOTE:
        return printable(news.text)
    progress = f"{news.ended}/{news.total}".rjust(2 * len(str(news.total)) + 1)
    return f"{time.strftime('%H:%M:%S')} [{progress}] {news.kind:<7} " + printable(news.text).replace("\n", " ")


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

    def __init__(self, stream: TextIO, quiet: bool) -> None:
        self._stream = stream
        self._hidden = (Kind.START, Kind.DONE) if quiet else ()

    def tell(self, news: list[News]) -> None:
        if lines := [f"{line(item)}\n" for item in news if item.kind not in self._hidden]:
            with surviving(self._stream):
                self._stream.write("".join(lines))
                self._stream.flush()

    def show(self, status: Status) -> None:
        pass


@contextlib.contextmanager
def open_display(stream: TextIO, quiet: bool) -> Iterator[Display]:
    if stream.isatty() and os.environ.get("TERM") != "dumb":
        from stoker._cli.terminal import Terminal

        with contextlib.closing(Terminal(stream, quiet)) as terminal:
            yield terminal
    else:
        yield Plain(stream, quiet)
