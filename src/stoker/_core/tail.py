"""The end of a batch: a slow CPU variant must not keep everyone waiting beside an idle card.

When nothing is queued, a task that runs on the CPU is started again on a free card if that should finish it at least
half a minute sooner. Only run times measured here count. Until a CPU run has finished, the guess is that one takes as
long again as it has taken so far.
"""

from stoker._core.blame import Option
from stoker._core.ledger import Ledger, Run
from stoker._core.placement import Placer
from stoker._model import reasons as r
from stoker._model.work import VariantId

LEAST_GAIN_S = 30.0


class Tail:
    def __init__(self, ledger: Ledger, placer: Placer) -> None:
        self._ledger = ledger
        self._placer = placer
        self._totals: dict[VariantId, tuple[float, int]] = {}

    def learn(self, run: Run) -> None:
        seconds, count = self._totals.get(run.variant.id, (0.0, 0))
        self._totals[run.variant.id] = (seconds + run.elapsed_s(run.exited_at), count + 1)

    def next_move(self, now: float) -> tuple[float, Run] | None:
        """The first run that is worth moving to a card that is free now, and from when it is."""
        runs = self._ledger.runs.values()
        if any(isinstance(run.stop, r.SoonerOnGpu) for run in runs):
            return None  # one at a time, since the card is not taken until the task has left the CPU
        candidates = [run for run in runs if not (run.epochs or run.stop or run.exit or run.entry.attempts)]
        moves = [(at, run) for run in reversed(candidates) if (at := self._worth_moving_at(now, run)) is not None]
        return min(moves, key=lambda move: move[0], default=None)

    def _worth_moving_at(self, now: float, run: Run) -> float | None:
        for variant in run.entry.task.variants:
            gpu_s = self._mean_s(variant.id) if variant.demand.cards else None
            if gpu_s is None or isinstance(self._placer.find(run.entry, Option(variant), []), r.Reason):
                continue
            cpu_s = self._mean_s(run.variant.id)
            if cpu_s is None:  # twice, because jobs differ in size
                return max(now, run.started_at + 2 * gpu_s + LEAST_GAIN_S)
            return now if cpu_s - run.elapsed_s(now) >= gpu_s + LEAST_GAIN_S else None
        return None

    def _mean_s(self, variant: VariantId) -> float | None:
        seconds, count = self._totals.get(variant, (0.0, 0))
        return seconds / count if count else None
