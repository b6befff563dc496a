"""What an app's exit means."""

from typing import NamedTuple

from stoker._model.work import Exit


class Ending(NamedTuple):
    exit: Exit  # for the core
    status: int = 0  # to report, if this turns out to be the end
    message: str | None = None
    final: bool = False  # no other card would help
