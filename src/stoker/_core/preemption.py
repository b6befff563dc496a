"""Which running tasks of projects make way, and when.

The user's limits are hard: when one is exceeded, tasks leave at once. CPU tasks also leave the cores that feed GPUs.
Otherwise a task leaves only for a waiting one that has a claim to its room:

- a GPU task whose card is free, but whose CPU, RAM or place under a cap is taken by CPU tasks,
- a task that would be late, against tasks of its own resource with later deadlines,
- a task whose project would still be owed more than theirs after it had run for two time slices, and that
  would not get room by itself in that time.

The room is held for the claimant, and those in its way leave at their next checkpoint, or at once if they can stay in
memory. Only a deadline that cannot wait makes a GPU task lose work. Each resource has one claim at a time.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import sqrt

from stoker._core import forecast, rules, spots
from stoker._core.blame import Blame
from stoker._core.ledger import Ledger, Run, Usage
from stoker._core.placement import Hold, Placer
from stoker._core.pools import Amounts
from stoker._core.queue import Entry, Lane, Queue
from stoker._core.ranking import rank
from stoker._core.supervision import Supervisor
from stoker._model import reasons as r
from stoker._model.projects import Resource

DEBT_SLICES = 2
FRESH_S = 5.0  # a checkpoint this recent is as good as one just made
FEEDER_WAIT_S = 60.0
CHECKPOINT_WAIT_S = 600.0


@dataclass(slots=True)
class Claim:
    lane: Lane
    spot: spots.Spot
    victims: list[Run]
    frees_ram: bool  # so that suspending them would not do
    reason: r.Reason
    force_at: float
    lapse_at: float


def at_checkpoint(run: Run) -> bool:
    progress = run.entry.progress
    return progress.elapsed_s - progress.saved_s <= FRESH_S


class Preemption:
    def __init__(
        self, ledger: Ledger, queue: Queue, blame: Blame, task_rules: rules.Rules, placer: Placer, boss: Supervisor
    ) -> None:
        self._ledger = ledger
        self._queue = queue
        self._blame = blame
        self._rules = task_rules
        self._placer = placer
        self._supervisor = boss
        self._claims: dict[Resource, Claim] = {}
        self._calm_until: dict[Resource, float] = {}  # after several tasks have made way for a share
        self._crowded_at: float | None = None  # since when there have been more tasks than cores
        self._thwarted = False  # a task that cannot wait has found none to make way for it

    def awaits(self, run: Run) -> bool:
        """Whether the progress that this task has just told is news."""
        if self._thwarted or not (self._claims or self._crowded_at is not None):
            return self._thwarted
        crowded = self._crowded_at is not None and not run.epochs
        return at_checkpoint(run) and (crowded or any(run in claim.victims for claim in self._claims.values()))

    def wake_at(self, now: float) -> float | None:
        times = [at for claim in self._claims.values() for at in (claim.force_at, claim.lapse_at)]
        times += [] if self._crowded_at is None else [self._crowded_at + FEEDER_WAIT_S]
        times += [lane.claim_after for lane in self._queue.lanes.values() if self._is_held_back(now, lane)]
        return min((at for at in times if at > now), default=None)

    def hold_room(self) -> None:
        """Comes before placement, since those that made way may have gone."""
        for claim in self._claims.values():
            if claim.lane.entries:
                self._hold_room(claim)

    def act(self, now: float, weigh_shares: bool) -> bool:
        """Follows each placement. Returns whether there is more to place."""
        changed = self._enforce_limits(now) | self._relieve_cores(now)
        for resource, claim in list(self._claims.items()):
            if not self._stands(now, claim):
                changed |= self._placer.reserved.pop(claim.lane, None) is not None
                del self._claims[resource]
        if not changed:
            changed = self._make_claims(now, weigh_shares)
        for claim in self._claims.values():
            changed |= self._press(now, claim)
        return changed

    def _runs(self) -> list[Run]:
        return [run for run in self._ledger.runs.values() if run.entry.program and not (run.stop or run.exit)]

    def _excess(self, limits: Amounts) -> Amounts:
        """By how much pools would still be over those limits when the tasks that are leaving have left."""
        excess = {pool: pool.taken - limit for pool, limit in limits.items() if pool.taken > limit}
        for run in self._ledger.runs.values() if excess else ():
            if run.stop or run.exit:
                excess = _less(excess, run)
        return excess

    def _enforce_limits(self, now: float) -> bool:
        pools = self._ledger.pools
        excess = self._excess({pool: pool.limit for pool in pools if pool.over and pool is not pools.cores})
        victims = _choose(excess, self._in_order(now, self._runs(), excess))[0] if excess else []
        for run in victims:
            pool = next(pool for pool in excess if pool in run.takes)
            assert pool.over
            self._leave(now, run, pool.over, frees_ram=pools.ram in excess)
        return bool(victims)

    def _relieve_cores(self, now: float) -> bool:
        cores = self._ledger.pools.cores
        excess = self._excess({cores: cores.limit})
        on_cpu = [run for run in self._runs() if not run.epochs] if excess else []
        victims = _choose(excess, self._in_order(now, on_cpu, excess))[0]
        since = now if self._crowded_at is None else self._crowded_at
        leaving = [run for run in victims if self._ready(run) or now >= since + FEEDER_WAIT_S]
        for run in leaving:
            self._leave(now, run, r.ForGpuTasks() if self._ledger.by_gpu_tasks.cpus else r.OverLimit("cpus"))
        self._crowded_at = since if len(leaving) < len(victims) else None
        return bool(leaving)

    def _in_order(self, now: float, runs: Iterable[Run], excess: Amounts) -> list[Run]:
        """Those that should make way first come first."""
        cpus = max(excess.get(self._ledger.pools.cores, 0), excess.get(self._ledger.pools.cpus, 0))
        slice_s = self._ledger.preferences.time_slice_s

        def order(run: Run) -> tuple[float, ...]:
            entry, account = run.entry, run.entry.owner.account
            backup, level = account.level(now, account.rate * slice_s)
            too_wide = 0 < 2 * cpus < run.demand.cpus
            urgency = -entry.rank if entry.urgent else float("-inf")
            ready = at_checkpoint(run) or (self._ready(run) and self._ledger.pools.ram not in excess)
            keep = entry.owner.light, bool(run.epochs), not entry.parked, urgency, not backup, too_wide
            return *keep, not ready, -level, -run.demand.cpus, -entry.arrival

        return sorted(runs, key=order)

    def _ready(self, run: Run) -> bool:
        """Whether it can give up its place now and lose nothing."""
        kept = self._ledger.preferences.keep_in_memory or not run.entry.progress.saved_s
        return at_checkpoint(run) or (kept and not run.epochs)

    def _leave(self, now: float, run: Run, reason: r.Reason, *, frees_ram: bool = False) -> None:
        if self._supervisor.keeps(run) and not frees_ram:
            self._supervisor.park(now, run, reason)
        else:
            self._supervisor.stop(run, reason)

    def _stands(self, now: float, claim: Claim) -> bool:
        lane, runs = claim.lane, self._ledger.runs
        if lane not in self._placer.reserved or not lane.entries:
            return False
        if self._rules.barred(now, lane.head) or any(card.out_of_use() or card.hot for card in claim.spot.cards):
            return False
        claim.victims = [
            run for run in claim.victims if runs.get(run.task) is run and (claim.frees_ram or not run.entry.parked)
        ]
        if now < claim.lapse_at and (claim.victims or any(card.closed() for card in claim.spot.cards)):
            return True
        lane.claim_after = now + CHECKPOINT_WAIT_S
        return False

    def _press(self, now: float, claim: Claim) -> bool:
        """Returns whether room came free."""
        parked = False
        for run in claim.victims:
            ready = at_checkpoint(run) if claim.frees_ram else self._ready(run)
            lossy = bool(run.epochs) or claim.frees_ram
            forced = now >= claim.force_at and not (lossy and isinstance(claim.reason, r.ForShare))
            if not (run.stop or run.exit) and (ready or forced):
                self._leave(now, run, claim.reason, frees_ram=claim.frees_ram)
                parked |= not run.stop
        return self._hold_room(claim) or parked

    def _hold_room(self, claim: Claim) -> bool:
        """Hold what the claimant needs beyond that which is still to be given up. Returns whether that has changed."""
        pools, runs, head = self._ledger.pools, self._ledger.runs, claim.lane.head
        staying = [run for run in claim.victims if runs.get(run.task) is run]
        cpus, ram_bytes = (
            max(0, claim.spot.takes.get(pool, 0) - sum(run.takes.get(pool, 0) for run in staying))
            for pool in (pools.cores, pools.ram)
        )
        hold = Hold(head.task.id, claim.spot.cards, Usage(cpus, 0 if head.parked else ram_bytes))
        before, self._placer.reserved[claim.lane] = self._placer.reserved.get(claim.lane), hold
        return hold != before

    def _make_claims(self, now: float, weigh_shares: bool) -> bool:
        lanes = [
            lane
            for lane in self._queue.lanes.values()
            if lane.head.program and now >= lane.claim_after and (weigh_shares or self._cannot_wait(lane))
        ]
        made = self._thwarted = False
        for lane in sorted(lanes, key=lambda lane: rank(now, lane.head, self._ledger, first=False)):
            resource = lane.head.owner.resource
            if resource in self._claims or self._rules.barred(now, lane.head):
                continue
            claim = self._for_card(now, lane) or self._for_deadline(now, lane)
            if claim := claim or (self._for_share(now, lane) if weigh_shares else None):
                self._claims[resource], made = claim, True
            else:
                self._thwarted |= self._cannot_wait(lane)
        return made

    def _is_held_back(self, now: float, lane: Lane) -> bool:
        """Its last claim has lapsed, and it will want another as soon as it may."""
        return now < lane.claim_after and self._cannot_wait(lane)

    def _cannot_wait(self, lane: Lane) -> bool:
        return bool(lane.pressing or (lane.head.urgent and lane.overtaken)) or self._has_its_place(lane)

    def _has_its_place(self, lane: Lane) -> bool:
        """Whether it is a GPU task with a free card, or a light one, and lacks only what CPU tasks hold."""
        variant = lane.key.variants[0]
        first = variant.demand.cards or lane.head.owner.light
        refusal = lane.refusals.get(variant.id) if first else None
        if isinstance(refusal, r.Capped):
            owner = lane.head.owner
            return any(
                run.entry.owner.account is owner.account and refusal.app in (None, run.entry.owner.app)
                for run in self._runs()
                if not (run.epochs or run.entry.parked or run.entry.owner.light)
            )
        return isinstance(refusal, r.NeedsCpus | r.NeedsRam)

    def _for_card(self, now: float, lane: Lane) -> Claim | None:
        if not self._has_its_place(lane):
            return None
        for_ram = isinstance(next(iter(lane.refusals.values())), r.NeedsRam)

        def yields(run: Run) -> bool:
            progress = run.entry.progress
            costly = progress.elapsed_s - progress.saved_s > rules.MUCH_WORK_S or self._ledger.runs_alone(run.entry)
            return not (run.epochs or (for_ram and costly))

        return self._claim(now, lane, yields, r.ForGpuTasks(), FEEDER_WAIT_S if for_ram else 0.0)

    def _for_deadline(self, now: float, lane: Lane) -> Claim | None:
        entry = lane.head
        if not (lane.pressing or (entry.urgent and lane.overtaken)):
            return None
        fraction = rules.availability(self._ledger.activity, bool(entry.owner.variant.demand.cards))
        due = lane.late_by if lane.pressing else entry.deadline
        spare_s = due - now - entry.remaining_s() / fraction
        patience_s = spare_s - (forecast.LATE - 1) * (due - now) - forecast.GUARD_S
        rivals = self._rivals(entry)

        def yields(run: Run) -> bool:
            if run not in rivals or run.entry.deadline <= due:
                return False
            return not run.entry.urgent or (bool(lane.pressing) and spare_s > 0)

        def yields_and_outlasts(run: Run) -> bool:
            return yields(run) and run.remaining_s(now) / fraction > patience_s

        claim = self._claim(now, lane, yields, r.ForDeadline(entry.task.id), min(CHECKPOINT_WAIT_S, patience_s))
        if claim and len(claim.victims) == 1 and not self._ledger.runs_alone(entry):
            if not lane.pressing:
                return None  # the next free place will do
            claim = self._claim(now, lane, yields_and_outlasts, claim.reason, claim.force_at - now)
        entry.pressed |= claim is not None
        return claim

    def _for_share(self, now: float, lane: Lane) -> Claim | None:
        entry, account = lane.head, lane.head.owner.account
        slice_s = self._ledger.preferences.time_slice_s
        own, rivals = account.level(now, account.rate * slice_s), self._rivals(entry)
        others = {run.entry.owner.account for run in rivals}
        if not (debtors := {other for other in others if other.level(now, other.rate * slice_s) > own}):
            return None

        def yields(run: Run) -> bool:
            if run.entry.owner.account not in debtors or run.entry.urgent or run.entry.pressed or run not in rivals:
                return False
            return not run.epochs or run.entry.progress.saved_s > 0 or run.remaining_s(now) < slice_s

        def yields_and_has_had_its_turn(run: Run) -> bool:
            return now - run.turn_at >= slice_s and yields(run)

        claim = self._claim(now, lane, yields, r.ForShare(account.project.id), CHECKPOINT_WAIT_S)
        if claim and len(claim.victims) == 1 and not self._ledger.runs_alone(entry):
            soon_s = DEBT_SLICES * slice_s
            if self._claim(now, lane, lambda run: run in rivals and run.remaining_s(now) < soon_s, claim.reason, 0):
                return None  # room will come free by itself
            claim = self._claim(now, lane, yields_and_has_had_its_turn, claim.reason, CHECKPOINT_WAIT_S)
        if not (claim and self._is_owed(now, entry, claim)):
            return None
        if len(claim.victims) > 1:
            if now < self._calm_until.get(entry.owner.resource, 0.0):
                return None
            self._calm_until[entry.owner.resource] = now + slice_s * len(claim.victims) / 2
        return claim

    def _is_owed(self, now: float, entry: Entry, claim: Claim) -> bool:
        """The more tasks it would disturb, the greater the debt must be."""
        ledger, account = self._ledger, entry.owner.account
        turn_s = ledger.preferences.time_slice_s * DEBT_SLICES * sqrt(len(claim.victims))
        rate = ledger.rate(entry.owner, ledger.demand(entry, entry.owner.variant), claim.spot.cards)
        after = account.level(now, (account.rate + rate) * turn_s)
        for other in {run.entry.owner.account for run in claim.victims}:
            lost = sum(run.rate for run in claim.victims if run.entry.owner.account is other)
            if other.level(now, (other.rate - lost) * turn_s) <= after:
                return False
        return True

    def _rivals(self, entry: Entry) -> set[Run]:
        resource, alone = entry.owner.resource, self._ledger.runs_alone(entry)
        return {run for run in self._runs() if alone or run.entry.owner.resource == resource}

    def _claim(
        self, now: float, lane: Lane, yields: Callable[[Run], bool], reason: r.Reason, wait_s: float
    ) -> Claim | None:
        """The spot for the lane's first task that disturbs fewest of the tasks that may yield."""
        ledger, entry, ram = self._ledger, lane.head, self._ledger.pools.ram
        runs = [run for run in self._runs() if run.entry is not entry and yields(run)]
        claims = []
        for spot in self._spots(now, entry) if runs else ():
            limits = {pool: pool.limit - need for pool, need in spot.needs.items() if pool is not ram}
            if ram in spot.needs and not entry.parked:
                limits[ram] = ledger.ram_room_bytes - spot.needs[ram]
            if not (excess := self._excess(limits)):
                return None  # it needs only to wait
            victims, enough = _choose(excess, self._in_order(now, runs, excess))
            if enough:
                lapse_at = now + max(ledger.preferences.time_slice_s, 2 * CHECKPOINT_WAIT_S)
                claims.append(Claim(lane, spot, victims, ram in excess, reason, now + wait_s, lapse_at))
        return min(claims, key=lambda claim: (len(claim.victims), _unsaved_s(claim.victims)), default=None)

    def _spots(self, now: float, entry: Entry) -> list[spots.Spot]:
        program = entry.owner
        demand, cards = self._ledger.demand(entry, program.variant), []
        if demand.cards:
            shunned = self._rules.shunned(now, entry)
            tried = {card for failure in entry.failures for card, _ in failure.cards}
            usable = spots.usable_cards(program, self._blame)
            cards = [card for card in usable if not (card in shunned or card.id in tried or card.closed())]
        return spots.spots(program, demand, cards, self._ledger)


def _unsaved_s(runs: list[Run]) -> float:
    return sum(run.entry.progress.elapsed_s - run.entry.progress.saved_s for run in runs)


def _less(excess: Amounts, run: Run) -> Amounts:
    return {pool: left for pool, amount in excess.items() if (left := amount - run.takes.get(pool, 0)) > 0}


def _choose(excess: Amounts, runs: list[Run]) -> tuple[list[Run], bool]:
    """The first runs that undo the excess, and whether they undo all of it."""
    victims, left = [], excess
    for run in runs:
        if any(run.takes.get(pool) for pool in left):
            victims.append(run)
            left = _less(left, run)
    if left:
        return victims, False
    spare = {pool: sum(run.takes.get(pool, 0) for run in victims) - amount for pool, amount in excess.items()}
    for run in reversed(list(victims)):
        if all(run.takes.get(pool, 0) <= amount for pool, amount in spare.items()):
            victims.remove(run)
            spare = {pool: amount - run.takes.get(pool, 0) for pool, amount in spare.items()}
    return victims, True
