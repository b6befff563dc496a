"""Waiting tasks, in lanes.

Tasks that have the same variants and the same history share a lane, and what keeps one of them waiting keeps them
all. So a scheduling pass costs the same however long the queue is.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker._model.devices import DeviceId
from stoker._model.reasons import Reason
from stoker._model.work import Task, TaskId, Variant, VariantId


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
    excuses: int = 0
    costly: bool = False  # failing takes it long
    gpu_only: bool = False


class LaneKey(NamedTuple):
    variants: tuple[Variant, ...]
    failures: frozenset[Failure]
    costly: bool
    gpu_only: bool


@dataclass(slots=True, eq=False)
class Lane:
    key: LaneKey
    entries: deque[Entry] = field(default_factory=deque)
    failures: dict[Failure, float] = field(default_factory=dict)  # the latest time among its tasks
    stranded_at: float | None = None  # since when the only cards left to try have been out of use
    overtaken: int = 0  # passes in which a younger task started while its first task could not
    refusals: dict[VariantId, Reason] = field(default_factory=dict)

    @property
    def head(self) -> Entry:
        return self.entries[0]


class Queue:
    def __init__(self) -> None:
        self.lanes: dict[LaneKey, Lane] = {}
        self.lane_of: dict[TaskId, Lane] = {}

    def add(self, entry: Entry) -> None:
        key = LaneKey(entry.task.variants, frozenset(entry.failures), entry.costly, entry.gpu_only)
        lane = self.lanes.get(key)
        if lane is None:
            lane = self.lanes[key] = Lane(key)
        if lane.entries and entry.arrival < lane.head.arrival:
            lane.entries.appendleft(entry)
        elif entry.failures or not lane.entries or entry.arrival > lane.entries[-1].arrival:
            lane.entries.append(entry)
        else:  # it was stopped, and goes back in among the first
            lane.entries.insert(next(i for i, e in enumerate(lane.entries) if e.arrival > entry.arrival), entry)
        for failure, at in entry.failures.items():
            lane.failures[failure] = max(at, lane.failures.get(failure, at))
        self.lane_of[entry.task.id] = lane

    def take(self, lane: Lane) -> Entry:
        entry = lane.entries.popleft()
        del self.lane_of[entry.task.id]
        lane.overtaken = 0
        if not lane.entries:
            del self.lanes[lane.key]
        return entry
