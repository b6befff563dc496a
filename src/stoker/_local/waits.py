"""Says what jobs are waiting for.

While others run, it says so once, and once more if memory becomes a cause; trouble with a card is announced by itself.
When the whole batch stands still, it says so again for each new cause.
"""

import time

from stoker._local.books import Books
from stoker._local.views import Kind
from stoker._model import reasons as r
from stoker._station.station import Station
from stoker._wording.text import waits

_EVERY_S = 0.5

Causes = frozenset[type[r.Reason]]


class Waits:
    def __init__(self, station: Station, books: Books) -> None:
        self._station = station
        self._books = books
        self._said: set[Causes] = set()
        self._said_while_still: set[Causes] = set()
        self._next_at = 0.0

    def announce(self) -> None:
        host = self._station.host
        still = not self._books.attempts
        if not still:
            self._said_while_still.clear()
        if time.monotonic() < self._next_at or not (tasks := host.first_waiting()):
            return
        self._next_at = time.monotonic() + _EVERY_S
        said = self._said_while_still if still else self._said
        for task in tasks:
            reason = host.explain(task)
            if reason is None or _causes(reason) & {r.BeingChecked, r.Slowed}:
                continue
            causes = _causes(reason) if still else _causes(reason) & {r.NeedsVram, r.NeedsRam}
            if causes not in said:
                said.add(causes)
                why = self._station.why(reason)
                self._books.say(Kind.WAIT, f"{waits(task, why.text)} {why.advice if still else ''}".rstrip())


def _causes(reason: r.Reason) -> Causes:
    match reason:
        case r.Waiting(inner) | r.NoDevice(_, inner):
            return frozenset().union(*map(_causes, inner.values()))
    return frozenset([type(reason)])
