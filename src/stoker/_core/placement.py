"""Which waiting tasks start, and where.

GPUs first: every task that fits a card starts, oldest first, with the CPU that feeds it. CPU variants then fill what
is left. A task that does not fit is skipped, and younger ones fill the gap.

So that a wide task is not skipped for ever, capacity is held for it once it has been overtaken three times, and at
once when only CPU tasks stand between it and a free card. What could not run even on an emptied machine holds nothing.

Of the cards that fit, a task gets the one that it ran on before, else one of that model, else the least loaded, and
of those the fastest. Before all that, a task that has failed gets the card with the cleanest record.

Projects' tasks go in the order that `ranking` gives, and get room by preemption instead of by waiting. Tasks that share
cards first take the places where they leave no useless gap, so that equal fractions end up together.
"""

import heapq
from dataclasses import dataclass

from msgspec.structs import replace

from stoker._core import fit
from stoker._core.blame import Blame, Option
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run, Usage
from stoker._core.queue import Entry, Lane, Queue
from stoker._core.ranking import Rank, rank
from stoker._core.rules import Rules, general_pause
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.work import WHOLE, Demand, Share, TaskId

PATIENCE = 3
ROUNDING: Share = 200  # thirds are often written 0.33


@dataclass(frozen=True, slots=True)
class Hold:
    task: TaskId
    cards: tuple[Card, ...]
    usage: Usage


class Placer:
    def __init__(self, ledger: Ledger, queue: Queue, blame: Blame, rules: Rules) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame
        self._rules = rules
        self.reserved: dict[Lane, Hold] = {}  # room that other tasks are making; it ends with the lane's next start
        self._mixed = False  # projects' tasks of different shares are about
        self._tidy = False

    def fill(self, now: float, options: dict[Lane, list[Option]]) -> list[Run]:
        """Start all that fits, and record on each lane why the rest does not."""
        started: list[Run] = []
        self._mixed = bool(self._ledger.programs) and self._shares_differ()
        while True:
            holds = list(self.reserved.values())
            reserved = bool(holds)
            runs = []
            if self._mixed and any(card.load < WHOLE - ROUNDING for card in self._ledger.cards.values()):
                self._tidy = True
                runs += self._pass(now, options, list(holds), on_gpu=True)
                self._tidy = False
            runs += self._pass(now, options, holds, on_gpu=True) + self._pass(now, options, holds, on_gpu=False)
            started += runs
            if not (runs and (holds or reserved)):  # otherwise a start may have undone the case for a hold
                return started

    def find(self, now: float, entry: Entry, option: Option, holds: list[Hold]) -> tuple[Card, ...] | r.Reason:
        """The cards on which the option can start now."""
        if entry.program and (barred := self._rules.barred(now, entry) or self._rules.capped(entry.program)):
            return barred
        if not entry.program and (pause := general_pause(self._ledger.activity, bool(option.variant.demand.cards))):
            return pause
        cards: tuple[Card, ...] | r.Reason = ()
        if option.variant.demand.cards:
            cards = self._find_cards(now, entry, option, holds)
        elif kept_off := self._blame.kept_off(option.variant.id, None):
            return kept_off
        if isinstance(cards, r.Reason):
            return cards
        demand, used = self._ledger.demand(entry, option.variant), self._ledger.used
        if entry.parked:
            demand = replace(demand, ram_bytes=0)
        if entry.program and not demand.cards:
            used += self._ledger.kept_for_gpus(now)
        if refusal := fit.host_fits(demand, self._ledger, used):
            return refusal
        for hold in holds:
            used += hold.usage
            if fit.host_fits(demand, self._ledger, used):
                return r.HeldFor(hold.task)
        return cards

    def _shares_differ(self) -> bool:
        shares = {lane.key.variants[0].demand.share for lane in self._queue.lanes.values()}
        shares.update(share for card in self._ledger.cards.values() for share in card.shares.values())
        return len(shares - {0}) > 1

    def _rank(self, now: float, lane: Lane) -> Rank:
        return rank(now, lane.head, self._ledger, first=lane in self.reserved)

    def _pass(self, now: float, options: dict[Lane, list[Option]], holds: list[Hold], *, on_gpu: bool) -> list[Run]:
        started: list[Run] = []
        blocked: list[Lane] = []
        overtaken = 0
        holding = False
        choices = {
            lane: suited
            for lane in self._queue.lanes.values()
            if (suited := [option for option in options[lane] if bool(option.variant.demand.cards) == on_gpu])
        }
        heap = [(self._rank(now, lane), lane) for lane in choices]
        heapq.heapify(heap)
        while heap:
            was, lane = heapq.heappop(heap)
            if started and (current := self._rank(now, lane)) > was:  # its project has just had a turn
                heapq.heappush(heap, (current, lane))
            elif run := self._start_first(now, lane, choices[lane], [] if lane in self.reserved else holds):
                started.append(run)
                overtaken = len(blocked)
                if (hold := self.reserved.pop(lane, None)) in holds:
                    holds.remove(hold)
                if lane.entries:
                    heapq.heappush(heap, (self._rank(now, lane), lane))
            else:
                blocked.append(lane)
                if not (holding or lane in self.reserved) and (hold := self._hold(lane, choices[lane])):
                    holds.append(hold)
                    holding = True
        for lane in blocked[:overtaken]:
            lane.overtaken += 1
        return started

    def _start_first(self, now: float, lane: Lane, choices: list[Option], holds: list[Hold]) -> Run | None:
        for option in choices:
            found = self.find(now, lane.head, option, holds)
            if not isinstance(found, r.Reason):
                entry = self._queue.take(lane)
                return self._ledger.start(
                    now, entry, entry.task.variants[0] if entry.program else option.variant, found
                )
            lane.refusals[option.variant.id] = found
        return None

    def _find_cards(self, now: float, entry: Entry, option: Option, holds: list[Hold]) -> tuple[Card, ...] | r.Reason:
        variant, demand = option.variant, option.variant.demand
        held = {card: r.HeldFor(hold.task) for hold in holds for card in hold.cards}
        shunned = self._rules.shunned(now, entry) if entry.program else {}
        fitting: list[Card] = []
        refusals: dict[DeviceId, r.Reason] = {}
        for card in self._ledger.cards.values():
            refusal = (
                fit.card_could_ever(demand, card.device, self._ledger)
                or card.closed()
                or self._blame.kept_off(variant.id, card.device.model)
                or (r.AlreadyFailed() if card.id in option.avoid else None)
                or shunned.get(card)
                or self._fits_now(entry, demand, card)
                or held.get(card)
            )
            if refusal:
                refusals[card.id] = refusal
            else:
                fitting.append(card)
        picked = fit.pick(demand.cards, self._ranked(entry, fitting)) if fitting else None
        return picked or r.NoDevice(demand.cards, refusals)

    def _fits_now(self, entry: Entry, demand: Demand, card: Card) -> r.Reason | None:
        if not entry.program:
            return fit.card_fits_now(demand, card)
        share = entry.program.share_on(card.id, demand)
        if self._tidy and share and not entry.urgent and (WHOLE - card.load) % share > WHOLE % share + ROUNDING:
            return r.InUse(tuple(card.shares))
        demand = demand if share == demand.share else replace(demand, share=share)
        return self._rules.capped(entry.program, card) or fit.card_fits_now(demand, card)

    def _ranked(self, entry: Entry, cards: list[Card]) -> list[Card]:
        known = self._ledger.cards
        models = {known[device].device.model for device in entry.last_cards if device in known}
        models.update([entry.place.model] if entry.place and entry.place.model else ())
        troubled = entry.failures or entry.refusals
        return sorted(
            cards,
            key=lambda card: (
                (card.bench.strikes + card.unexplained, not card.succeeded_at) if troubled else (),
                card.id not in entry.last_cards,
                card.device.model not in models,
                -card.load if self._tidy else card.load,
                -(card.device.peak_flops or 0),
                card.device.number,
            ),
        )

    def _hold(self, lane: Lane, choices: list[Option]) -> Hold | None:
        ledger = self._ledger
        for variant, avoid in choices:
            refusal = lane.refusals[variant.id]
            if lane.head.program and not (variant.demand.cards and isinstance(refusal, (r.NeedsCpus, r.NeedsRam))):
                continue
            demand = ledger.demand(lane.head, variant)
            fits_beside_gpu_tasks = not fit.host_fits(demand, ledger, ledger.by_gpu_tasks)
            impatient = lane.overtaken >= PATIENCE and not lane.head.program
            if not demand.cards:
                if impatient and fits_beside_gpu_tasks and not isinstance(refusal, r.KeptOff | r.HeldFor):
                    return Hold(lane.head.task.id, (), Usage(demand.cpus, demand.ram_bytes))
                continue
            only_cpu_tasks_in_the_way = fits_beside_gpu_tasks and not isinstance(refusal, r.NoDevice)
            fits_alone = not fit.host_fits(demand, ledger, Usage())
            if not (only_cpu_tasks_in_the_way or (impatient and fits_alone)):
                continue
            wanted = [card for card in self._blame.worth_waiting_for(variant) if card.id not in avoid]
            if cards := fit.pick(demand.cards, sorted(wanted, key=lambda card: (card.load, card.device.number))):
                return Hold(lane.head.task.id, cards, self._shortfall(demand, cards))
        return None

    def _shortfall(self, demand: Demand, cards: tuple[Card, ...]) -> Usage:
        """What a task needs beyond that which the tasks on its cards will give up as they make way for it."""
        ledger = self._ledger
        leaving: dict[TaskId, Demand] = {}
        for card in cards:
            tasks = list(card.shares) if fit.card_fits_now(demand, card) else []
            leaving |= {task: ledger.runs[task].demand for task in (tasks if demand.share == WHOLE else tasks[:1])}
        cpus = 0 if ledger.preferences.max_cpus is None else demand.cpus - sum(d.cpus for d in leaving.values())
        return Usage(max(0, cpus), max(0, demand.ram_bytes - sum(d.ram_bytes for d in leaving.values())))
