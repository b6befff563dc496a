"""How one project stands: its use of the machine, its back-offs, and when it may and must be called.

A project is called for one thing at a time, and never before the server's delay has passed. A failed call doubles the
wait before the next, from a minute to four hours. A reply with no work for a resource doubles the wait before that
resource is asked for again. Each wait is shortened by up to a quarter, so that machines do not all call at once.
"""

from collections import deque
from dataclasses import dataclass, field
from math import log
from zlib import crc32

from stoker._model import reasons as r
from stoker._model.events import ReplyReceived, ReportReady
from stoker._model.projects import Ask, Backoff, Errand, Project, Resource, Standing
from stoker._model.units import DAY_S
from stoker._model.work import Task, TaskId

FIRST_RETRY_S = 60.0
LONGEST_RETRY_S = 4 * 3600.0
FIRST_BACKOFF_S = {True: 30.0, False: 120.0}  # by whether the project has served the resource
LONGEST_BACKOFF_S = {True: 3600.0, False: 1.0 * DAY_S}
LEAST_GAP_S = 5.0  # after a call that settled nothing, so that a faulty server is not called in a loop
REPORT_AFTER_S = 3600.0
MOST_REPORTS = 64
HALF_LIFE_S = 7.0 * DAY_S
RECENT_TASKS = 20

Level = tuple[bool, float]  # the lower, the more is owed; backups come last

_DECAY = log(2) / HALF_LIFE_S
_ERRANDS = list(Errand)  # the most pressing first


@dataclass(slots=True, eq=False)
class Call:
    errand: Errand
    asks: dict[Resource, Ask]
    at: float
    reports: tuple[TaskId, ...]
    served: set[Resource] = field(default_factory=set)
    owed: Errand | None = None  # asked for while this one was under way


@dataclass(slots=True, eq=False)
class Supply:
    """What a project has sent for one resource."""

    recent: deque[Task] = field(default_factory=lambda: deque(maxlen=RECENT_TASKS))
    known: bool = False  # it has a variant for it
    refusals: int = 0  # empty replies in a row
    models: int = 1  # how many different cards there are to describe to it
    described: str | None = None  # the model in the last request


@dataclass(slots=True, eq=False)
class Account:
    project: Project
    usage: float = 0.0
    usage_at: float = 0.0
    rate: float = 0.0  # the peak operations a second that its running tasks take
    failures: int = 0
    not_before: float = 0.0
    delayed_until: float = 0.0  # the part of it that the server asked for
    call_at: float | None = None
    errand: Errand | None = None
    ordered: bool = False  # the user wants a call, which has not been tried yet
    backoffs: dict[Resource, Backoff] = field(default_factory=dict)
    reports: dict[TaskId, float] = field(default_factory=dict)  # and when each is due
    call: Call | None = None
    stalled: bool = False
    tasks: int = 0
    supplies: dict[Resource, Supply] = field(default_factory=dict)
    dry: bool = False  # it was asked for work after its last task came, and sent nothing or failed
    fetch: dict[Resource, r.Reason] = field(default_factory=dict)
    problem: str = ""  # of its last call
    said: str = ""  # when it last answered a request for work
    stored: Standing = field(default_factory=Standing)

    def supply(self, resource: Resource) -> Supply:
        return self.supplies.get(resource) or self.supplies.setdefault(resource, Supply())

    def restore(self, standing: Standing) -> None:
        self.stored = standing
        self.usage, self.usage_at, self.failures = standing.usage, standing.usage_at, standing.failures
        self.not_before, self.call_at, self.errand = standing.not_before, standing.call_at, standing.errand
        self.delayed_until = 0.0 if standing.failures else standing.not_before
        self.backoffs = dict(standing.backoffs)

    def standing(self, now: float) -> Standing:
        return Standing(
            usage=self.usage_by(now),
            usage_at=now,
            failures=self.failures,
            not_before=self.not_before,
            call_at=self.call_at,
            errand=self.errand,
            backoffs=dict(self.backoffs),
        )

    def usage_by(self, now: float) -> float:
        kept: float = 0.5 ** (max(0.0, now - self.usage_at) / HALF_LIFE_S)
        return self.usage * kept + self.rate * (1 - kept)

    def level(self, now: float, more_flop: float = 0.0) -> Level:
        """Its usage for each unit of its share, were it to do that much more."""
        share = self.project.share
        return share <= 0, self.usage_by(now) / (share if share > 0 else 1) + self.rise(more_flop)

    def rise(self, flop: float) -> float:
        """Of its level, with that much work."""
        return flop * _DECAY / (self.project.share if self.project.share > 0 else 1)

    def set_rate(self, now: float, rate: float) -> None:
        self.usage, self.usage_at, self.rate = self.usage_by(now), now, max(0.0, rate)

    def owe(self, errand: Errand) -> None:
        self.errand = _first(self.errand, errand)
        if self.call:
            self.call.owed = _first(self.call.owed, errand)
        if errand in (Errand.USER, Errand.ATTACH):
            self.ordered = True
            self.backoffs.clear()
            self.not_before = min(self.not_before, self.delayed_until)

    def add_report(self, now: float, report: ReportReady, spare_s: float) -> None:
        self.reports[report.task] = now if report.urgent else min(now + REPORT_AFTER_S, report.deadline - spare_s)

    def report_at(self) -> float | None:
        if self.reports and (len(self.reports) >= MOST_REPORTS or not self.tasks):
            return 0.0
        return min(self.reports.values(), default=None)

    def due(self, now: float) -> Errand | None:
        """The call that is owed by now, whether or not work is wanted."""
        if self.errand:
            return self.errand
        if self.call_at is not None and now >= self.call_at:
            return Errand.PROJECT
        at = self.report_at()
        return Errand.REPORT if at is not None and now >= at else None

    def unreachable(self, now: float) -> r.Reason | None:
        if self.call:
            return r.Calling(self.call.errand)
        return r.Deferred(self.not_before - now, self.failures) if now < self.not_before else None

    def explain_fetch(self, now: float) -> dict[Resource, r.Reason]:
        """The recorded reasons, with the project's own words, and each wait counted from now."""
        reasons = dict(self.fetch)
        for resource, reason in reasons.items():
            if isinstance(reason, r.Deferred):
                reasons[resource] = r.Deferred(max(0.0, self.not_before - now), reason.failures, self.problem)
            elif isinstance(reason, r.BackedOff) and resource in self.backoffs:
                reasons[resource] = r.BackedOff(max(0.0, self.backoffs[resource].until - now), self.said)
        return reasons

    def begin_call(self, now: float, errand: Errand, asks: dict[Resource, Ask]) -> None:
        self.call, self.ordered = Call(errand, asks, now, tuple(self.reports)), False

    def end_call(self, now: float, reply: ReplyReceived) -> None:
        call, self.call = self.call, None
        for task in reply.acknowledged:
            self.reports.pop(task, None)
        if call is None:
            return
        self.not_before = self.delayed_until = now + reply.delay_s
        ignored = any(task in self.reports for task in call.reports)
        self.problem = reply.problem or ""
        if reply.problem is not None:
            self.failures, self.dry = self.failures + 1, True
            self._wait(now, self._jittered(now, _doubled(FIRST_RETRY_S, self.failures, LONGEST_RETRY_S)))
            return
        self.failures, self.errand = 0, call.owed
        self.call_at = None if reply.call_back_s is None else now + max(reply.call_back_s, LEAST_GAP_S)
        if reply.too_recent:
            self._wait(now, LEAST_GAP_S)
            return
        if ignored:
            self._wait(now, FIRST_RETRY_S)
        for resource in call.asks:
            self.said = reply.said
            if resource in call.served:
                self.backoffs.pop(resource, None)
                self.supply(resource).refusals = 0
            else:
                self._refused(now, resource)
                self.dry = not call.served

    def _wait(self, now: float, seconds: float) -> None:
        if not self.ordered:
            self.not_before = max(self.not_before, now + seconds)

    def _refused(self, now: float, resource: Resource) -> None:
        supply = self.supply(resource)
        supply.refusals += 1
        if self.ordered or (not supply.known and supply.refusals < supply.models):
            return  # another card may be more to its liking
        last_s = self.backoffs.get(resource, Backoff()).interval_s
        interval_s = min(2 * last_s or FIRST_BACKOFF_S[supply.known], LONGEST_BACKOFF_S[supply.known])
        self.backoffs[resource] = Backoff(now + self._jittered(now, interval_s), interval_s)

    def _jittered(self, now: float, seconds: float) -> float:
        return seconds * (1 - crc32(f"{self.project.id} {now!r}".encode(errors="replace")) / 2**34)


def _first(*errands: Errand | None) -> Errand | None:
    return min(filter(None, errands), key=_ERRANDS.index, default=None)


def _doubled(first_s: float, times: int, longest_s: float) -> float:
    return min(first_s * (1 << min(times - 1, 16)), longest_s)
