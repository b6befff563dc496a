"""The simulated machine: which jobs run, and how fast.

CPU jobs share the cores that GPU jobs leave. A GPU job slows down only as the scenario's `speeds` say. A job that ends
within a step holds its devices to the end of it.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

from msgspec.structs import replace

from stoker._emulator.figures import Meter
from stoker._emulator.jobs import Work
from stoker._emulator.outages import ACTIVE, GPU_ACTIVE, ON, Outages
from stoker._emulator.scenario import STEP_S, Scenario
from stoker._emulator.timeline import Span, Timeline
from stoker._model import reasons as r
from stoker._model.devices import Device, DeviceId
from stoker._model.projects import Project
from stoker._model.work import WHOLE, TaskId

_DONE = 1 - 1e-9


class Machine:
    def __init__(self, scenario: Scenario, outages: Outages, meter: Meter, timeline: Timeline) -> None:
        self.running: dict[TaskId, Work] = {}
        self._cards = {card.device.id: card for card in scenario.cards}
        self._speeds = scenario.speeds
        self._down = outages.down
        self._meter = meter
        self._timeline = timeline

    def devices(self) -> Iterator[Device]:
        for name, card in self._cards.items():
            lost = ("present", name) in self._down
            yield replace(card.device, lost=True, fault="it is gone") if lost else card.device

    def works(self, card: DeviceId) -> bool:
        return ("present", card) not in self._down and ("sound", card) not in self._down

    def place(self, work: Work, cards: tuple[DeviceId, ...], project: Project) -> None:
        work.cards = tuple(self._cards[card] for card in cards)
        rules = [
            rule for rule in project.card_rules if rule.device in cards and rule.app in (None, work.assignment.app)
        ]
        shares = [work.task.variants[0].demand.share, *(rule.share for rule in rules if rule.share)]
        work.share = shares[-1] / WHOLE
        work.flops = work.assignment.flops * min((card.speed for card in work.cards), default=1.0)
        work.card_weight = work.share * sum(self._meter.weights[card] for card in cards)

    def go(self, now: float, work: Work) -> None:
        work.since, work.since_flop = now, work.done_flop
        self.running[work.task.id] = work

    def halt(self, now: float, work: Work, reason: r.Reason | None) -> None:
        if self.running.pop(work.task.id, None):
            span = Span(
                task=work.task.id,
                project=work.project,
                app=work.assignment.app,
                start_s=work.since,
                end_s=now,
                cpus=work.cpus,
                cards=tuple(card.device.id for card in work.cards),
                share=work.share,
                ended_by=reason,
                fractions=(work.since_flop / work.flop, work.done_flop / work.flop),
            )
            self._timeline.spans.append(span)

    def finished(self) -> list[Work]:
        return [work for work in self.running.values() if work.done_flop >= work.flop * _DONE]

    def broken(self) -> list[Work]:
        running = self.running.values() if self._down else ()
        return [work for work in running if not all(self.works(card.device.id) for card in work.cards)]

    def run(self, now: float, most: int) -> int:
        """Run for that many steps, or until a job has news. Returns the steps."""
        if ON in self._down or ACTIVE in self._down:
            _prolong(self._timeline.off, now, most)
            return most
        broken = self.broken()
        running = [work for work in self.running.values() if work not in broken]
        paces = self._meter.paces(running)
        if self._speeds:
            self._set_speeds(running)
        steps: float = 1 if broken else most
        for work in running:
            if work.checkpoint_s:
                steps = 1
            elif flops := work.flops * (1.0 if work.cards else paces[0]):
                steps = min(steps, (work.flop * _DONE - work.done_flop) / (flops * STEP_S))
        steps = max(1, ceil(steps))
        for work in running:
            work.run(steps * STEP_S, 1.0 if work.cards else paces[0])
        cards = [card for name, card in self._cards.items() if GPU_ACTIVE not in self._down and self.works(name)]
        self._meter.compute(steps, running, cards, paces)
        for name in self._cards if len(cards) < len(self._cards) else ():
            if GPU_ACTIVE in self._down or not self.works(name):
                _prolong(self._timeline.cards_off.setdefault(name, []), now, steps)
        return steps

    def _set_speeds(self, running: list[Work]) -> None:
        """A task takes up the room that others leave on its card."""
        loads = defaultdict[DeviceId, float](float)
        for work in running:
            for card in work.cards:
                loads[card.device.id] += work.share
        for work in running:
            place = min(work.cards, key=lambda card: card.speed).device.id if work.cards else None
            crowded, alone = self._speeds[work.task.variants[0].id, place]
            room = int(1 / work.share + 1e-6) * work.share / loads[place] if place else 1.0
            work.flops = work.assignment.flops * min(alone, crowded * max(1.0, room))


def _prolong(spells: list[tuple[float, float]], now: float, steps: int) -> None:
    spells.append((spells.pop()[0] if spells and spells[-1][1] == now else now, now + steps * STEP_S))
