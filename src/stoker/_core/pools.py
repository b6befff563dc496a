"""Everything that projects' tasks can run short of, as plain amounts.

Cores, RAM, a card's share and memory, and each of the user's caps are all pools. That lets the forecast, and the choice
of which tasks make way, treat them alike.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from stoker._core.card import Card
from stoker._core.program import Program
from stoker._model import reasons as r
from stoker._model.devices import Machine, Mode
from stoker._model.events import Preferences
from stoker._model.work import WHOLE, Demand, whole_cores

PLENTY = 1 << 62


@dataclass(slots=True, eq=False)
class Pool:
    over: r.Reason | None = None  # why running tasks must leave when it is exceeded; with none, they stay
    limit: int = PLENTY
    taken: int = 0


Amounts = dict[Pool, int]


@dataclass(slots=True)
class CardPools:
    share: Pool
    vram: Pool
    tasks: Pool


class Pools:
    def __init__(self) -> None:
        self.cores = Pool(r.ForGpuTasks())
        self.cpus = Pool(r.OverLimit("cpus"))  # the user's limit
        self.ram = Pool(r.OverLimit("ram"))
        self.cards: dict[Card, CardPools] = {}
        self._caps: dict[tuple[object, ...], Pool] = {}

    def __iter__(self) -> Iterator[Pool]:
        yield from (self.cores, self.cpus, self.ram, *self._caps.values())
        for pools in self.cards.values():
            yield from (pools.share, pools.vram, pools.tasks)

    def set_limits(self, machine: Machine, preferences: Preferences, cards: Iterable[Card]) -> None:
        self.cores.limit = machine.cores * WHOLE + WHOLE - 1  # a part of a core may take one more task
        self.cpus.limit = PLENTY if preferences.max_cpus is None else preferences.max_cpus
        self.ram.limit = min(machine.ram_bytes, preferences.max_ram_bytes or PLENTY)
        for card in cards:
            if card not in self.cards:
                self.cards[card] = CardPools(Pool(r.OverLimit("card"), WHOLE), Pool(), Pool())
            self.cards[card].vram.limit = PLENTY if card.device.vram_bytes is None else card.room_bytes
            self.cards[card].tasks.limit = 1 if card.device.mode is Mode.EXCLUSIVE else PLENTY

    def takes(self, program: Program, demand: Demand, cards: tuple[Card, ...]) -> Amounts:
        """What a task holds while it runs on those cards."""
        amounts: Amounts = {}
        for card in cards:
            pools = self.cards[card]
            amounts |= {pools.share: program.share_on(card.id, demand), pools.vram: demand.vram_bytes, pools.tasks: 1}
            if cap := self.card_cap(program, card):
                amounts[cap] = 1
        amounts |= {self.cores: demand.cpus, self.ram: demand.ram_bytes}
        if self.cpus.limit < PLENTY:
            amounts[self.cpus] = demand.cpus
        amounts |= dict.fromkeys(self.caps(program), 1)
        return {pool: amount for pool, amount in amounts.items() if amount}

    def needs(self, takes: Amounts, on_gpu: bool) -> Amounts:
        """What must be free for it to start. Cores never hold a GPU task back."""
        needs = dict(takes)
        if on_gpu:
            needs.pop(self.cores, None)
        elif self.cores in needs:
            needs[self.cores] = whole_cores(needs[self.cores]) * WHOLE
        return needs

    def caps(self, program: Program) -> Iterator[Pool]:
        project = program.account.project
        if project.most_running and not program.light:
            yield self._cap(r.Capped(project.most_running, None), project.id)
        if most := project.most_running_by_app.get(program.app):
            yield self._cap(r.Capped(most, program.app), project.id)

    def card_cap(self, program: Program, card: Card) -> Pool | None:
        rule = program.cap_on(card.id)
        if rule is None or not rule.most_tasks:
            return None
        return self._cap(r.Capped(rule.most_tasks, rule.app, per_card=True), program.account.project.id, card.id)

    def _cap(self, cap: r.Capped, *scope: str) -> Pool:
        key = cap, scope
        return self._caps.get(key) or self._caps.setdefault(key, Pool(cap, cap.most))
