"""Gives a host new tasks. `dispatch` proposes numbers, the store finds the jobs, and only those are sent.

A batch may have fewer jobs for this host than it has waiting. Then the plan is made again with the true number, so
that other batches can fill the request.
"""

import functools
import random
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from stoker._dispatch import Grant, Offer, Plan, Refusal, Speed, Supply, dispatch
from stoker._dispatch.verdict import first_quorum
from stoker._model.hosts import WorkRequest
from stoker._model.refusals import (
    HasItsShare,
    HoldsTheMost,
    HookFailed,
    NotListed,
    OnCard,
    OverQuota,
    SizeUnknown,
    TooLate,
)
from stoker._model.tasks import Stage
from stoker._release.sheets import Sheet, sheet
from stoker._server.engine.editions import Edition
from stoker._server.engine.parcels import Parcels
from stoker._server.engine.traffic import Traffic
from stoker._store import Database
from stoker._store.served import stock
from stoker._store.served.life import give_up_job
from stoker._store.served.standings import Standing, standings
from stoker._store.served.stock import RETRY_PAUSE_S, Pick, Stock, Taker
from stoker._store.served.tasks import Parcel, Task, Terms
from stoker._wording.refusals import explain_for
from stoker._wording.text import printable

_NEAR_THE_END = 1000  # jobs; from here on a batch's results are reported at once
_LIMITS = (HasItsShare, HoldsTheMost, OverQuota, SizeUnknown, TooLate)
_NO_STANDING, _NO_SPEED = Standing(), Speed()
_LOT = random.SystemRandom()
_NO_INPUT = "its input file is no longer stored; submit the batch again, with a retry of its failed jobs"
_NONE_FOR_THIS_HOST = (
    "{}: the jobs that wait need a copy from another account, have just been taken, or have failed on this computer"
    f" or account and are kept for others for {RETRY_PAUSE_S / 60:g} minutes"
)

_explain_again = functools.lru_cache(maxsize=1024)(explain_for)  # hosts that are alike are refused alike


class Refused(NamedTuple):
    batch: int | None
    kind: str
    words: str
    secret: str = ""  # more words, for the project's owner alone
    is_limit: bool = False  # on how much the host gets of a batch that suits it


class Sending(NamedTuple):
    db: Database
    now: float
    taker: Taker
    parcels: Parcels
    traffic: Traffic

    def send(
        self, request: WorkRequest, shelf: list[tuple[Stock, Edition]], held: list[Task]
    ) -> tuple[Plan, list[Refused]]:
        known = standings(self.db, self.taker.host, [each.release for each, _ in shelf]) if shelf else {}
        counts: dict[tuple[int, int], int] = defaultdict(int)
        for task in held:
            counts[task.release, task.terms.version] += task.stage is Stage.OUT
        stocks = {each.batch: (each, edition) for each, edition in shelf}
        supply = {each.batch: self._supply(each, edition, known, counts) for each, edition in shelf}
        plan, picks = self._plan(request, supply, lambda batch: stocks[batch][0])
        for grant in plan.grants:
            edition = stocks[grant.supply.id][1]
            standing = known.get((edition.id, grant.offer.id), _NO_STANDING)
            self._send_some(edition, grant, [picks[edition.batch].pop(0) for _ in range(grant.count)], standing)
            self.traffic.note(self.now, edition.batch, self.taker.host)
        return plan, _refusals(plan, supply)

    def _plan(
        self, request: WorkRequest, supply: dict[int, Supply], stock_of: Callable[[int], Stock]
    ) -> tuple[Plan, dict[int, list[Pick]]]:
        """Corrects `supply` on the way."""
        picks: dict[int, list[Pick]] = {}
        while True:
            plan, fits = dispatch(self.now, request, list(supply.values())), True
            needs: dict[int, int] = defaultdict(int)
            for grant in plan.grants:
                needs[grant.supply.id] += grant.count
            for batch, count in needs.items():
                if len(picks.get(batch, ())) < count:
                    picks[batch] = stock.pick(self.db, self.now, stock_of(batch), self.taker, count)
                if len(picks[batch]) < count:
                    supply[batch], fits = replace(supply[batch], waiting=len(picks[batch])), False
            if fits:
                return plan, picks

    def _supply(
        self, each: Stock, edition: Edition, known: dict[tuple[int, int], Standing], held: dict[tuple[int, int], int]
    ) -> Supply:
        offers = []
        for place, version in enumerate(edition.release.versions):
            standing, speed = known.get((edition.id, place), _NO_STANDING), each.speeds.versions.get(place, _NO_SPEED)
            offer = Offer(
                id=place,
                version=version,
                hook=edition.hooks[place],
                speed=speed,
                host_speed=standing.speed,
                quota=standing.quota,
                held=held.get((edition.id, place), 0),
            )
            offers.append(offer)
        other_hosts, served_at = self.traffic.seen(each.batch, self.taker.host)
        return Supply(
            id=each.batch,
            name=edition.app,
            number=edition.number,
            policy=replace(edition.release.policy, priority=each.priority),
            offers=tuple(offers),
            waiting=each.waiting + each.copies,
            size=each.speeds.size,
            input_bytes=each.input_bytes,
            other_hosts=other_hosts,
            served_at=served_at,
        )

    def _send_some(self, edition: Edition, grant: Grant, picks: list[Pick], standing: Standing) -> None:
        """Jobs that are treated alike share a statement."""
        policy = edition.release.policy
        alike: dict[tuple[int | None, tuple[str, ...]], list[tuple[Parcel, Sheet]]] = {}
        for job, wanted, tried in picks:
            if its_sheet := self._sheet(edition, grant, job):
                # A job that has been out before may yet get a late result from a host that is not trusted.
                streak = 0 if tried else standing.streak
                quorum = None if wanted else first_quorum(policy, streak, _LOT.random() if streak else 0.0)
                alike.setdefault((quorum, its_sheet.outputs), []).append((job, its_sheet))
        span, variant = (self.now, self.now + policy.deadline_s), grant.offer.version.variant
        at_once = grant.supply.waiting <= _NEAR_THE_END or not standing.speed.samples
        for (quorum, outputs), jobs in alike.items():
            ids, terms = [job.id for job, _ in jobs], _terms(grant, outputs)
            stock.claim(self.db, ids, self.taker, quorum)
            tasks = stock.add_tasks(self.db, span, ids, self.taker, edition.id, variant, terms)
            for job, its_sheet in jobs:
                result = self.parcels.add(edition, job, its_sheet, terms, tasks[job.id])
                result.report_deadline, result.report_immediately = span[1], at_once

    def _sheet(self, edition: Edition, grant: Grant, job: Parcel) -> Sheet | None:
        """A job that cannot be sent is given up."""
        try:
            if job.work.file and job.md5 is None:
                raise ValueError(_NO_INPUT)
            return sheet(edition.release, grant.offer.version, job.work, job.name)
        except ValueError as error:
            give_up_job(self.db, self.now, job.id, f"it cannot be sent: {str(error).rstrip('.')}")
            return None


def _terms(grant: Grant, outputs: tuple[str, ...]) -> Terms:
    return Terms(
        version=grant.offer.id,
        usage=grant.usage,
        flops=grant.flops,
        fpops_est=grant.fpops_est,
        fpops_bound=grant.fpops_bound,
        outputs=outputs,
        own=grant.own,
    )


def _refusals(plan: Plan, supply: dict[int, Supply]) -> list[Refused]:
    batches = {each.name: batch for batch, each in supply.items()}
    barred = [
        Refused(batch, "NoneForThisHost", _NONE_FOR_THIS_HOST.format(each.name))
        for batch, each in supply.items()
        if not each.waiting
    ]
    # One with no batch says that no job waits.
    return barred + [_worded(each, batches.get(each.batch)) for each in plan.refusals if each.batch or not barred]


def _worded(refusal: Refusal, batch: int | None) -> Refused:
    reason = refusal.reason
    kind = type(reason.why if isinstance(reason, OnCard) else reason).__name__
    secret = printable(f" ({reason.hook}: {reason.error[:300]})") if isinstance(reason, HookFailed) else ""
    # A host's own list of apps may be long, and is like no other's.
    words = (explain_for if isinstance(reason, NotListed) else _explain_again)(refusal.batch, refusal.variant, reason)
    return Refused(batch, kind, words, secret, isinstance(reason, _LIMITS))
