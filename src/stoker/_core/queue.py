"""Waiting tasks, in lanes.

Tasks that have the same variants and the same history share a lane, and what keeps one of them waiting keeps them
all. So a scheduling pass costs the same however long the queue is. A project's tasks stand in order of deadline, and
share a lane if their RAM is about the same.
"""

from bisect import insort
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from stoker._core.estimates import Place
from stoker._core.program import Program
from stoker._model.devices import DeviceId
from stoker._model.reasons import Reason
from stoker._model.work import Assignment, Hold, Progress, Share, Task, TaskId, Variant, VariantId

NO_PROGRESS = Progress()


class Failure(NamedTuple):
    variant: VariantId
    cards: frozenset[tuple[DeviceId, int]]  # each with its epoch when the task started; empty on the CPU


@dataclass(slots=True, eq=False)
class Entry:
    """A task and its history on this machine."""

    task: Task
    arrival: int
    last_cards: tuple[DeviceId, ...]
    failures: dict[Failure, float] = field(default_factory=dict)  # and when
    refusals: dict[Failure, float] = field(default_factory=dict)  # where it asked to be started again, and when
    excuses: int = 0
    costly: bool = False  # failing takes it long
    gpu_only: bool = False
    verdict: Reason | None = None  # why we ended its last failed attempt, if we did
    # The rest is for a project's task.
    program: Program | None = None
    deadline: float = 0.0
    progress: Progress = NO_PROGRESS
    place: Place | None = None  # where that progress was made
    started: bool = False
    watched: bool = True  # all its progress was made before our eyes
    left_at: float = 0.0  # when it last stopped running; infinite while it runs
    parked: bool = False  # suspended in memory, and waiting for its cores
    afresh: bool = False  # its checkpoint is of no use
    retry_s: float = 0.0  # how long it asked to be kept from the places that it refused
    freezes: int = 0
    peak_ram_bytes: int = 0
    cpus_seen: Share | None = None
    urgent: bool = False
    pressed: bool = False  # another task had to make way for its deadline
    rank: float = 0.0  # among urgent tasks

    @property
    def assignment(self) -> Assignment:
        assert self.task.assignment
        return self.task.assignment

    @property
    def owner(self) -> Program:
        assert self.program
        return self.program

    def remaining_s(self) -> float:
        return self.owner.estimates.remaining_s(self.assignment, self.place, self.progress)

    def go_back(self) -> None:
        """To its last checkpoint."""
        saved_s, fraction = self.progress.saved_s, self.progress.saved_fraction
        self.progress = Progress(fraction=fraction, elapsed_s=saved_s, saved_s=saved_s, saved_fraction=fraction)

    def put_off_until(self, card: DeviceId | None) -> float:
        """Until when it keeps away from a card, or from the CPU."""
        times = (at for refusal, at in self.refusals.items() if card is None or card in dict(refusal.cards))
        return max(times, default=float("-inf")) + self.retry_s


class LaneKey(NamedTuple):
    variants: tuple[Variant, ...]
    failures: frozenset[Failure]
    costly: bool
    gpu_only: bool
    hold: Hold | None = None
    ram_class: int = 0
    started: bool = False
    parked: bool = False
    alone: TaskId | None = None  # a task that is particular about its place


@dataclass(slots=True, eq=False)
class Lane:
    key: LaneKey
    entries: deque[Entry] = field(default_factory=deque)
    failures: dict[Failure, float] = field(default_factory=dict)  # the latest time among its tasks
    stranded_at: float | None = None  # since when the only cards left to try have been out of use
    overtaken: int = 0  # passes in which a younger task started while its first task could not
    refusals: dict[VariantId, Reason] = field(default_factory=dict)
    pressing: int = 0  # how many of its tasks must start without waiting for room, or some will be late
    late_by: float = 0.0  # the first deadline that would be missed
    claim_after: float = 0.0
    too_wide_at: float | None = None  # since when the user's limit on CPUs has had no room for its tasks

    @property
    def head(self) -> Entry:
        return self.entries[0]


class Queue:
    def __init__(self) -> None:
        self.lanes: dict[LaneKey, Lane] = {}
        self.lane_of: dict[TaskId, Lane] = {}

    def add(self, entry: Entry) -> None:
        key = _key(entry)
        lane = self.lanes.get(key)
        if lane is None:
            lane = self.lanes[key] = Lane(key)
        entries = lane.entries
        if entries and _ORDER(entry) < _ORDER(lane.head):
            entries.appendleft(entry)
        elif not entries or (entry.failures and not entry.program) or _ORDER(entry) > _ORDER(entries[-1]):
            entries.append(entry)
        else:
            insort(entries, entry, key=_ORDER)
        for failure, at in entry.failures.items():
            lane.failures[failure] = max(at, lane.failures.get(failure, at))
        self.lane_of[entry.task.id] = lane

    def take(self, lane: Lane) -> Entry:
        entry = lane.head
        lane.overtaken, lane.pressing = 0, max(0, lane.pressing - 1)
        self.remove(entry)
        return entry

    def remove(self, entry: Entry) -> None:
        lane = self.lane_of.pop(entry.task.id)
        lane.entries.remove(entry)
        if not lane.entries:
            del self.lanes[lane.key]


_ORDER = attrgetter("deadline", "arrival")


def _key(entry: Entry) -> LaneKey:
    task, failures = entry.task, frozenset(entry.failures)
    if not entry.program:
        return LaneKey(task.variants, failures, entry.costly, entry.gpu_only)
    variant = task.variants[0]
    ram_bytes = max(variant.demand.ram_bytes, entry.peak_ram_bytes)
    coarse = max(0, ram_bytes.bit_length() - 3)
    particular = entry.refusals or (variant.demand.cards and entry.progress.saved_s)
    return LaneKey(
        (replace(variant, demand=replace(variant.demand, ram_bytes=0)),),
        failures,
        entry.costly,
        gpu_only=False,
        hold=task.hold,
        ram_class=ram_bytes >> coarse << coarse,
        started=entry.started,
        parked=entry.parked,
        alone=task.id if particular else None,
    )
