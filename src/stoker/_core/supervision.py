"""When a running task is suspended, resumed or stopped.

A task is suspended while one of its cards is too hot or paused. It is stopped when a card is lost, when a pause
outlasts the time for which the user wanted its tasks kept, or when it has run for its time limit. Time spent
suspended does not count.
"""

from stoker._core.ledger import Run
from stoker._model import reasons as r
from stoker._model.events import Order


def why_stop(now: float, run: Run) -> r.Reason | None:
    for card in run.epochs:
        if card.device.lost:
            return r.CardTrouble(card.id, card.fault)
        if card.order is Order.PAUSE and now >= card.evict_at:
            return r.CardTrouble(card.id, r.Paused())
    limit = run.variant.time_limit_s
    if limit is not None and not run.suspension and now >= run.started_at + limit:
        return r.TimedOut(limit)
    return None


def why_suspend(run: Run) -> r.Reason | None:
    for card in run.epochs:
        if trouble := r.Paused() if card.order is Order.PAUSE else card.hot:
            return r.CardTrouble(card.id, trouble)
    return None


def wake_at(run: Run) -> float | None:
    times = [card.evict_at for card in run.epochs if card.order is Order.PAUSE]
    if run.variant.time_limit_s is not None and not run.suspension:
        times.append(run.started_at + run.variant.time_limit_s)
    return min(times, default=None)
