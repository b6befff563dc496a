"""One variant of a project's app: the user's rules for it, and its record on this machine.

When three of its tasks in a row have failed for good, it rests, so that a broken program does not burn the queue. After
the rest it runs one task at a time, and each further failure doubles the rest. One success ends all that.
"""

from dataclasses import dataclass, field

from stoker._core.account import Account
from stoker._core.bench import STRIKES, Bench
from stoker._core.card import Card
from stoker._core.estimates import Estimates, Place
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.projects import CPU, CardRule, Resource
from stoker._model.work import Demand, Share, Variant

ANY_GPU: Resource = "gpu"


@dataclass(slots=True, eq=False)
class Program:
    account: Account
    app: str
    variant: Variant  # as last heard of
    estimates: Estimates = field(default_factory=Estimates)
    streak: Bench = field(default_factory=Bench)
    light: bool = False
    latency_s: float | None = None  # from a task's arrival to its deadline
    sent_at: float = float("-inf")  # when a call last brought one. Without that, the latency may be longer

    @property
    def resource(self) -> Resource:
        demand = self.variant.demand
        return (demand.kind or ANY_GPU) if demand.cards else CPU

    @property
    def failing(self) -> r.KeepsFailing | None:
        streak = self.streak
        return r.KeepsFailing(self.variant.id, streak.strikes, streak.rest_s) if streak.strikes >= STRIKES else None

    def share_on(self, card: DeviceId, demand: Demand) -> Share:
        if not self.account.project.card_rules:
            return demand.share
        return next((rule.share for rule in self._rules(card) if rule.share is not None), demand.share)

    def cap_on(self, card: DeviceId) -> CardRule | None:
        if not self.account.project.card_rules:
            return None
        return next((rule for rule in self._rules(card) if rule.most_tasks is not None), None)

    def excluded_from(self, card: DeviceId) -> bool:
        return (rule := self.cap_on(card)) is not None and rule.most_tasks == 0

    def place(self, cards: tuple[Card, ...], demand: Demand) -> Place:
        if not cards:
            return Place(None)
        return Place(cards[0].device.model, self.share_on(cards[0].id, demand), cards[0].peak_flops)

    def _rules(self, card: DeviceId) -> list[CardRule]:
        rules = self.account.project.card_rules
        return [rule for rule in reversed(rules) if rule.device == card and rule.app in (None, self.app)]
