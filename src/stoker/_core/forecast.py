"""What will happen to the tasks that are here, if no more come.

Each resource is played forward by itself, so trouble on one says nothing about another. Running tasks keep their room,
and waiting ones take what comes free, the most pressed first, within every limit and cap. GPUs go first, and the cores
and RAM that they start with stay theirs, unless they are paused. This gives the gaps that new work could fill, and the
tasks that are

- at risk: they would miss their deadline if all took half as long again, and a longer task went ahead of them. They,
  and all before them, are urgent.
- late: they would miss it if all took a tenth longer. Later tasks must make way for them.
"""

from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from math import ceil

from msgspec.structs import replace

from stoker._core import rules, spots
from stoker._core.blame import Blame
from stoker._core.ledger import Ledger, Run
from stoker._core.pools import Amounts, Pool
from stoker._core.program import Program
from stoker._core.queue import Entry, Lane, Queue
from stoker._model.projects import CPU, Resource
from stoker._model.units import DAY_S
from stoker._model.work import WHOLE, Hold

RISK = 1.5
LATE = 1.1
GUARD_S = 1800.0  # for the time until the next forecast, a checkpoint, the upload and the report
AWAY_S = 1.5 * DAY_S  # a machine that is away for a part of the time may be so for that part of this at a stretch
GAP_STEP = 1.1  # gaps further ahead are noted more coarsely
DUE_STEP_S = 600
USELESS = WHOLE // 20  # of a card

Pairs = tuple[tuple[Pool, int], ...]


@dataclass(slots=True)
class Backlog:
    """One program's tasks. Work is in seconds of a whole core or card."""

    tasks: int = 0
    waiting: int = 0
    work_s: float = 0.0
    held_s: float = 0.0  # the part that the user holds back
    stranded: Lane | None = None  # one that has nowhere to run


@dataclass(slots=True)
class Outlook:
    """The forecast for one resource. Times are calendar seconds from its making."""

    fraction: float  # of the calendar in which the resource runs
    empty: Amounts  # what is free with none of its own tasks running
    devices: float
    lasting: float  # the same on average, since cores that paused GPU tasks have lent will be taken back
    gaps: list[tuple[float, Amounts | None]] = field(default_factory=list)  # from when; None is full
    due: dict[int, float] = field(default_factory=dict)  # work by deadline, in steps
    running: list[tuple[float, float, float]] = field(default_factory=list)  # each one's deadline, end and width
    late_s: float = 0.0  # the work of tasks that would be late
    spare_s: float = float("inf")  # until some task is at risk
    backlogs: dict[Program, Backlog] = field(default_factory=dict)

    @property
    def guard_s(self) -> float:
        return GUARD_S + AWAY_S * (1 - self.fraction)

    def backlog(self, program: Program) -> Backlog:
        return self.backlogs.get(program) or self.backlogs.setdefault(program, Backlog())


@dataclass(slots=True, eq=False)
class _Stream:
    lane: Lane
    entries: list[Entry]
    seconds: list[float]
    places: list[tuple[Pairs, Pairs, Pairs, float, float]]  # needs now and later, takes, slowness, width
    next: int = 0
    work_s: float = 0.0
    blocked_s: float = 0.0
    late: int = 0
    late_s: float = 0.0


class Forecaster:
    def __init__(self, ledger: Ledger, queue: Queue, blame: Blame, task_rules: rules.Rules) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame
        self._rules = task_rules

    def forecast(self, now: float, horizon_s: float) -> dict[Resource, Outlook]:
        """Also marks the urgent tasks and the pressing lanes."""
        ledger = self._ledger
        free = {pool: pool.limit for pool in ledger.pools} | {ledger.pools.ram: ledger.ram_room_bytes}
        runs = [run for run in ledger.runs.values() if run.entry.program and not run.entry.parked]
        for run in runs:
            if run.entry.place and not run.exit:
                run.entry.owner.estimates.glimpse(run.entry.assignment, run.entry.place, run.entry.progress)
            if run.entry.owner.light:
                _add(free, run.takes, -1)
        kinds = dict.fromkeys(card.device.kind for card in ledger.cards.values() if not card.device.hidden_by)
        kinds |= {program.resource: None for program in ledger.programs.values() if program.resource != CPU}
        outlooks, without_gpus = {}, free
        for resource in (*kinds, CPU):
            own = [run for run in runs if run.entry.owner.resource == resource and not (run.exit and run.exit.ok)]
            outlook = self._outlook(resource, free)
            if resource == CPU and rules.lends_cores(ledger.activity):
                outlook = self._with_lent_cores(outlook, without_gpus)
            play = _Play(now, horizon_s, outlook, self._devices(resource))
            for run in own:
                play.resume(run, ledger)
            for lane in self._queue.lanes.values():
                if lane.head.program and lane.head.program.resource == resource:
                    play.line_up(lane, self._spots(now, lane, outlook.empty), ledger)
            free = play.run()
            outlooks[resource] = outlook
        return outlooks

    def _devices(self, resource: Resource) -> list[Pool]:
        pools = self._ledger.pools
        if resource == CPU:
            return [pools.cores]
        return [
            own.share for card, own in pools.cards.items() if card.device.kind == resource and not card.out_of_use()
        ]

    def _outlook(self, resource: Resource, free: Amounts) -> Outlook:
        pools = self._ledger.pools
        cores = max(0, min(free[pools.cores], free[pools.cpus]) // WHOLE)
        fraction = rules.availability(self._ledger.activity, on_gpu=resource != CPU)
        devices = cores if resource == CPU else len(self._devices(resource))
        return Outlook(fraction, free, devices, devices)

    def _with_lent_cores(self, beside_gpus: Outlook, free: Amounts) -> Outlook:
        outlook, activity = self._outlook(CPU, free), self._ledger.activity
        if not (activity.gpu_tasks and activity.gpu_tasks.endless):
            taken = min(1.0, rules.availability(activity, on_gpu=True) / outlook.fraction)
            outlook.lasting -= taken * (outlook.devices - beside_gpus.devices)
        return outlook

    def _spots(self, now: float, lane: Lane, free: Amounts) -> list[spots.Spot]:
        """Where a lane's tasks will run. One that waits only for its files, or for a few minutes, is counted on."""
        entry, program = lane.head, lane.head.owner
        account, soon = program.account, now + rules.MUCH_WORK_S
        held = entry.task.hold and (entry.task.hold is not Hold.DOWNLOADING or account.stalled)
        if held or account.project.suspended or program.failing:
            return []
        demand = self._ledger.demand(entry, program.variant)
        if self._ledger.runs_alone(entry):  # the tasks of other resources will make way for it
            demand = replace(demand, ram_bytes=max(0, min(demand.ram_bytes, free[self._ledger.pools.ram])))
        if not demand.cards:
            demand = self._ledger.narrowed(demand, free[self._ledger.pools.cores] // WHOLE)
            return [] if entry.put_off_until(None) > soon else spots.spots(program, demand, [], self._ledger)
        shunned = self._rules.shunned(soon, entry)
        tried = {card for failure in entry.failures for card, _ in failure.cards}
        cards = [card for card in spots.usable_cards(program, self._blame) if card not in shunned]
        return spots.spots(program, demand, [card for card in cards if card.id not in tried] or cards, self._ledger)


class _Play:
    def __init__(self, now: float, horizon_s: float, outlook: Outlook, devices: list[Pool]) -> None:
        self.outlook = outlook
        self._now = now
        self._horizon_s = horizon_s
        self._guard_s = outlook.guard_s
        self._devices = devices
        self._free = dict(outlook.empty)
        self._wide = Pool()  # wide tasks may push narrow ones aside, but not each other
        self._free[self._wide] = int(outlook.devices * WHOLE)
        self._least = WHOLE if devices and devices[0].limit > WHOLE else USELESS  # a core, or a part of a card
        self._ends: list[tuple[float, int, Pairs]] = []
        self._streams: list[_Stream] = []
        self._entries: list[Entry] = []
        self._risky_rank = float("-inf")
        # On one device the earliest deadline should go first; on many, the task that must start soonest.
        self._lead = 1 - 1 / max(1.0, outlook.devices)

    def resume(self, run: Run, ledger: Ledger) -> None:
        entry, outlook = run.entry, self.outlook
        backlog = outlook.backlog(entry.owner)
        backlog.tasks += 1
        if entry.owner.light:
            return
        takes = self._with_wide(run.takes, not run.epochs, ledger)
        _add(self._free, takes, -1)
        seconds = run.remaining_s(self._now) / outlook.fraction
        heappush(self._ends, (seconds, -entry.arrival, tuple(takes.items())))
        width = sum(card.shares[run.task] for card in run.epochs) if run.epochs else run.demand.cpus
        work_s = seconds * outlook.fraction * width / WHOLE
        backlog.work_s += work_s
        outlook.running.append((entry.deadline - self._now, seconds, width / WHOLE))
        step = int((entry.deadline - self._now) // DUE_STEP_S)
        outlook.due[step] = outlook.due.get(step, 0.0) + work_s
        entry.rank = entry.deadline - seconds * self._lead
        spare_s = entry.deadline - self._now - seconds * RISK - self._guard_s
        entry.urgent, outlook.spare_s = spare_s < 0, min(outlook.spare_s, spare_s)
        self._entries.append(entry)

    def line_up(self, lane: Lane, places: list[spots.Spot], ledger: Ledger) -> None:
        head, entries, fraction = lane.head, list(lane.entries), self.outlook.fraction
        program, backlog = head.owner, self.outlook.backlog(head.owner)
        backlog.tasks += len(entries)
        backlog.waiting += len(entries)
        lane.pressing = 0
        if program.light:
            return
        usual = program.estimates.seconds_per_flop(head.assignment, head.place)
        if lane.key.started:
            seconds = [entry.remaining_s() / fraction for entry in entries]
        else:
            seconds = [entry.assignment.flop_estimate * usual / fraction for entry in entries]
        for entry, duration in zip(entries, seconds, strict=True):
            entry.rank, entry.urgent = entry.deadline - duration * self._lead, False
        if not places:
            if lane.key.hold is Hold.USER:
                backlog.held_s += sum(seconds) * fraction
            else:
                backlog.stranded = lane
            return
        stream = _Stream(lane, entries, seconds, [])
        for spot in places:
            place = program.place(spot.cards, program.variant.demand)
            slowness = program.estimates.seconds_per_flop(head.assignment, place) / usual
            takes = self._with_wide(spot.takes, not spot.cards, ledger)
            later = spot.needs
            if self._wide in takes:
                cpus = (ledger.pools.cores, ledger.pools.cpus)
                later = {pool: WHOLE if pool in cpus else need for pool, need in later.items()}
                later[self._wide] = takes[self._wide]
            for pool in takes:
                self._free.setdefault(pool, pool.limit)
            self._least = min([self._least, *(spot.needs.get(pool, WHOLE) for pool in self._devices)])
            stream.places.append((_pairs(spot.needs), _pairs(later), _pairs(takes), slowness, spot.width))
        self._streams.append(stream)
        self._entries += entries

    def run(self) -> Amounts:
        """Returns what is free once the first tasks have started."""
        waiting = [(stream.entries[0].rank, number, stream) for number, stream in enumerate(self._streams)]
        heapify(waiting)
        longest_s = 0.0
        for _, _, stream in sorted(waiting, reverse=True):
            stream.blocked_s = longest_s / max(1.0, self.outlook.devices)
            longest_s = max(longest_s, stream.seconds[0])
        free, ends, gaps = self._free, self._ends, self.outlook.gaps
        full = self._start(0.0, waiting)
        first = dict(free)
        gaps.append((0.0, None if full else first))
        while ends:
            at = ends[0][0]
            while ends and ends[0][0] <= at:
                for pool, amount in heappop(ends)[2]:
                    free[pool] += amount
            full = self._start(at or 1e-9, waiting)
            if at < self._horizon_s and not (full and gaps[-1][1] is None):
                since = at if gaps[-1][1] is None else max(at, gaps[-1][0] * GAP_STEP)
                if not ends or ends[0][0] > since:
                    gaps.append((since, None if full else dict(free)))
            elif at >= self._horizon_s and not waiting:
                break
        self._conclude()
        return first

    def _start(self, at: float, waiting: list[tuple[float, int, _Stream]]) -> bool:
        """Start all that fits at that time. Returns whether the devices are full."""
        free, devices, least = self._free, self._devices, self._least
        blocked = []
        while True:
            for device in devices:
                if free[device] >= least:
                    full = False
                    break
            else:
                full = True
            if full or not waiting:
                break
            _, number, stream = item = heappop(waiting)
            for needs, later, takes, slowness, width in stream.places:
                for pool, need in later if at else needs:
                    if free[pool] < need:
                        break
                else:
                    self._begin(at, stream, takes, slowness, width)
                    if stream.next < len(stream.entries):
                        heappush(waiting, (stream.entries[stream.next].rank, number, stream))
                    break
            else:
                blocked.append(item)
        for item in blocked:
            heappush(waiting, item)
        return full

    def _begin(self, at: float, stream: _Stream, takes: Pairs, slowness: float, width: float) -> None:
        free, outlook = self._free, self.outlook
        entry, seconds = stream.entries[stream.next], stream.seconds[stream.next] * slowness
        stream.next += 1
        for pool, amount in takes:
            free[pool] -= amount
        end, left_s, work_s = at + seconds, entry.deadline - self._now, seconds * width * outlook.fraction
        heappush(self._ends, (end, entry.arrival, takes))
        stream.work_s += work_s
        if not at:
            outlook.running.append((left_s, end, width))
        step = int(left_s // DUE_STEP_S)
        outlook.due[step] = outlook.due.get(step, 0.0) + work_s
        spare_s = left_s - end * RISK - stream.blocked_s - self._guard_s
        if spare_s < outlook.spare_s:
            outlook.spare_s = spare_s
        if spare_s < 0:
            self._risky_rank = max(self._risky_rank, entry.rank)
            if at and left_s > 0 and end * LATE + GUARD_S > left_s:
                stream.lane.late_by = stream.lane.late_by if stream.late else entry.deadline
                stream.late += 1
                stream.late_s += seconds
                outlook.late_s += work_s

    def _conclude(self) -> None:
        for entry in self._entries:
            if entry.rank <= self._risky_rank:
                entry.urgent = True
        for stream in self._streams:
            lane, backlog = stream.lane, self.outlook.backlog(stream.lane.head.owner)
            backlog.work_s += stream.work_s
            if stream.next < len(stream.entries):
                backlog.stranded = lane
            if stream.late:
                lane.pressing = min(stream.late, max(1, ceil(stream.late_s / (lane.late_by - self._now))))

    def _with_wide(self, takes: Amounts, on_cpu: bool, ledger: Ledger) -> Amounts:
        cpus = takes.get(ledger.pools.cores, 0)
        return takes | {self._wide: cpus} if on_cpu and cpus > WHOLE else takes


def _add(free: Amounts, amounts: Amounts, sign: int) -> None:
    for pool, amount in amounts.items():
        free[pool] = free.get(pool, pool.limit) + sign * amount


def _pairs(amounts: Amounts) -> Pairs:
    return tuple(amounts.items())
