"""The end of a batch: a slow or stalled task must not keep everyone waiting beside an idle card.

When nothing is queued, a task is started again in a free place

- if it runs on the CPU and a card should finish it at least half a minute sooner. Only run times measured here count.
- if its card has been broken for half a minute. Until then it may still be working, and only the driver be slow.
- if it has been suspended on a hot card for longer than it had run, which is what moving it throws away.
"""

from collections.abc import Iterator
from typing import NamedTuple

from stoker._core.blame import Option
from stoker._core.ledger import Ledger, Run
from stoker._core.placement import Placer
from stoker._model import reasons as r
from stoker._model.run_times import RunTimes
from stoker._model.work import Variant

LEAST_GAIN_S = 30.0
BROKEN_S = 30.0
LEAST_HOT_S = 10.0


class Move(NamedTuple):
    at: float
    run: Run
    reason: r.Reason


class Tail:
    def __init__(self, ledger: Ledger, placer: Placer) -> None:
        self._ledger = ledger
        self._placer = placer
        self._times = RunTimes()

    def learn(self, run: Run) -> None:
        self._times.add(run.variant.id, run.elapsed_s(run.exited_at))

    def next_move(self, now: float) -> Move | None:
        """The first move that is worth making to a place that is free now."""
        runs = self._ledger.runs.values()
        if any(run.stop and not run.breakdown for run in runs):
            return None  # one at a time, since the place is not taken until the task has stopped
        moves = [
            move
            for run in reversed(runs)
            if not (run.stop or run.exit)
            for variant in run.entry.task.variants
            for move in self._moves(now, run, variant)
            if not isinstance(self._placer.find(now, run.entry, Option(variant), []), r.Reason)
        ]
        return min(moves, key=lambda move: move.at, default=None)

    def _moves(self, now: float, run: Run, to: Variant) -> Iterator[Move]:
        if breakdown := run.breakdown:
            yield Move(breakdown[0] + BROKEN_S, run, breakdown[1])
        if not to.demand.cards or run.entry.failures:
            return
        if isinstance(run.suspension, r.CardTrouble) and isinstance(run.suspension.trouble, r.TooHot):
            yield Move(run.suspended_at + max(LEAST_HOT_S, run.elapsed_s(now)), run, run.suspension)
        if not run.epochs and (gpu_s := self._times.means_s.get(to.id)) is not None:
            cpu_s = self._times.means_s.get(run.variant.id)
            if cpu_s is None:  # twice, because jobs differ in size
                yield Move(run.started_at + 2 * gpu_s + LEAST_GAIN_S, run, r.SoonerOnGpu())
            elif cpu_s - run.elapsed_s(now) >= gpu_s + LEAST_GAIN_S:
                yield Move(now, run, r.SoonerOnGpu())
