"""What the machine has, and which task has taken what.

A project's task is charged what it is likely to need, which may not be what it declared: for a GPU task the larger of
its declared and its measured CPU, and for RAM its bound until a peak is known, but never less than it has been seen to
use. A bound above all that is free counts as all that is free, so that the task runs, alone. In the same way a task
with more threads than the GPU tasks leave cores takes those that they leave, unless the user has limited the CPUs.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from stoker._core.card import Card
from stoker._core.pools import Amounts, Pools
from stoker._core.program import Program
from stoker._core.queue import Entry
from stoker._model.devices import DeviceId, Machine
from stoker._model.events import Activity, Preferences
from stoker._model.reasons import CardTrouble, Reason
from stoker._model.work import WHOLE, Demand, Exit, Share, TaskId, Variant, VariantId, whole_cores

KEEP_FEEDERS_S = 30.0
WORTH_TRYING_BYTES = 1 << 30  # of free RAM, or a quarter of the bound
GPU_YIELD = 0.2  # the part of its peak speed that a card typically delivers, where a core delivers all


@dataclass(slots=True, eq=False)
class Run:
    """One attempt at a task, from its start until its capacity is free again."""

    entry: Entry
    variant: Variant
    epochs: dict[Card, int]  # its cards, and their epochs at its start
    started_at: float  # moved on by the time that it has spent suspended
    demand: Demand  # what it is charged
    suspension: Reason | None = None
    suspended_at: float = 0.0
    stop: Reason | None = None
    exit: Exit | None = None
    exited_at: float = 0.0
    # The rest is for a project's task.
    takes: Amounts = field(default_factory=dict)
    rate: float = 0.0  # its part of its project's
    turn_at: float = 0.0  # when it last got its cores
    evict_at: float | None = None  # when a pause will have lasted long enough to stop it
    saved_before_s: float = 0.0  # its checkpoint at its start
    heard_s: float = 0.0  # its own elapsed time when it last told its progress
    moved_s: float = 0.0  # and when its fraction or checkpoint last moved
    stirred_s: float = 0.0  # and when those or its CPU time did
    stall: Reason | None = None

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

    def remaining_s(self, now: float) -> float:
        """Counted on from its last word, though never down to nothing."""
        then_s = self.entry.remaining_s()
        return max(then_s - (self.elapsed_s(now) - self.heard_s), then_s / 10)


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
    activity: Activity = field(default_factory=Activity)
    cards: dict[DeviceId, Card] = field(default_factory=dict)
    programs: dict[VariantId, Program] = field(default_factory=dict)
    runs: dict[TaskId, Run] = field(default_factory=dict)
    by_gpu_tasks: Usage = field(default_factory=Usage)
    by_cpu_tasks: Usage = field(default_factory=Usage)
    pools: Pools = field(default_factory=Pools)
    feeders: Share = 0  # the CPU that GPU tasks had when one last finished
    feeders_until: float = 0.0  # for how long it is kept for the next
    cores_left: int = 0  # by GPU tasks

    @property
    def cores(self) -> Share:
        return self.machine.cores * WHOLE

    @property
    def used(self) -> Usage:
        return self.by_gpu_tasks + self.by_cpu_tasks

    @property
    def ram_room_bytes(self) -> int:
        """What our tasks may take in all, as things stand."""
        return max(0, min(self.pools.ram.limit, self.machine.ram_bytes - self.machine.ram_others_bytes))

    @property
    def ram_ceiling_bytes(self) -> int:
        return min(self.machine.ram_bytes, max(self.preferences.ram_ceiling_bytes or 0, self.pools.ram.limit))

    def keep_feeders(self, now: float) -> None:
        self.feeders = max(self.by_gpu_tasks.cpus, self.feeders if now < self.feeders_until else 0)
        if now >= self.feeders_until or self.feeders == self.by_gpu_tasks.cpus:
            self.feeders_until = now + KEEP_FEEDERS_S

    def kept_for_gpus(self, now: float) -> Usage:
        return Usage(max(0, self.feeders - self.by_gpu_tasks.cpus) if now < self.feeders_until else 0)

    def demand(self, entry: Entry, variant: Variant) -> Demand:
        if not entry.program:
            return variant.demand
        demand = self.likely(entry.program, entry.task.variants[0].demand, entry.cpus_seen, entry.peak_ram_bytes)
        return self.narrowed(demand, self.cores_left)

    def narrowed(self, demand: Demand, cores: int) -> Demand:
        if 0 < cores * WHOLE < demand.cpus and not demand.cards and self.preferences.max_cpus is None:
            return replace(demand, cpus=cores * WHOLE)
        return demand

    def refit(self, now: float) -> bool:
        """Follow a change in the cores that GPU tasks leave. Returns whether it may matter to some task."""
        left = whole_cores(max(0, self.cores - self.by_gpu_tasks.cpus - self.kept_for_gpus(now).cpus))
        before, self.cores_left = self.cores_left, left
        fewest = max(1, min(before, left)) * WHOLE
        if before == left or all(program.variant.demand.cpus <= fewest for program in self.programs.values()):
            return False
        for run in self.runs.values():
            if run.entry.program and run.variant.demand.cpus > fewest:
                self.recharge(now, run)
        return True

    def likely(self, program: Program, declared: Demand, cpus_seen: Share | None = None, seen_bytes: int = 0) -> Demand:
        cpus = 0 if program.light else min(declared.cpus, self.cores)
        if declared.cards and not program.light:
            measured = program.estimates.cpus if cpus_seen is None else cpus_seen
            cpus = max(declared.cpus, min(measured, self.pools.cpus.limit))
        ram_bytes = program.estimates.ram_bytes(declared.ram_bytes)
        if ram_bytes and self._needs_all_ram(program, ram_bytes):
            ram_bytes = self.ram_room_bytes
        if seen_bytes > ram_bytes:
            ram_bytes = max(ram_bytes, min(seen_bytes, self.ram_ceiling_bytes))
        unchanged = cpus == declared.cpus and ram_bytes == declared.ram_bytes
        return declared if unchanged else replace(declared, cpus=cpus, ram_bytes=ram_bytes)

    def runs_alone(self, entry: Entry) -> bool:
        program = entry.owner
        return self._needs_all_ram(program, program.estimates.ram_bytes(entry.task.variants[0].demand.ram_bytes))

    def _needs_all_ram(self, program: Program, ram_bytes: int) -> bool:
        """A peak that has been seen waits for other programs to make room. A mere bound does not."""
        limit, room = self.pools.ram.limit, self.machine.ram_bytes - self.machine.ram_others_bytes
        if ram_bytes >= limit or ram_bytes <= room:
            return ram_bytes >= limit
        return room >= min(ram_bytes // 4, WORTH_TRYING_BYTES) and not program.estimates.ram_bytes(0)

    def weight(self, card: Card) -> float:
        return GPU_YIELD * card.peak_flops

    def rate(self, program: Program, demand: Demand, cards: tuple[Card, ...]) -> float:
        """The peak operations a second that a task takes up."""
        on_cards = sum(self.weight(card) * program.share_on(card.id, demand) for card in cards)
        return (demand.cpus * self.machine.core_flops + on_cards) / WHOLE

    def start(self, now: float, entry: Entry, variant: Variant, cards: tuple[Card, ...]) -> Run:
        """A parked task gets its cores back, and is still to be resumed."""
        if entry.parked:
            entry.parked = False
            run = self.runs[entry.task.id]
        else:
            epochs = {card: card.epoch for card in cards}
            run = self.runs[entry.task.id] = Run(entry, variant, epochs, now, _NOTHING)
        run.turn_at = now
        self.recharge(now, run)
        for card in cards:
            card.has_taken_tasks = True
        return run

    def recharge(self, now: float, run: Run) -> None:
        """Bring a run's charges up to date."""
        self._charge(run, -1)
        entry, program = run.entry, run.entry.program
        demand = run.demand = self.demand(entry, run.variant)
        if program and entry.parked:
            run.demand, run.takes = replace(demand, cpus=0), {self.pools.ram: demand.ram_bytes}
        elif program:
            run.takes = self.pools.takes(program, demand, run.cards)
        self._charge(run, 1)
        for card in run.epochs:
            card.shares[run.task] = program.share_on(card.id, demand) if program else demand.share
            card.vram.declared[run.task] = demand.vram_bytes
        self.meter(now, run)

    def meter(self, now: float, run: Run) -> None:
        """Count a run towards its project's usage while it really runs."""
        if program := run.entry.program:
            rate = 0.0 if run.suspension or run.exit else self.rate(program, run.demand, run.cards)
            program.account.set_rate(now, program.account.rate + rate - run.rate)
            run.rate = rate

    def release(self, run: Run) -> None:
        del self.runs[run.task]
        self._charge(run, -1)
        for card in run.cards:
            del card.shares[run.task]
            card.vram.release(run.task)

    def _charge(self, run: Run, sign: int) -> None:
        usage = self.by_gpu_tasks if run.epochs else self.by_cpu_tasks
        usage.cpus += sign * run.demand.cpus
        usage.ram_bytes += sign * run.demand.ram_bytes
        for pool, amount in run.takes.items():
            pool.taken += sign * amount


_NOTHING = Demand(cpus=0)
