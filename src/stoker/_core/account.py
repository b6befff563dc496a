"""How one project stands: its use of the machine, its back-offs, and when it may and must be called.

A project is called for one thing at a time, and never before the server's delay has passed. A failed call doubles the
wait before the next, from a minute to four hours. A reply with no work for a resource doubles the wait before that
resource is asked for again. Each wait is shortened by up to a quarter, so that machines do not all call at once.
"""

from dataclasses import dataclass, field
from zlib import crc32

from stoker._model import reasons as r
from stoker._model.events import ReplyReceived, ReportReady
from stoker._model.projects import Ask, Backoff, Errand, Project, Resource, Standing
from stoker._model.work import TaskId

FIRST_RETRY_S = 60.0
LONGEST_RETRY_S = 4 * 3600.0
FIRST_BACKOFF_S = {True: 30.0, False: 600.0}  # by whether the project has served the resource
LONGEST_BACKOFF_S = {True: 3600.0, False: 86400.0}
LEAST_GAP_S = 5.0  # after a call that settled nothing, so that a faulty server is not called in a loop
REPORT_AFTER_S = 3600.0
REPORT_BY_S = 1800.0  # before the deadline, which leaves time for a few failed calls
MOST_REPORTS = 64
HALF_LIFE_S = 3 * 86400.0

_ERRANDS = list(Errand)  # the most pressing first


@dataclass(slots=True, eq=False)
class Call:
    errand: Errand
    asks: dict[Resource, Ask]
    reports: tuple[TaskId, ...]
    served: set[Resource] = field(default_factory=set)
    owed: Errand | None = None  # asked for while this one was under way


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
    backoffs: dict[Resource, Backoff] = field(default_factory=dict)
    reports: dict[TaskId, float] = field(default_factory=dict)  # and when each is due
    call: Call | None = None
    stalled: bool = False
    tasks: int = 0
    served: set[Resource] = field(default_factory=set)
    dry: bool = False  # it was asked for work after its last task came, and sent nothing or failed
    fetch: dict[Resource, r.Reason] = field(default_factory=dict)
    stored: Standing = field(default_factory=Standing)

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

    def set_rate(self, now: float, rate: float) -> None:
        self.usage, self.usage_at, self.rate = self.usage_by(now), now, max(0.0, rate)

    def owe(self, errand: Errand) -> None:
        self.errand = _first(self.errand, errand)
        if self.call:
            self.call.owed = _first(self.call.owed, errand)
        if errand in (Errand.USER, Errand.ATTACH):
            self.backoffs.clear()
            self.not_before = min(self.not_before, self.delayed_until)

    def add_report(self, now: float, report: ReportReady) -> None:
        spare_s = max(REPORT_BY_S, 86400.0 if report.deadline - now > 86400.0 else 0.0)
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
        return r.Deferred(self.not_before, self.failures) if now < self.not_before else None

    def end_call(self, now: float, reply: ReplyReceived) -> None:
        call, self.call = self.call, None
        if call is None:
            return
        for task in reply.acknowledged:
            self.reports.pop(task, None)
        self.not_before = self.delayed_until = now + reply.delay_s
        if reply.problem is not None:
            self.failures += 1
            wait_s = min(FIRST_RETRY_S * 2 ** min(self.failures - 1, 16), LONGEST_RETRY_S)
            self.not_before = max(self.not_before, now + self._jittered(now, wait_s))
            self.errand = _first(call.owed, Errand.PROJECT if call.errand is Errand.USER else self.errand)
            self.dry = True
            return
        self.failures, self.errand = 0, call.owed
        self.call_at = None if reply.call_back_s is None else now + max(reply.call_back_s, LEAST_GAP_S)
        ignored = [task for task in call.reports if task in self.reports]
        self.reports |= dict.fromkeys(ignored, now + FIRST_RETRY_S)
        if ignored or reply.too_recent:
            self.not_before = max(self.not_before, now + LEAST_GAP_S)
        for resource, ask in call.asks.items():
            if resource in call.served:
                self.backoffs.pop(resource, None)
            elif (ask.seconds or ask.instances) and not reply.too_recent:
                self._back_off(now, resource)
                self.dry = not call.served

    def _back_off(self, now: float, resource: Resource) -> None:
        served = resource in self.served
        last_s = self.backoffs.get(resource, Backoff()).interval_s
        interval_s = min(2 * last_s or FIRST_BACKOFF_S[served], LONGEST_BACKOFF_S[served])
        self.backoffs[resource] = Backoff(now + self._jittered(now, interval_s), interval_s)

    def _jittered(self, now: float, seconds: float) -> float:
        return seconds * (1 - crc32(f"{self.project.id} {now!r}".encode(errors="replace")) / 2**34)


def _first(*errands: Errand | None) -> Errand | None:
    return min(filter(None, errands), key=_ERRANDS.index, default=None)
