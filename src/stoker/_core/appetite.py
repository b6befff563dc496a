"""How much work of one project one resource could take.

The project is expected to send more of what it sent lately. Such tasks are packed into the gaps of the forecast, so
capacity that they cannot use asks for nothing. Narrow tasks would fill each gap before it is wide enough for a
multi-threaded one, so such a project may also bid for the gaps that others can use.
"""

from itertools import compress
from math import ceil

from stoker._core import fit, spots
from stoker._core.account import RECENT_TASKS, Account
from stoker._core.blame import Blame
from stoker._core.forecast import Outlook
from stoker._core.ledger import Ledger
from stoker._core.pools import Amounts
from stoker._core.portions import Appetite, Offer, Want, limit
from stoker._core.program import Program
from stoker._model import reasons as r
from stoker._model.projects import CPU, Resource
from stoker._model.units import DAY_S
from stoker._model.work import WHOLE, Assignment, Demand, Variant

SOON_S = 180.0  # about what it takes to get a task
RETRY_SLOW_S = 7.0 * DAY_S  # after this, a project whose tasks took too long may have changed them


class Appetites:
    def __init__(self, ledger: Ledger, blame: Blame) -> None:
        self._ledger = ledger
        self._blame = blame

    def of(
        self, now: float, account: Account, resource: Resource, outlook: Outlook, horizons: list[float], feeders: int
    ) -> Appetite | r.Reason:
        """`feeders` is the share of the CPUs that idle cards are about to take."""
        offers = self._offers(now, account, resource, outlook)
        if isinstance(offers, r.Reason):
            return offers
        for offer in offers:
            free = self._without(outlook.empty, feeders)
            offer.devices = sum(spots.fill(free, spot) * spot.width for spot in offer.spots)
        if not (usable := [offer for offer in offers if offer.devices]):
            return self._no_room(offers[0], outlook)
        appetite = Appetite(account, usable)
        self._size_up(appetite)
        idle_tasks, soon_tasks = self._pack(appetite, outlook, horizons, feeders)
        backlogs = {program: load for program, load in outlook.backlogs.items() if program.account is account}
        appetite.work_s = sum(load.work_s for load in backlogs.values())
        if resource == CPU and appetite.width > 1:
            self._bid_for_narrow_gaps(appetite, outlook, horizons)
        appetite.tasks = sum(load.tasks for load in backlogs.values())
        needed = soon_tasks if sum(load.waiting for load in backlogs.values()) < appetite.at_once else idle_tasks
        limit(appetite, outlook, backlogs, needed, horizons[-1])
        return appetite

    def _offers(self, now: float, account: Account, resource: Resource, outlook: Outlook) -> list[Offer] | r.Reason:
        ledger, recent = self._ledger, account.supply(resource).recent
        sent: dict[str, list[Assignment]] = {}
        for task in recent:
            if task.assignment:
                sent.setdefault(task.variants[0].id, []).append(task.assignment)
        listed = [variant.id for variants in account.project.variants.values() for variant in variants]
        known = [ledger.programs[name] for name in dict.fromkeys([*sent, *listed])]
        known = [program for program in known if program.resource == resource]
        lately = known[: len(sent)] if len(recent) == RECENT_TASKS else known
        refusals: list[r.Reason] = []
        for programs in (lately, known[len(lately) :]):
            offers = [self._offer(now, program, sent.get(program.variant.id, []), outlook) for program in programs]
            if usable := [offer for offer in offers if isinstance(offer, Offer)]:
                return usable
            refusals += [offer for offer in offers if isinstance(offer, r.Reason)]
        here = any(load.tasks for program, load in outlook.backlogs.items() if program.account is account)
        if refusals and (here or account.project.own_apps or not all(map(self._outgrown, known))):
            return refusals[0]
        demand = Demand() if resource == CPU else Demand(cpus=0, cards=1, share=WHOLE, kind=resource)
        offer = self._offer(now, Program(account, "", Variant("", demand)), [], outlook)
        return [offer] if isinstance(offer, Offer) else offer

    def _outgrown(self, program: Program) -> bool:
        """Whether it is for a machine that this one no longer is. The project may have another."""
        demand, ledger = program.variant.demand, self._ledger
        if not demand.cards:
            return demand.cpus > ledger.pools.cpus.limit
        return all(
            fit.card_could_ever(demand, card.device, ledger) or card.device.lost for card in ledger.cards.values()
        )

    def _offer(self, now: float, program: Program, sent: list[Assignment], outlook: Outlook) -> Offer | r.Reason:
        ledger, backlog, estimates = self._ledger, outlook.backlog(program), program.estimates
        if (failing := program.failing) and (program.streak.until is not None or backlog.tasks):
            return failing
        if backlog.stranded:
            return backlog.stranded.refusals.get(program.variant.id, r.Unverified())
        if program.light and backlog.tasks:
            return r.BufferFull()
        declared = program.variant.demand
        likely = declared if program.light else ledger.likely(program, declared)
        demand = ledger.narrowed(likely, outlook.empty[ledger.pools.cores] // WHOLE)
        cards = spots.usable_cards(program, self._blame) if demand.cards else []
        offer = Offer(program, spots.spots(program, demand, cards, ledger), narrowed=demand is not likely)
        if not offer.spots:
            return self._nowhere(program, demand)
        if not sent:
            return offer
        flop = max(1.0, sum(assignment.flop_estimate for assignment in sent) / len(sent))
        places = [program.place(spot.cards, demand) for spot in offer.spots]
        times = [flop * estimates.seconds_per_flop(sent[-1], place) for place in places]
        if program.latency_s and now < program.sent_at + RETRY_SLOW_S:
            limit_s = max(program.latency_s, SOON_S) * outlook.fraction
            quick = [
                not estimates.tested(place) or run_s <= limit_s for place, run_s in zip(places, times, strict=True)
            ]
            offer.spots, times = list(compress(offer.spots, quick)), list(compress(times, quick))
        if not times:
            return r.TooSlow()
        offer.part, offer.run_s = len(sent), len(times) / sum(1 / run_s for run_s in times)
        width = declared.cards * declared.share or declared.cpus
        offer.server_s = flop / max(sent[-1].flops, 1.0) * width / WHOLE
        return offer

    def _nowhere(self, program: Program, demand: Demand) -> r.Reason:
        ledger, variant = self._ledger, program.variant
        refusals = {
            card.id: refusal
            for card in ledger.cards.values()
            if card.device.kind == demand.kind
            and (
                refusal := fit.card_could_ever(demand, card.device, ledger)
                or card.out_of_use()
                or self._blame.kept_off(variant.id, card.device.model)
                or (r.Excluded() if program.excluded_from(card.id) else None)
                or fit.card_fits_when_ours_leave(demand, card)
            )
        }
        return fit.host_could_ever(demand, ledger) or r.NoDevice(demand.cards, refusals)

    def _no_room(self, offer: Offer, outlook: Outlook) -> r.Reason:
        """Why nothing is left for it when the other resources have had their part."""
        ram, empty = self._ledger.pools.ram, outlook.empty
        for pool, need in offer.spots[0].needs.items():
            if pool is ram and empty[ram] < need:
                return r.NeedsRam(need, max(0, empty[ram]), ram.limit)
            if isinstance(pool.over, r.Capped) and empty.get(pool, pool.limit) < need:
                return pool.over
        return r.FeedsGpus()

    def _without(self, free: Amounts, feeders: int) -> Amounts:
        pools = self._ledger.pools
        return free | {pools.cores: free[pools.cores] - feeders, pools.cpus: free[pools.cpus] - feeders}

    def _size_up(self, appetite: Appetite) -> None:
        """With nothing to go by, a task is taken to last a time slice."""
        offers, first = appetite.offers, appetite.offers[0]
        sent = sum(offer.part for offer in offers)
        for offer in offers:
            offer.part /= sent or 1
        appetite.width = sum(offer.part * offer.spots[0].width for offer in offers) or first.spots[0].width
        appetite.task_s = sum(offer.part * offer.work_s for offer in offers)
        appetite.task_s = appetite.task_s or self._ledger.preferences.time_slice_s * appetite.width or 1.0
        appetite.server_s = sum(offer.part * offer.server_s for offer in offers)
        spot = first.spots[0]
        appetite.weight = self._ledger.rate(first.program, first.program.variant.demand, spot.cards) / spot.width

    def _pack(self, appetite: Appetite, outlook: Outlook, horizons: list[float], feeders: int) -> tuple[int, int]:
        """Fill in the wants. Returns how many tasks could start now, and how many by the first horizon."""
        rooms: list[tuple[float, float, int, float]] = []
        places = [spot for offer in appetite.offers for spot in offer.spots]
        ends = [*(start for start, _ in outlook.gaps[1:]), float("inf")]
        for (start, gap), end in zip(outlook.gaps, ends, strict=True):
            if gap is None:
                continue
            free, tasks, devices = self._without(gap, feeders), 0, 0.0
            for spot in places:
                if count := spots.fill(free, spot):
                    tasks, devices = tasks + count, devices + count * spot.width
                    appetite.cards |= dict.fromkeys(spot.cards)
            if tasks:
                rooms.append((start, end, tasks, devices))
        counts = []
        for horizon_s in (0.0, *horizons):
            before = [room for room in rooms if room[0] <= horizon_s]
            work_s = outlook.fraction * sum((min(end, horizon_s) - start) * size for start, end, _, size in before)
            counts.append(max((room[2] for room in before), default=0))
            devices = max((room[3] for room in before), default=0.0)
            appetite.wants.append(Want(max(counts[-1], ceil(work_s / appetite.task_s)), work_s, devices))
        appetite.idle = appetite.wants.pop(0).devices
        appetite.dry_s = rooms[0][0] if rooms else float("inf")
        if not rooms and any(gap for _, gap in outlook.gaps):
            appetite.limit = self._blocked(places[0], outlook)
        return counts[0], counts[1]

    def _bid_for_narrow_gaps(self, appetite: Appetite, outlook: Outlook, horizons: list[float]) -> None:
        """Up to what it could do by each horizon if it had all the cores that it can use."""
        cores, devices = self._ledger.pools.cores, max(offer.devices for offer in appetite.offers)
        ends = [*(start for start, _ in outlook.gaps[1:]), float("inf")]
        gaps = [(start, end, gap[cores] // WHOLE) for (start, gap), end in zip(outlook.gaps, ends, strict=True) if gap]
        for tier, horizon_s in list(enumerate(horizons))[1:]:
            free_s = sum(max(0.0, min(end, horizon_s) - start) * free for start, end, free in gaps)
            work_s = min(free_s * outlook.fraction, devices * horizon_s * outlook.fraction - appetite.work_s)
            want = appetite.wants[tier]
            appetite.wants[tier] = want._replace(tasks=max(want.tasks, ceil(work_s / appetite.task_s)))

    def _blocked(self, spot: spots.Spot, outlook: Outlook) -> r.Reason:
        """What keeps a task out of the last gap."""
        free = next(gap for _, gap in reversed(outlook.gaps) if gap)
        short = [pool for pool, need in spot.needs.items() if free.get(pool, pool.limit) < need]
        ram = self._ledger.pools.ram
        if short == [ram]:
            return r.NeedsRam(spot.needs[ram], max(0, free[ram]), ram.limit)
        return next((pool.over for pool in short if isinstance(pool.over, r.Capped)), r.BufferFull())
