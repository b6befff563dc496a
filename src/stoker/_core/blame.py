"""Whose fault a failure is: the job's, the card's, or that of one variant on one model.

A task that fails on a card is tried on others. It is the job's fault only when every variant that can run here has
failed. A variant has failed when it has failed on every card that could take it; a card that was working until
lately is given half a minute to come back, unless one that the task failed on has done good work since. After two
cards with no strikes, those that have nothing better to offer are skipped if one of the two has done good work since,
or if failing takes long.

Nothing is held against a card until a task that failed on it succeeds elsewhere, so broken jobs harm no card. That
success is a strike against the card if the variant has ever worked on that model, and otherwise against the variant
on that model. A task that asked to leave a card, and then succeeds elsewhere, counts in the same way.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stoker._core import fit
from stoker._core.bench import STRIKES, Bench
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run
from stoker._core.queue import Failure, Lane
from stoker._model import reasons as r
from stoker._model.commands import VariantKeptOff
from stoker._model.devices import DeviceId
from stoker._model.work import Variant, VariantId

COSTLY_S = 60.0
ABSENCE_S = 30.0
MORE_MEMORY_BYTES = 1 << 30
MOST_EXCUSES = 10  # a job may itself be what upsets the cards


class Option(NamedTuple):
    """A variant that a task may still use, and the cards that it must keep away from."""

    variant: Variant
    avoid: frozenset[DeviceId] = frozenset()


class Blame:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._proven: set[tuple[VariantId, str | None]] = set()  # by model; None is the CPU
        self.benches: dict[tuple[VariantId, str | None], Bench] = {}

    def kept_off(self, variant: VariantId, model: str | None) -> r.Reason | None:
        bench = self.benches.get((variant, model))
        return None if bench is None or bench.until is None else r.KeptOff(variant, model, bench.rest_s)

    def suspect(self, variant: VariantId, model: str | None) -> bool:
        """Whether the variant has been kept off the model, and has not worked there since."""
        bench = self.benches.get((variant, model))
        return bench is not None and bench.strikes >= STRIKES

    def recall(self, variant: VariantId, model: str | None) -> None:
        self._proven.add((variant, model))

    def release_due(self, now: float) -> None:
        for bench in self.benches.values():
            bench.release_if_due(now)

    def wake_at(self, now: float, lanes: Iterable[Lane]) -> float | None:
        times = [bench.until for bench in self.benches.values()]
        times += [lane.stranded_at + ABSENCE_S for lane in lanes if lane.stranded_at is not None]
        return min((time for time in times if time is not None and time > now), default=None)

    def failed(self, now: float, run: Run) -> r.Reason | None:
        """Add a failed run, already released, to its task's history, or return its excuse."""
        entry = run.entry
        entry.gpu_only = False
        demand = run.demand
        for card, epoch in run.epochs.items():
            memory_taken = fit.vram_fits_now(demand, card) if demand.vram_bytes else None
            if excuse := card.fault if card.epoch != epoch else memory_taken:
                entry.excuses += 1
                return r.CardTrouble(card.id, excuse)
        entry.failures[_failure(run)] = now
        for card in run.cards:
            card.count_failure(now)
        entry.costly |= isinstance(run.stop, r.TimedOut) or run.elapsed_s(run.exited_at) >= COSTLY_S
        return None

    def refused(self, now: float, run: Run) -> None:
        """Note that a task asked to be started again."""
        run.entry.refusals[_failure(run)] = now
        for card in run.cards:
            card.count_failure(now)

    def succeeded(self, now: float, run: Run) -> Iterator[VariantKeptOff]:
        for model in _models(run.cards):
            self._proven.add((run.variant.id, model))
            self.benches.pop((run.variant.id, model), None)
        for card in run.cards:
            card.succeeded_at[run.variant.id] = now
            card.bench.clear()
            card.forget_failures()
        cards: dict[Card, None] = {}
        models: dict[tuple[VariantId, str | None], None] = {}
        for failure, at in self._standing(run.entry.refusals | run.entry.failures).items():
            suspects = self._cards(failure)
            for model in _models(suspects):
                if (failure.variant, model) not in self._proven:
                    models[failure.variant, model] = None
            for card in suspects:
                worked_since = any(time > at for time in card.succeeded_at.values())
                if (failure.variant, card.device.model) in self._proven and not worked_since:
                    cards[card] = None
        for card in cards:
            if card.bench.strike(now):
                card.found_at_fault(r.FailsTasks(card.bench.strikes, card.bench.rest_s))
        for key in models:
            bench = self.benches.setdefault(key, Bench())
            if bench.strike(now):
                yield VariantKeptOff(r.KeptOff(*key, bench.rest_s))

    def jobs_at_fault(self, lane: Lane) -> None:
        for failure in lane.failures:
            for card in self._cards(failure):
                card.forget_failures()

    def options(self, now: float, lane: Lane) -> list[Option]:
        """The ways in which the lane's tasks may still run. With none left, they have failed."""
        variants = lane.key.variants
        failures = self._standing(lane.failures)
        since, lane.stranded_at = lane.stranded_at, None
        if failures:
            if options := self._retries(lane, failures, patient=False):
                return options
            lane.stranded_at = now if since is None else since
            return self._retries(lane, failures, patient=True) if now < lane.stranded_at + ABSENCE_S else []
        if lane.key.gpu_only:
            on_gpu = [v for v in variants if v.demand.cards and fit.pick(v.demand.cards, self.worth_waiting_for(v))]
            return [Option(variant) for variant in on_gpu or variants]
        return [Option(variant) for variant in variants]

    def worth_waiting_for(self, variant: Variant, *, absent_too: bool = False) -> list[Card]:
        """Cards that would take the variant if our own tasks left them, and perhaps those that took tasks earlier."""
        demand, program = variant.demand, self._ledger.programs.get(variant.id)
        return [
            card
            for card in self._ledger.cards.values()
            if not fit.card_could_ever(demand, card.device, self._ledger)
            and not self.kept_off(variant.id, card.device.model)
            and not (program and program.excluded_from(card.id))
            and (
                not (card.out_of_use() or fit.card_fits_when_ours_leave(demand, card))
                or (absent_too and card.has_taken_tasks and card.bench.until is None)
            )
        ]

    def _retries(self, lane: Lane, failures: dict[Failure, float], *, patient: bool) -> list[Option]:
        retries = (self._retry(variant, failures, lane.key.costly, patient) for variant in lane.key.variants)
        return [option for option in retries if option]

    def _retry(self, variant: Variant, history: dict[Failure, float], costly: bool, patient: bool) -> Option | None:
        failures = {failure: at for failure, at in history.items() if failure.variant == variant.id}
        if fit.host_could_ever(variant.demand, self._ledger):
            return None
        if not variant.demand.cards:
            return None if failures or self.kept_off(variant.id, None) else Option(variant)
        vouched = any(self._worked_since(variant, at, *self._cards(failure)) for failure, at in failures.items())
        cards = self.worth_waiting_for(variant, absent_too=patient and bool(failures) and not vouched)
        credible = [failure for failure in failures if not any(card.bench.strikes for card in self._cards(failure))]
        if len(credible) > 1 and (vouched or costly):
            choices = [self._no_better(variant, failures, vouched)]
        else:
            # With several cards to a task, too few untried ones may be left. Then leave out in turn each card that
            # had a part in every failure.
            tried = [frozenset(card.id for card in self._cards(failure)) for failure in failures]
            common = sorted(frozenset.intersection(*tried)) if tried else []
            choices = [frozenset[DeviceId]().union(*tried), *(frozenset([card]) for card in common)]
        for avoid in choices:
            if fit.pick(variant.demand.cards, (card for card in cards if card.id not in avoid)):
                return Option(variant, avoid)
        return None

    def _no_better(self, variant: Variant, failures: dict[Failure, float], vouched: bool) -> frozenset[DeviceId]:
        """The cards that were tried, and those with no other model, more memory or better record to offer."""
        tried = [card for failure in failures for card in self._cards(failure)]
        first_at = min(failures.values())
        trusted = vouched or any(self._worked_since(variant, first_at, card) for card in tried)
        most_bytes = max(card.room_bytes for card in tried)
        return frozenset(
            card.id
            for card in self._ledger.cards.values()
            if card.device.model in _models(tried)
            and card.room_bytes < most_bytes + MORE_MEMORY_BYTES
            and (card in tried or trusted or not self._sound_since(variant, first_at, card))
        )

    def _sound_since(self, variant: Variant, at: float, card: Card) -> bool:
        runs = [self._ledger.runs[task] for task in card.shares]
        return self._worked_since(variant, at, card) or any(run.started_at < at and not run.exit for run in runs)

    def _worked_since(self, variant: Variant, at: float, *cards: Card) -> bool:
        return all(card.succeeded_at.get(variant.id, at) > at for card in cards)

    def _cards(self, failure: Failure) -> list[Card]:
        return [self._ledger.cards[device] for device, _ in sorted(failure.cards)]

    def _standing(self, failures: dict[Failure, float]) -> dict[Failure, float]:
        """The failures whose cards have not been found at fault since."""
        cards = self._ledger.cards
        return {
            failure: at
            for failure, at in failures.items()
            if all(cards[device].epoch == epoch for device, epoch in failure.cards)
        }


def _failure(run: Run) -> Failure:
    return Failure(run.variant.id, frozenset((card.id, epoch) for card, epoch in run.epochs.items()))


def _models(cards: Sequence[Card]) -> list[str | None]:
    return [card.device.model for card in cards] if cards else [None]
