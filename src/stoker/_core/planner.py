"""When the forecast is made again, and when projects are called.

A forecast costs as much as there are tasks, so it is kept until it is out of date: tasks have come, a setting or a card
has changed, a device has fallen idle, an eighth of the tasks have ended, or twenty minutes have passed. Calls are
reconsidered with each forecast, and whenever one ends, falls due or becomes possible.

With enough work in hand and the deadlines far off, all is at ease: a forecast lasts for up to an hour or a third of the
tasks, and a call to report goes by the last one.
"""

from stoker._core import fetch, rules
from stoker._core.account import Account
from stoker._core.forecast import AWAY_S, GUARD_S, Forecaster, Outlook
from stoker._core.ledger import Ledger
from stoker._core.outbox import Outbox
from stoker._core.roster import Roster
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.commands import ContactProject, StandingChanged
from stoker._model.projects import Errand, Resource
from stoker._model.work import WHOLE

FORECAST_S = 1200.0
LONGEST_FORECAST_S = 3600.0
LEAST_FORECAST_S = 10.0
FRESH_S_PER_TASK = 0.002  # a forecast younger than this will do for a call
STALE_PART = 8
STALE_PART_AT_EASE = 3
STORE_USAGE_S = 3600.0

_WILL_BE_ASKED = (r.Asking, r.Calling, r.Deferred, r.BackedOff, r.NotItsTurn, r.Backup)


class Planner:
    def __init__(
        self, ledger: Ledger, roster: Roster, forecaster: Forecaster, fetcher: fetch.Fetcher, outbox: Outbox
    ) -> None:
        self._ledger = ledger
        self._roster = roster
        self._forecaster = forecaster
        self._fetcher = fetcher
        self._outbox = outbox
        self._outlooks: dict[Resource, Outlook] = {}
        self._orders: dict[Account, fetch.Order] = {}
        self._at_ease = False
        self._made_at = self._reviewed_at = self._remake_at = float("-inf")
        self._review = False
        self._changes = 0
        self._facts: object = None
        self._idle: object = None

    def outdate(self) -> None:
        self._remake_at = float("-inf")

    def note(self, *, surprise: bool = False) -> None:
        """One task has ended or changed."""
        self._changes += 1
        if self._changes * (STALE_PART_AT_EASE if self._at_ease else STALE_PART) >= len(self._roster.entries):
            self.outdate()
        elif surprise:
            self._remake_at = min(self._remake_at, self._made_at + self._fresh_s())

    def hear(self, now: float, event: e.ContactAsked | e.ReportReady | e.ReplyReceived | e.TransfersChanged) -> None:
        if (account := self._roster.accounts.get(event.project)) is None:
            return  # it was removed meanwhile
        match event:
            case e.ContactAsked():
                account.owe(event.errand)
                self._review = True
            case e.ReportReady():
                away = 1 - rules.availability(self._ledger.activity, on_gpu=False)
                account.add_report(now, event, 2 * (GUARD_S + AWAY_S * away))
            case e.ReplyReceived():
                call = account.call
                self._review |= not call or bool(call.asks or event.problem) or call.at <= self._reviewed_at
                account.end_call(now, event)
            case e.TransfersChanged():
                account.stalled = event.stalled
                self.outdate()

    def look_ahead(self, now: float) -> bool:
        """Before placement. Returns whether it made a new forecast."""
        facts, self._facts = self._facts, self._usable()
        self._review |= any(self._stirs(now, account) for account in self._roster.accounts.values())
        aged = self._review and now > self._made_at + self._fresh_s()
        if not (aged or facts != self._facts or not self._made_at <= now < self._remake_at):
            return False
        self._remake(now)
        return True

    def look_again(self, now: float) -> bool:
        """After placement, which may have left devices idle."""
        ledger = self._ledger
        cores = (min(ledger.pools.cores.limit, ledger.pools.cpus.limit) - ledger.used.cpus) // WHOLE
        cards = tuple((card.id, card.load) for card in ledger.cards.values() if card.load < WHOLE * 0.95)
        before, self._idle = self._idle, (max(0, cores), cards)
        if before == self._idle or not (cores > 0 or cards):
            return False
        self._remake(now)
        return True

    def call(self, now: float) -> None:
        if not self._review:
            for account in self._roster.accounts.values():
                if (errand := account.due(now)) and self._may_call(now, account):
                    self._contact(now, account, errand, self._orders.pop(account, fetch.Order()))
            return
        self._review, self._reviewed_at = False, now
        accounts = list(self._roster.accounts.values())
        self._orders = self._fetcher.orders(now, accounts, self._outlooks)
        for account, order in list(self._orders.items()):
            errand = account.due(now) or (Errand.WORK if order.pressing else None)
            if errand and self._may_call(now, account):
                self._contact(now, account, errand, self._orders.pop(account))
        spare_s = min(outlook.spare_s for outlook in self._outlooks.values())
        self._at_ease = not self._fetcher.short and spare_s > 2 * LONGEST_FORECAST_S
        slice_s = self._ledger.preferences.time_slice_s
        lasts_s = min(LONGEST_FORECAST_S, slice_s) if self._at_ease else min(FORECAST_S, slice_s / 2)
        self._remake_at = min(self._remake_at, max(self._made_at + max(LEAST_FORECAST_S, lasts_s), now + 1))
        low_at = self._made_at + max(LEAST_FORECAST_S, self._fresh_s(), self._fetcher.low_in_s)
        self._remake_at = min(self._remake_at, max(low_at, now + 1))

    def store(self, now: float, *, usage_too: bool = False) -> None:
        for project, account in self._roster.accounts.items():
            stored = account.stored
            kept = stored.failures, stored.not_before, stored.call_at, stored.errand, stored.backoffs
            changed = kept != (account.failures, account.not_before, account.call_at, account.errand, account.backoffs)
            used = account.usage_at > stored.usage_at or (account.rate > 1 and now > stored.usage_at)
            old = now == self._made_at and now >= stored.usage_at + STORE_USAGE_S
            if changed or (used and (usage_too or old)):
                account.stored = account.standing(now)
                self._outbox.changes.append(StandingChanged(project, account.stored))

    def wake_at(self, now: float) -> float:
        times = [self._remake_at]
        for account in self._roster.accounts.values():
            times += [*_openings(account), *filter(None, (account.call_at, account.report_at()))]
        return min(at for at in times if at > now)

    def idle(self) -> bool:
        for account in self._roster.accounts.values():
            reasons = account.fetch.values()
            unasked = any(isinstance(reason, r.Deferred) and not reason.failures for reason in reasons)
            askable = any(
                isinstance(reason, _WILL_BE_ASKED) or (isinstance(reason, r.NetworkPaused) and not reason.pause.endless)
                for reason in reasons
            )
            if account.call or account.errand or account.reports or (askable and (unasked or not account.dry)):
                return False
        return True

    def _fresh_s(self) -> float:
        return FRESH_S_PER_TASK * len(self._roster.entries)

    def _usable(self) -> object:
        """The facts that change without an event of their own, as coarsely as a forecast cares."""
        ledger = self._ledger
        cards = [(type(card.out_of_use()), card.room_bytes >> 28) for card in ledger.cards.values()]
        failing = [(program, program.streak.until) for program in ledger.programs.values() if program.failing]
        ram = ledger.ram_room_bytes * STALE_PART // max(1, ledger.machine.ram_bytes)
        return cards, failing, ram

    def _remake(self, now: float) -> None:
        preferences = self._ledger.preferences
        self._outlooks = self._forecaster.forecast(now, fetch.horizons(preferences)[-1] + LONGEST_FORECAST_S)
        self._made_at, self._changes, self._review = now, 0, True
        self._remake_at = now + LONGEST_FORECAST_S

    def _may_call(self, now: float, account: Account) -> bool:
        return not account.unreachable(now) and (account.ordered or not self._ledger.activity.network)

    def _stirs(self, now: float, account: Account) -> bool:
        for at in _openings(account):
            if self._reviewed_at < at <= now:
                return True
        errand = account.due(now)
        return bool(errand) and not (self._at_ease and errand is Errand.REPORT) and self._may_call(now, account)

    def _contact(self, now: float, account: Account, errand: Errand, order: fetch.Order) -> None:
        account.begin_call(now, errand, order.asks)
        account.fetch |= order.reasons
        for resource, ask in order.asks.items():
            if ask.card:
                account.supply(resource).described = self._ledger.cards[ask.card].device.model
        self._outbox.commands.append(ContactProject(account.project.id, errand, order.asks, reason=r.Calling(errand)))


def _openings(account: Account) -> list[float]:
    """When the project can be asked again, or its part goes to others."""
    slow = [account.call.at + fetch.SLOW_CALL_S] if account.call else []
    return [account.not_before, *slow, *(backoff.until for backoff in account.backoffs.values())]
