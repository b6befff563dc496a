"""How many of the tasks that would fill the gaps may really be fetched.

No more than can be finished well before their deadlines without endangering others or having to displace them, and only
a few for each device until results have borne the estimates out. A device that is about to idle gets a task in any
case, unless such tasks are piling up behind a cap.
"""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from stoker._core import spots
from stoker._core.account import RECENT_TASKS, Account
from stoker._core.card import Card
from stoker._core.forecast import DUE_STEP_S, LATE, RISK, Backlog, Outlook
from stoker._core.program import Program
from stoker._model import reasons as r

MOST_TASKS = 1000  # of one project
BORNE_OUT = 8  # results


class Want(NamedTuple):
    """The gaps before some time."""

    tasks: int = 0
    work_s: float = 0.0
    devices: float = 0.0  # the most that are free at once


@dataclass(slots=True)
class Offer:
    program: Program
    spots: list[spots.Spot]
    part: float = 0.0  # of the recent tasks
    run_s: float = 0.0  # of a typical one
    server_s: float = 0.0  # its work, as the server sees it
    devices: float = 0.0  # the most that it can use at once
    narrowed: bool = False  # its tasks have more threads than there are cores for them

    @property
    def work_s(self) -> float:
        return self.run_s * self.spots[0].width


@dataclass(slots=True, eq=False)
class Appetite:
    account: Account
    offers: list[Offer]
    wants: list[Want] = field(default_factory=list)  # by each horizon
    idle: float = 0.0  # devices, now
    dry_s: float = float("inf")  # until the first gap
    cards: dict[Card, None] = field(default_factory=dict)  # those with gaps
    tasks: int = 0  # that it has here
    work_s: float = 0.0  # in those
    usable_s: float | None = None  # the running time before a new task's deadline that can be counted on
    most: int = 0
    safe: int = 0  # the same, leaving out what only an idle device would justify
    due: int = 0  # that, once its estimates are borne out: what other projects leave for it
    limit: r.Reason = field(default_factory=r.BufferFull)  # what sets that
    cramped: int = 0  # if its deadlines are too short for the buffer, the tasks that they allow
    task_s: float = 0.0  # the work in a typical task
    server_s: float = 0.0  # the same as the server sees it; 0 if it has sent none yet
    width: float = 1.0
    weight: float = 0.0  # of a whole device

    @property
    def backup(self) -> bool:
        return self.account.project.share <= 0 or all(offer.narrowed for offer in self.offers)

    @property
    def at_once(self) -> int:
        """How many of its tasks could run together."""
        return ceil(max(offer.devices for offer in self.offers) / self.width)


def limit(appetite: Appetite, outlook: Outlook, backlogs: dict[Program, Backlog], needed: int, buffer_s: float) -> None:
    """Set the most that it may get, and why. `needed` tasks would keep devices from idling."""
    offers, room = appetite.offers, MOST_TASKS - appetite.account.tasks
    held = sum(load.held_s for load in backlogs.values()) * appetite.width / appetite.task_s
    stranded = [load for load in backlogs.values() if load.stranded]
    limits: list[tuple[float, r.Reason]] = [
        (room, r.TooManyTasks(MOST_TASKS)),
        (_trusted(appetite), r.Untested()),
        *((0, why) for load in stranded if load.stranded for why in load.stranded.refusals.values()),
    ]
    if dated := [offer for offer in offers if offer.part and offer.program.latency_s is not None]:
        deadlines = _Deadlines(appetite, outlook, dated)
        appetite.usable_s = deadlines.usable_s
        if deadlines.usable_s < buffer_s * outlook.fraction:
            appetite.cramped = max(0, int(min(deadlines.tasks - held, *(count for count, _ in limits))))
        limits.append((min(deadlines.tasks, deadlines.undisturbing), r.DeadlinesFull()))
    limits.insert(0, (appetite.wants[-1].tasks - held, appetite.limit))
    most, appetite.limit = min(limits, key=lambda pair: max(0, pair[0]))
    if sum(load.tasks for load in stranded) >= RECENT_TASKS or _piles_up(offers, outlook):
        needed = 0
    appetite.safe = max(0, int(most))
    appetite.most = max(appetite.safe, min(needed, room))
    lasting = [count for count, why in limits if not (isinstance(why, r.Untested) and appetite.server_s)]
    appetite.due = max(0, int(min(lasting)))
    if any(offer.program.failing for offer in offers) or all(offer.program.light for offer in offers):
        appetite.most = appetite.safe = appetite.due = min(1, appetite.most)
        appetite.cramped = 0


def _trusted(appetite: Appetite) -> float:
    if not appetite.server_s:
        return 1
    known = [offer.program.estimates for offer in appetite.offers]
    evidence = sum(estimates.successes + bool(estimates.glimpses) for estimates in known)
    return MOST_TASKS if evidence >= BORNE_OUT else appetite.at_once * evidence + 1 - appetite.tasks


class _Deadlines:
    """How many more tasks would put none at risk, and how many of them could run with no task making way."""

    def __init__(self, appetite: Appetite, outlook: Outlook, offers: list[Offer]) -> None:
        self._outlook = outlook
        self._caution = RISK * (1 + max(offer.program.estimates.spread for offer in offers) / 2)
        latencies = [offer.program.latency_s or 0.0 for offer in offers]
        latency_s, task_s = min(latencies), appetite.task_s
        self.usable_s = usable_s = max(0.0, self._safe_s(latency_s))
        due_s = sum(work_s for step, work_s in outlook.due.items() if step * DUE_STEP_S <= latency_s)
        spare_s = outlook.lasting * (usable_s - task_s / appetite.width / 2) - due_s
        later = [(end_s * outlook.fraction, width) for left_s, end_s, width in outlook.running if left_s > latency_s]
        self.undisturbing = (spare_s - sum(width * min(run_s, usable_s) for run_s, width in later)) / task_s
        for step in sorted(step for step in outlook.due if step * DUE_STEP_S > latency_s):
            due_s += outlook.due[step]
            spare_s = min(spare_s, outlook.lasting * self._safe_s(step * DUE_STEP_S) - due_s)
        own_s = sum(outlook.backlog(offer.program).work_s for offer in offers)
        spare_s = min(spare_s, sum(offer.devices for offer in offers) * self._safe_s(max(latencies)) - own_s)
        self.tasks = min(spare_s / task_s, *map(self._within_its_own_room, offers, latencies))

    def _safe_s(self, within_s: float) -> float:
        """The running time that can be counted on."""
        return (within_s - self._outlook.guard_s) * self._outlook.fraction / self._caution

    def _within_its_own_room(self, offer: Offer, latency_s: float) -> float:
        usable_s = offer.devices * (self._safe_s(latency_s) - offer.run_s / 2)
        return (usable_s - self._outlook.backlog(offer.program).work_s) / (offer.work_s * offer.part)


def _piles_up(offers: list[Offer], outlook: Outlook) -> bool:
    """Whether one more task of some program would be late behind those that already wait."""
    for offer in offers:
        backlog, latency_s = outlook.backlog(offer.program), offer.program.latency_s
        if backlog.waiting and latency_s is not None:
            end_s = (backlog.work_s / offer.devices + offer.run_s) / outlook.fraction
            if end_s * LATE + outlook.guard_s > latency_s:
                return True
    return False
