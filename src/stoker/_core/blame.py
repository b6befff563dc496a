"""Whose fault a failure is: the job's, the card's, or that of one variant on one model.

A task that fails on a card is tried on others. It is the job's fault only when every variant that can run here has
failed. A variant has failed when it has failed on every card that could take it, or, sooner, on two cards and on
every model, provided that one of those cards has done good work since or that failing takes long.

Nothing is held against a card until a task that failed on it succeeds elsewhere, so broken jobs harm no card. That
success is a strike against the card if the variant has ever worked on that model, and otherwise against the variant
on that model.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stoker._core import fit
from stoker._core.bench import Bench
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run
from stoker._core.queue import Failure, Lane
from stoker._model import reasons as r
from stoker._model.commands import VariantKeptOff
from stoker._model.devices import DeviceId
from stoker._model.work import Variant, VariantId

COSTLY_S = 60.0
MOST_EXCUSES = 10  # a job may itself be what upsets the cards


class Option(NamedTuple):
    """A variant that a task may still use, and the cards that it must keep away from."""

    variant: Variant
    avoid: frozenset[DeviceId] = frozenset()


class Blame:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._proven: set[tuple[VariantId, str | None]] = set()  # by model; None is the CPU
        self._benches: dict[tuple[VariantId, str | None], Bench] = {}

    def kept_off(self, variant: VariantId, model: str | None) -> r.Reason | None:
        bench = self._benches.get((variant, model))
        return None if bench is None or bench.until is None else r.KeptOff(variant, model, bench.rest_s)

    def release_due(self, now: float) -> None:
        for bench in self._benches.values():
            bench.release_if_due(now)

    def wake_at(self) -> float | None:
        return min((bench.until for bench in self._benches.values() if bench.until is not None), default=None)

    def failed(self, now: float, run: Run) -> r.Reason | None:
        """Add a failed run to its task's history, or return its excuse."""
        entry = run.entry
        entry.attempts += 1
        entry.gpu_only = False
        for card, epoch in run.epochs.items():
            if card.epoch != epoch:
                entry.excuses += 1
                return r.CardTrouble(card.id, card.fault)
        entry.failures[Failure(run.variant.id, frozenset((card.id, card.epoch) for card in run.cards))] = now
        for card in run.cards:
            card.count_failure(now)
        entry.costly |= isinstance(run.stop, r.TimedOut) or run.elapsed_s(run.exited_at) >= COSTLY_S
        return None

    def succeeded(self, now: float, run: Run) -> Iterator[VariantKeptOff]:
        for model in _models(run.cards):
            self._proven.add((run.variant.id, model))
            self._benches.pop((run.variant.id, model), None)
        for card in run.cards:
            card.succeeded_at[run.variant.id] = now
            card.bench.clear()
            card.forget_failures()
        cards: dict[Card, None] = {}
        models: dict[tuple[VariantId, str | None], None] = {}
        for failure, at in self._standing(run.entry.failures).items():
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
            bench = self._benches.setdefault(key, Bench())
            if bench.strike(now):
                yield VariantKeptOff(r.KeptOff(*key, bench.rest_s))

    def jobs_at_fault(self, lane: Lane) -> None:
        for failure in lane.failures:
            for card in self._cards(failure):
                card.forget_failures()

    def options(self, lane: Lane) -> list[Option]:
        """The ways in which the lane's tasks may still run. With none left, they have failed."""
        variants = lane.key.variants
        failures = self._standing(lane.failures)
        if failures:
            return [option for variant in variants if (option := self._retry(variant, failures, lane.key.costly))]
        if lane.key.gpu_only and (on_gpu := [v for v in variants if v.demand.cards and self._enough(v, frozenset())]):
            return [Option(variant) for variant in on_gpu]
        return [Option(variant) for variant in variants]

    def worth_waiting_for(self, variant: Variant) -> list[Card]:
        """Cards that would take the variant if our own tasks left them."""
        demand = variant.demand
        return [
            card
            for card in self._ledger.cards.values()
            if not fit.card_could_ever(demand, card.device, self._ledger)
            and not card.out_of_use()
            and not fit.card_fits_when_ours_leave(demand, card)
            and not self.kept_off(variant.id, card.device.model)
        ]

    def _retry(self, variant: Variant, all_failures: dict[Failure, float], costly: bool) -> Option | None:
        failures = {failure: at for failure, at in all_failures.items() if failure.variant == variant.id}
        if fit.host_could_ever(variant.demand, self._ledger):
            return None
        if not variant.demand.cards:
            return None if failures or self.kept_off(variant.id, None) else Option(variant)
        tried = [self._cards(failure) for failure in failures]
        avoid = frozenset(card.id for cards in tried for card in cards)
        if len(tried) > 1 and (costly or any(self._vouched(failure, at) for failure, at in failures.items())):
            models = {card.device.model for cards in tried for card in cards}
            avoid = frozenset(card.id for card in self._ledger.cards.values() if card.device.model in models)
            choices = [avoid]
        else:
            # With several cards to a task, too few untried ones may be left. Then leave out in turn each card that
            # had a part in every failure.
            common = [card for card in tried[0] if all(card in cards for cards in tried)] if tried else []
            choices = [avoid, *(frozenset([card.id]) for card in common)]
        return next((Option(variant, choice) for choice in choices if self._enough(variant, choice)), None)

    def _enough(self, variant: Variant, avoid: frozenset[DeviceId]) -> bool:
        cards = (card for card in self.worth_waiting_for(variant) if card.id not in avoid)
        return fit.pick(variant.demand.cards, cards) is not None

    def _vouched(self, failure: Failure, at: float) -> bool:
        return all(card.succeeded_at.get(failure.variant, at) > at for card in self._cards(failure))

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


def _models(cards: Sequence[Card]) -> list[str | None]:
    return [card.device.model for card in cards] if cards else [None]
