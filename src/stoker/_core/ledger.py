"""What the machine has, and which task has taken what."""

from dataclasses import dataclass, field

from stoker._core.card import Card
from stoker._core.queue import Entry
from stoker._model.devices import DeviceId, Machine
from stoker._model.events import Preferences
from stoker._model.reasons import CardTrouble, Reason
from stoker._model.work import WHOLE, Exit, Share, TaskId, Variant


@dataclass(slots=True, eq=False)
class Run:
    """One attempt at a task, from its start until its capacity is free again."""

    entry: Entry
    variant: Variant
    epochs: dict[Card, int]  # its cards, and their epochs at its start
    started_at: float  # moved on by the time that it has spent suspended
    suspension: Reason | None = None
    suspended_at: float = 0.0
    stop: Reason | None = None
    exit: Exit | None = None
    exited_at: float = 0.0

    @property
    def task(self) -> TaskId:
        return self.entry.task.id

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(self.epochs)

    @property
    def card_ids(self) -> tuple[DeviceId, ...]:
        return tuple(card.id for card in self.epochs)

    @property
    def breakdown(self) -> tuple[float, CardTrouble] | None:
        """Since when one of its cards has been broken, and how."""
        for card in self.epochs:
            if card.broken_since is not None:
                return card.broken_since, CardTrouble(card.id, card.fault)
        return None

    def elapsed_s(self, now: float) -> float:
        return (self.suspended_at if self.suspension else now) - self.started_at


@dataclass(slots=True)
class Usage:
    cpus: Share = 0
    ram_bytes: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.cpus + other.cpus, self.ram_bytes + other.ram_bytes)


@dataclass(slots=True)
class Ledger:
    machine: Machine = field(default_factory=lambda: Machine(cores=0, ram_bytes=0))
    preferences: Preferences = field(default_factory=Preferences)
    cards: dict[DeviceId, Card] = field(default_factory=dict)
    runs: dict[TaskId, Run] = field(default_factory=dict)
    by_gpu_tasks: Usage = field(default_factory=Usage)
    by_cpu_tasks: Usage = field(default_factory=Usage)

    @property
    def cores(self) -> Share:
        return self.machine.cores * WHOLE

    @property
    def used(self) -> Usage:
        return self.by_gpu_tasks + self.by_cpu_tasks

    def start(self, now: float, entry: Entry, variant: Variant, cards: tuple[Card, ...]) -> Run:
        run = self.runs[entry.task.id] = Run(entry, variant, {card: card.epoch for card in cards}, now)
        self._charge(run, 1)
        for card in cards:
            card.has_taken_tasks = True
            card.shares[run.task] = variant.demand.share
            card.vram.declared[run.task] = variant.demand.vram_bytes
        return run

    def release(self, run: Run) -> None:
        del self.runs[run.task]
        self._charge(run, -1)
        for card in run.cards:
            del card.shares[run.task]
            card.vram.release(run.task)

    def _charge(self, run: Run, sign: int) -> None:
        usage = self.by_gpu_tasks if run.epochs else self.by_cpu_tasks
        usage.cpus += sign * run.variant.demand.cpus
        usage.ram_bytes += sign * run.variant.demand.ram_bytes
