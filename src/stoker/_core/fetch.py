"""Which projects are asked for how much work.

The gaps up to the end of the user's buffer are dealt out a few tasks at a time, each time to the project that is owed
most, counting what it already has here. A project gets its part whenever it is called anyway. It is called for work if
a device would run dry within the least buffer, or if it has a part and no task. Backups get only devices that are about
to idle and that no other project can fill. So does a project whose tasks would overcommit the cores.

A project whose deadlines are too short for the buffer cannot hold its share there. While it is owed more than one whose
tasks fill the buffer, it gets what its deadlines allow all the same.
"""

from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from math import ceil

from stoker._core import rules
from stoker._core.account import Account
from stoker._core.appetite import SOON_S, Appetites
from stoker._core.card import Card
from stoker._core.forecast import Outlook
from stoker._core.ledger import Ledger
from stoker._core.pace import keep_to_pace
from stoker._core.portions import Appetite
from stoker._model import reasons as r
from stoker._model.events import Preferences
from stoker._model.projects import CPU, Ask, Bar, Errand, Resource
from stoker._model.work import WHOLE

SLOW_CALL_S = 10.0  # for this long, even idle devices are kept for a project that is being called
AMPLE_S = 3 * 3600.0
HANDFULS = 16
TOP_UPS = 8  # a gap that is less than this part of the extra buffer is left for later
SOON, LEAST, WHOLE_BUFFER = range(3)


def horizons(preferences: Preferences) -> list[float]:
    if preferences.minimal_work:
        return [0.0, 0.0, 0.0]
    least_s = max(SOON_S, preferences.least_buffer_s)
    return [SOON_S, least_s, least_s + preferences.extra_buffer_s]


@dataclass(slots=True)
class Order:
    """What to ask one project for, if it is called."""

    asks: dict[Resource, Ask] = field(default_factory=dict)
    reasons: dict[Resource, r.Reason] = field(default_factory=dict)
    pressing: bool = False  # it is worth a call


class Fetcher:
    def __init__(self, ledger: Ledger, appetites: Appetites) -> None:
        self._ledger = ledger
        self._appetites = appetites
        self.low_in_s = float("inf")  # until some device has less than the least buffer
        self.short = False  # one has less now, and it is only hours

    def orders(self, now: float, accounts: list[Account], outlooks: dict[Resource, Outlook]) -> dict[Account, Order]:
        """Also records on each account why it is not being asked."""
        orders = {account: Order() for account in accounts}
        ahead = horizons(self._ledger.preferences)
        queued = self._queued_flop(accounts, outlooks)
        self.low_in_s, self.short = float("inf"), False
        feeders = 0
        for account in accounts:
            account.fetch = {}
        for resource, outlook in outlooks.items():
            appetites = []
            for account in accounts:
                found = self._refusal(now, account, resource) or self._appetites.of(
                    now, account, resource, outlook, ahead, feeders if resource == CPU else 0
                )
                if isinstance(found, r.Reason):
                    account.fetch[resource] = found
                else:
                    appetites.append(found)
            self._deal(now, resource, outlook, appetites, queued, orders)
            lows = [appetite.dry_s - ahead[tier] for appetite in appetites for tier in (SOON, LEAST)]
            self.low_in_s = min([self.low_in_s, *(low for low in lows if low > 0)])
            self.short |= any(appetite.dry_s <= min(ahead[LEAST], AMPLE_S) for appetite in appetites)
            if resource != CPU and not rules.lends_cores(self._ledger.activity):
                feeders += max((self._feeders(now, resource, appetite) for appetite in appetites), default=0)
        return orders

    def _queued_flop(self, accounts: list[Account], outlooks: dict[Resource, Outlook]) -> dict[Account, float]:
        ledger, queued = self._ledger, dict.fromkeys(accounts, 0.0)
        for resource, outlook in outlooks.items():
            cards = [card for card in ledger.cards.values() if card.device.kind == resource]
            weight = sum(map(ledger.weight, cards)) / len(cards) if cards else ledger.machine.core_flops
            for program, backlog in outlook.backlogs.items():
                if program.account in queued:
                    queued[program.account] += (backlog.work_s + backlog.held_s) * weight
        return queued

    def _refusal(self, now: float, account: Account, resource: Resource) -> r.Reason | None:
        project, activity = account.project, self._ledger.activity
        pause, backoff = rules.general_pause(activity, on_gpu=resource != CPU), account.backoffs.get(resource)
        if project.suspended or project.no_new_work:
            return r.ProjectSuspended() if project.suspended else r.NoNewWork()
        if resource in project.barred:
            return r.Barred(project.barred[resource])
        if project.own_apps and not account.supply(resource).known:
            return r.Barred(Bar.NO_APPS)
        if pause and pause.pause.endless:
            return pause
        if activity.network and not account.ordered:
            return r.NetworkPaused(activity.network)
        if self._ledger.preferences.disk_full or account.stalled:
            return r.TransfersStalled() if account.stalled else r.DiskFull()
        return r.BackedOff(backoff.until - now) if backoff and now < backoff.until else None

    def _feeders(self, now: float, resource: Resource, appetite: Appetite) -> int:
        """The CPU that a project's tasks will take on the idle cards.

        Until it has said, that is a core for each, but not the last core unless there are two cards to a core.
        """
        if not appetite.most or _wait_s(now, appetite.account, resource) > SLOW_CALL_S:
            return 0
        spot, idle = appetite.offers[0].spots[0], appetite.idle
        if not appetite.offers[0].program.app:
            return int(WHOLE * min(idle, max(self._ledger.machine.cores - 1, idle / 2)))
        return int(spot.takes.get(self._ledger.pools.cores, 0) * idle / spot.width)

    def _deal(
        self,
        now: float,
        resource: Resource,
        outlook: Outlook,
        appetites: list[Appetite],
        queued: dict[Account, float],
        orders: dict[Account, Order],
    ) -> None:
        waits = {appetite: _wait_s(now, appetite.account, resource) for appetite in appetites}
        in_time = [appetite for appetite in appetites if waits[appetite] <= appetite.dry_s]
        regular = [appetite for appetite in in_time if not appetite.backup]
        preferences = self._ledger.preferences
        keep_to_pace(now, regular, outlook, horizons(preferences)[-1])
        coming = any(
            appetite.most and appetite.wants[SOON].tasks and waits[appetite] <= max(appetite.dry_s, SLOW_CALL_S)
            for appetite in appetites
            if not appetite.backup
        )
        backups = [] if coming else self._backups(now, outlook, in_time, list(orders))
        soon = _share_out(now, regular + backups, SOON, queued)
        least = _share_out(
            now, [each for each in regular if each.due > each.safe or _worth_a_call(each)], LEAST, queued
        )
        top_up_s = horizons(preferences)[-1] - preferences.extra_buffer_s / TOP_UPS
        whole = (
            _share_out(now, regular, WHOLE_BUFFER, queued) if any(each.dry_s <= top_up_s for each in regular) else {}
        )
        for appetite in appetites:
            account, order = appetite.account, orders[appetite.account]
            tasks = max(parts.get(appetite, 0) for parts in (soon, least, whole))
            idle = appetite.idle > 0 and appetite in soon
            pressing = idle or ((appetite in least or appetite in soon) and _worth_a_call(appetite))
            pressing = pressing or (tasks > 0 and not appetite.tasks)
            if appetite.cramped >= max(tasks, 1) and self._is_owed(now, appetite, outlook):
                tasks, pressing = appetite.cramped, pressing or appetite.cramped > 2 * (appetite.tasks - 1)
            tasks = max(tasks, self._ordered(appetite))
            account.fetch[resource] = _why_not(now, appetite, tasks)
            if tasks:
                order.asks[resource] = ask = _ask(resource, appetite, tasks, outlook)
                order.reasons[resource] = r.Asking(tasks, ask.instances)
                order.pressing |= pressing

    def _backups(self, now: float, outlook: Outlook, able: list[Appetite], accounts: list[Account]) -> list[Appetite]:
        """Those that may be asked. A call under way may bring work, and a mere guess does not show a device idling.

        One that shares a card does not top it up while others wait, or it would never leave that card.
        """
        if any(each.call and now < each.call.at + SLOW_CALL_S and each.project.share > 0 for each in accounts):
            return []
        here = [(program, backlog) for program, backlog in outlook.backlogs.items() if backlog.tasks]
        sure = all(program.estimates.lessons and not backlog.waiting for program, backlog in here)
        waited = any(backlog.waiting and program.account.project.share > 0 for program, backlog in here)
        backups = [appetite for appetite in able if appetite.backup and (sure or appetite.idle)]
        return [each for each in backups if not (waited and each.cards and each.tasks and each.idle < 1)]

    def _is_owed(self, now: float, appetite: Appetite, outlook: Outlook) -> bool:
        """To begin a turn takes a greater debt than to go on with one."""
        account = appetite.account
        turn_s = appetite.cramped * appetite.task_s + self._ledger.preferences.time_slice_s * appetite.width
        own = account.level(now, 0.0 if appetite.tasks else 2 * turn_s * appetite.weight)
        rivals = {program.account for program, backlog in outlook.backlogs.items() if backlog.work_s} - {account}
        return not appetite.backup and any(rival.level(now) > own for rival in rivals)

    def _ordered(self, appetite: Appetite) -> int:
        """The tasks that a call on the user's order asks for, whoever's turn it is."""
        account, preferences = appetite.account, self._ledger.preferences
        if not account.ordered or account.project.share <= 0:
            return 0
        if account.errand is Errand.ATTACH:
            return int(not (account.tasks or preferences.minimal_work))
        return appetite.most if preferences.fetch_on_update else 0


def _wait_s(now: float, account: Account, resource: Resource) -> float:
    """Until work from the project can be counted on."""
    if call := account.call:
        if now >= call.at + SLOW_CALL_S:
            return float("inf") if account.failures else 2 * (now - call.at)
        return 0.0 if resource in call.asks else SLOW_CALL_S
    if now >= account.not_before:
        return 0.0
    return float("inf") if account.failures else account.not_before - now


def _worth_a_call(appetite: Appetite) -> bool:
    """A project that is held below the least buffer is not called again for each task that it may add."""
    return appetite.most >= min(appetite.wants[LEAST].tasks, appetite.tasks / 2)


def _share_out(now: float, appetites: list[Appetite], tier: int, queued: dict[Account, float]) -> dict[Appetite, int]:
    appetites = [appetite for appetite in appetites if appetite.wants[tier].tasks and (appetite.most or appetite.due)]
    if not appetites:
        return {}
    work_s = max(appetite.wants[tier].work_s for appetite in appetites)
    devices = max(appetite.wants[tier].devices for appetite in appetites)
    parts: dict[Appetite, int] = {}

    def bid(number: int) -> tuple[tuple[bool, float], int, int]:
        appetite = appetites[number]
        has = parts.get(appetite, 0)
        most = min(appetite.most if tier == SOON else appetite.due, appetite.wants[tier].tasks)
        handful = min(ceil(most / HANDFULS), most - has)
        more_flop = queued[appetite.account] + (has + handful / 2) * appetite.task_s * appetite.weight
        return appetite.account.level(now, more_flop), number, handful

    bids = [bid(number) for number in range(len(appetites))]
    heapify(bids)
    while bids and (work_s > 0 or devices > 1e-6):
        _, number, handful = heappop(bids)
        if handful:
            appetite = appetites[number]
            parts[appetite] = parts.get(appetite, 0) + handful
            work_s, devices = work_s - handful * appetite.task_s, devices - handful * appetite.width
            heappush(bids, bid(number))
    return parts if tier == SOON else {each: min(tasks, each.safe) for each, tasks in parts.items() if each.safe}


def _why_not(now: float, appetite: Appetite, tasks: int) -> r.Reason:
    account = appetite.account
    if not appetite.most:
        return appetite.limit
    if unreachable := account.unreachable(now):
        return unreachable
    if appetite.backup:
        return r.Backup() if account.project.share <= 0 else r.FeedsGpus()
    return appetite.limit if tasks else r.NotItsTurn()


def _ask(resource: Resource, appetite: Appetite, tasks: int, outlook: Outlook) -> Ask:
    """A server stops once it has passed the figure, so half a task less gets the right number."""
    return Ask(
        seconds=max(1.0, (tasks - 0.5) * appetite.server_s / outlook.fraction) if tasks > 1 else 1.0,
        instances=min(appetite.idle, tasks * appetite.width),
        delay_s=min(appetite.dry_s, outlook.late_s / max(outlook.devices, 1) / outlook.fraction),
        card=None if resource == CPU else _described(resource, appetite).id,
    )


def _described(resource: Resource, appetite: Appetite) -> Card:
    """Of the cards that need work, the model that last got some, else the best. Each empty reply tries another."""
    cards = appetite.cards or dict.fromkeys(card for spot in appetite.offers[0].spots for card in spot.cards)
    best = sorted(cards, key=lambda card: (card.device.capability or (0, 0), card.room_bytes, card.peak_flops))
    models = {card.device.model: card for card in best}
    supply = appetite.account.supply(resource)
    supply.models = len(models)
    if not supply.refusals and supply.described in models:
        return models[supply.described]
    return list(reversed(models.values()))[supply.refusals % len(models)]
