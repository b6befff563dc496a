"""Which waiting tasks start, and where.

GPUs first: every task that fits a card starts, oldest first, with the CPU that feeds it. CPU variants then fill what
is left. A task that does not fit is skipped, and younger ones fill the gap.

So that a wide task is not skipped for ever, capacity is held for it once it has been overtaken three times, and at
once when only CPU tasks stand between it and a free card. What could not run even on an emptied machine holds nothing.

Of the cards that fit, a task gets the one that it ran on before, else one of that model, else the least loaded, and
of those the fastest. Before all that, a task that has failed gets the card with the cleanest record.
"""

import heapq
from dataclasses import dataclass

from stoker._core import fit
from stoker._core.blame import Blame, Option
from stoker._core.card import Card
from stoker._core.ledger import Ledger, Run, Usage
from stoker._core.queue import Entry, Lane, Queue
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.work import WHOLE, Demand, TaskId

PATIENCE = 3


@dataclass(frozen=True, slots=True)
class Hold:
    task: TaskId
    cards: tuple[Card, ...]
    usage: Usage


class Placer:
    def __init__(self, ledger: Ledger, queue: Queue, blame: Blame) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame

    def fill(self, now: float, options: dict[Lane, list[Option]]) -> list[Run]:
        """Start all that fits, and record on each lane why the rest does not."""
        started: list[Run] = []
        while True:
            holds: list[Hold] = []
            runs = self._pass(now, options, holds, on_gpu=True) + self._pass(now, options, holds, on_gpu=False)
            started += runs
            if not (runs and holds):  # otherwise a start may have undone the case for a hold
                return started

    def find(self, entry: Entry, option: Option, holds: list[Hold]) -> tuple[Card, ...] | r.Reason:
        """The cards on which the option can start now."""
        demand = option.variant.demand
        cards: tuple[Card, ...] | r.Reason = ()
        if demand.cards:
            cards = self._find_cards(entry, option, holds)
        elif kept_off := self._blame.kept_off(option.variant.id, None):
            return kept_off
        if isinstance(cards, r.Reason):
            return cards
        used = self._ledger.used
        if refusal := fit.host_fits(demand, self._ledger, used):
            return refusal
        for hold in holds:
            used += hold.usage
            if fit.host_fits(demand, self._ledger, used):
                return r.HeldFor(hold.task)
        return cards

    def _pass(self, now: float, options: dict[Lane, list[Option]], holds: list[Hold], *, on_gpu: bool) -> list[Run]:
        started: list[Run] = []
        blocked: list[Lane] = []
        overtaken = 0
        holding = False
        heap = [(lane.head.arrival, lane) for lane in self._queue.lanes.values()]
        heapq.heapify(heap)
        while heap:
            _, lane = heapq.heappop(heap)
            choices = [option for option in options[lane] if bool(option.variant.demand.cards) == on_gpu]
            if run := self._start_first(now, lane, choices, holds):
                started.append(run)
                overtaken = len(blocked)
                if lane.entries:
                    heapq.heappush(heap, (lane.head.arrival, lane))
            elif choices:
                blocked.append(lane)
                if not holding and (hold := self._hold(lane, choices)):
                    holds.append(hold)
                    holding = True
        for lane in blocked[:overtaken]:
            lane.overtaken += 1
        return started

    def _start_first(self, now: float, lane: Lane, choices: list[Option], holds: list[Hold]) -> Run | None:
        for option in choices:
            found = self.find(lane.head, option, holds)
            if not isinstance(found, r.Reason):
                return self._ledger.start(now, self._queue.take(lane), option.variant, found)
            lane.refusals[option.variant.id] = found
        return None

    def _find_cards(self, entry: Entry, option: Option, holds: list[Hold]) -> tuple[Card, ...] | r.Reason:
        variant, demand = option.variant, option.variant.demand
        held = {card: r.HeldFor(hold.task) for hold in holds for card in hold.cards}
        fitting: list[Card] = []
        refusals: dict[DeviceId, r.Reason] = {}
        for card in self._ledger.cards.values():
            refusal = (
                fit.card_could_ever(demand, card.device, self._ledger)
                or card.closed()
                or self._blame.kept_off(variant.id, card.device.model)
                or (r.AlreadyFailed() if card.id in option.avoid else None)
                or fit.card_fits_now(demand, card)
                or held.get(card)
            )
            if refusal:
                refusals[card.id] = refusal
            else:
                fitting.append(card)
        return fit.pick(demand.cards, self._ranked(entry, fitting)) or r.NoDevice(demand.cards, refusals)

    def _ranked(self, entry: Entry, cards: list[Card]) -> list[Card]:
        known = self._ledger.cards
        models = {known[device].device.model for device in entry.last_cards if device in known}
        return sorted(
            cards,
            key=lambda card: (
                (card.bench.strikes + card.unexplained, not card.succeeded_at) if entry.failures else (),
                card.id not in entry.last_cards,
                card.device.model not in models,
                card.load,
                -(card.device.peak_flops or 0),
                card.device.number,
            ),
        )

    def _hold(self, lane: Lane, choices: list[Option]) -> Hold | None:
        ledger = self._ledger
        for variant, avoid in choices:
            demand, refusal = variant.demand, lane.refusals[variant.id]
            fits_beside_gpu_tasks = not fit.host_fits(demand, ledger, ledger.by_gpu_tasks)
            impatient = lane.overtaken >= PATIENCE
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
            leaving |= {
                task: ledger.runs[task].variant.demand for task in (tasks if demand.share == WHOLE else tasks[:1])
            }
        cpus = 0 if ledger.preferences.max_cpus is None else demand.cpus - sum(d.cpus for d in leaving.values())
        return Usage(max(0, cpus), max(0, demand.ram_bytes - sum(d.ram_bytes for d in leaving.values())))
