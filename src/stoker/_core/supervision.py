"""When a running task is suspended, resumed or stopped.

A task is suspended while one of its cards is too hot or paused. It is stopped when a card is lost or put out of bounds,
when a pause outlasts the time for which the user wanted its tasks kept, or when it has run for its time limit. Time
spent suspended does not count.

Any other pause suspends a task too. If it lasts, a GPU task is stopped to free its card, and a CPU task to free its
RAM, unless the user wants it kept or it has no recent checkpoint. A CPU task that is paused by itself is parked: it
keeps its RAM, and gives its cores to others.
"""

from stoker._core import rules
from stoker._core.ledger import Ledger, Run
from stoker._core.outbox import Outbox
from stoker._core.queue import NO_PROGRESS, Queue
from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.events import Order

GPU_PAUSE_S = 10.0
CPU_PAUSE_S = 60.0


class Supervisor:
    def __init__(self, ledger: Ledger, queue: Queue, outbox: Outbox) -> None:
        self._ledger = ledger
        self._queue = queue
        self._outbox = outbox

    def started(self, now: float, run: Run) -> None:
        """Set going a run that has just been given its room."""
        placed = r.Placed(run.variant.id, run.card_ids)
        if run.suspension:
            self._set_suspension(now, run, None, placed)
            return
        afresh = bool(run.entry.program) and self._begin(run)
        start = c.StartTask(run.task, run.variant, run.card_ids, afresh, reason=placed)
        self._outbox.commands.append(start)

    def supervise(self, now: float) -> None:
        for run in self._ledger.runs.values():
            if run.stop or run.exit:
                continue
            pause = self._pause(now, run) if run.entry.program else self._batch_pause()
            if stop := _why_stop(now, run) or (pause if run.evict_at is not None and now >= run.evict_at else None):
                self.stop(run, stop)
            elif run.entry.parked:
                run.suspension = pause or run.suspension
            elif pause and not run.epochs and not isinstance(pause, r.AllPaused):
                self.park(now, run, pause)
            elif (suspension := pause or _why_suspend(run)) or run.suspension:
                self._set_suspension(now, run, suspension, r.Restored())

    def wake_at(self) -> float | None:
        times: list[float] = []
        for run in self._ledger.runs.values():
            if run.stop or run.exit:
                continue
            times += [card.evict_at for card in run.epochs if card.order is Order.PAUSE]
            if run.evict_at is not None:
                times.append(run.evict_at)
            if run.variant.time_limit_s is not None and not run.suspension:
                times.append(run.started_at + run.variant.time_limit_s)
        return min(times, default=None)

    def keeps(self, run: Run) -> bool:
        """Whether a task that must give up its cores stays in memory."""
        progress = run.entry.progress
        unsaved = not progress.saved_s or progress.elapsed_s - progress.saved_s > rules.MUCH_WORK_S
        return not run.epochs and (unsaved or self._ledger.preferences.keep_in_memory)

    def park(self, now: float, run: Run, reason: r.Reason) -> None:
        self._set_suspension(now, run, reason, reason)
        run.entry.parked = True
        self._ledger.recharge(now, run)
        self._queue.add(run.entry)

    def stop(self, run: Run, reason: r.Reason) -> None:
        if run.entry.parked and not run.stop:
            self._queue.remove(run.entry)
        if not run.stop:
            self._outbox.commands.append(c.StopTask(run.task, reason=reason))
        run.stop = reason

    def _begin(self, run: Run) -> bool:
        """Returns whether the task loses what it had saved."""
        entry = run.entry
        place = entry.owner.place(run.cards, run.demand)
        moved = entry.place is not None and entry.place.model != place.model
        afresh = entry.afresh or (moved and entry.started)
        if afresh:
            entry.progress, entry.watched = NO_PROGRESS, True
        entry.place, entry.started, entry.afresh, entry.left_at = place, True, False, float("inf")
        run.saved_before_s = entry.progress.saved_s
        return afresh

    def _pause(self, now: float, run: Run) -> r.Reason | None:
        pause = rules.own_pause(run.entry) or rules.general_pause(self._ledger.activity, bool(run.epochs))
        if not pause or (isinstance(pause, r.AllPaused) and pause.pause.cause in rules.BRIEF) or self.keeps(run):
            run.evict_at = None
        elif run.evict_at is None:
            run.evict_at = now + (GPU_PAUSE_S if run.epochs else CPU_PAUSE_S)
        return pause

    def _batch_pause(self) -> r.Reason | None:
        """A batch has no checkpoints, so its jobs stay in memory. A pause that is not endless only drains it."""
        pause = self._ledger.activity.tasks
        return r.AllPaused(pause) if pause and pause.endless else None

    def _set_suspension(self, now: float, run: Run, suspension: r.Reason | None, resumption: r.Reason) -> None:
        outbox = self._outbox
        if suspension and not run.suspension:
            run.suspended_at = now
            outbox.commands.append(c.SuspendTask(run.task, reason=suspension))
        elif run.suspension and not suspension:
            run.started_at += now - run.suspended_at
            outbox.commands.append(c.ResumeTask(run.task, reason=resumption))
        run.suspension = suspension
        self._ledger.meter(now, run)


def _why_stop(now: float, run: Run) -> r.Reason | None:
    for card in run.epochs:
        if card.device.lost:
            return r.CardTrouble(card.id, card.fault)
        if card.order is Order.PAUSE and now >= card.evict_at:
            return r.CardTrouble(card.id, r.Paused())
        if card.ignored:
            return r.CardTrouble(card.id, card.ignored)
        if run.entry.program and run.entry.program.excluded_from(card.id):
            return r.CardTrouble(card.id, r.Excluded())
    limit = run.variant.time_limit_s
    if limit is not None and not run.suspension and now >= run.started_at + limit:
        return r.TimedOut(limit)
    return None


def _why_suspend(run: Run) -> r.Reason | None:
    for card in run.epochs:
        if trouble := r.Paused() if card.order is Order.PAUSE else card.hot:
            return r.CardTrouble(card.id, trouble)
    return None
