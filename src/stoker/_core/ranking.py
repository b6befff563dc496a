"""The order in which waiting tasks get free room.

A batch goes oldest first. Of projects' tasks, those at risk of their deadline come first, and then the project that
will be owed most after one more time slice at its present pace. A task that has been started counts as owed a slice
more, so that few are half done at a time. So does a wide one, by its width, since its room is hard to come by again.
"""

from math import sqrt

from stoker._core.ledger import Ledger
from stoker._core.queue import Entry
from stoker._model.work import WHOLE

Rank = tuple[float, ...]


def rank(now: float, entry: Entry, ledger: Ledger, *, first: bool) -> Rank:
    program = entry.program
    if program is None:
        return 2, entry.arrival
    if first or program.light:
        return 0, entry.arrival
    if entry.urgent:
        return 1, entry.rank, entry.arrival
    demand, account = entry.task.variants[0].demand, program.account
    cards = tuple(card for card in ledger.cards.values() if card.device.kind == demand.kind)[: demand.cards]
    width = max(1.0, demand.cards or demand.cpus / WHOLE)
    head_start = ledger.rate(program, demand, cards) * (entry.started + entry.parked + 2 * (sqrt(width) - 1))
    backup, level = account.level(now, (account.rate - head_start) * ledger.preferences.time_slice_s)
    return 3 + backup, level, -account.project.share, entry.deadline, entry.arrival
