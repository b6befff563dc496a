"""One call to a project's scheduler. Its reply is checked whole, and then applied whole or not at all."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from stoker._client.context import Context
from stoker._client.host import Disk, HostFacts
from stoker._client.log import Priority
from stoker._client.net.web import Web, WebError
from stoker._client.state import Project
from stoker._client.talk import asking, copies
from stoker._client.talk.jobs import Delivery
from stoker._client.talk.membership import apply_membership
from stoker._client.talk.outcome import Outcome
from stoker._client.talk.trickles import TrickleUp, pending_trickles
from stoker._client.talk.vetting import reply_problem
from stoker._model.errors import StateError
from stoker._model.projects import Ask, Errand, Resource
from stoker._wire.records import AppVersion, Result, VersionKey, name_of
from stoker._wire.reply import Named, Reply, UnreadableReply, read_reply
from stoker._wire.request import DiskReport, write_request
from stoker._wire.urls import LARGEST_MASTER_PAGE, scheduler_urls
from stoker._wording.text import count, duration, listing

_LARGEST_REPLY = 64 << 20  # a stoker server may send 512 tasks, each with 60,000 bytes of arguments
_FAILURES_TO_DOUBT_URLS = 3
_CLOCK_TOLERANCE_S = 300.0
_MOST_MESSAGES = 20
_TROUBLE = re.compile(
    r"account key|authenticator|support computers|\b(error|invalid|can't|cannot|down|maintenance)\b", re.IGNORECASE
)
_PURPOSES = {
    Errand.USER: "as the user asked",
    Errand.ATTACH: "to join the project",
    Errand.TRICKLE: "to pass on a task's message",
    Errand.PROJECT: "as the project asked",
    Errand.REPORT: "to report tasks",
    Errand.WORK: "to fetch work",
}


class _Failed(Exception):
    def __init__(self, problem: str, delay_s: float = 0.0) -> None:
        super().__init__(problem)
        self.delay_s = delay_s


class _Request(NamedTuple):
    body: bytes
    reports: Sequence[Result]
    trickles: Sequence[TrickleUp]
    wants_work: bool


class _Answered(NamedTuple):
    reply: Reply
    url: str
    clock_lead_s: float


class Scheduler:
    def __init__(self, context: Context, web: Web, host: HostFacts, disk: Disk) -> None:
        self._context = context
        self._web = web
        self._host = host
        self._disk = disk
        self._failures: Counter[str] = Counter()  # in a row, by project

    async def call(
        self, project: Project, errand: Errand, asks: Mapping[Resource, Ask], versions: Mapping[VersionKey, AppVersion]
    ) -> Outcome:
        """`versions` are those to list, with the user's settings applied. No answer makes it raise."""
        answered = None
        try:
            await self._find_schedulers(project, errand)
            request = await self._prepare(project, errand, asks, versions)
            answered = await self._send(project, request.body)
            self._vet(project, answered.reply)
        except _Failed as failure:
            self._failures[project.key] += 1
            self._context.log.say(f"Scheduler request failed: {failure}", project, Priority.ERROR)
            return Outcome(problem=str(failure), answered=answered is not None, delay_s=failure.delay_s)
        del self._failures[project.key]
        return self._apply(project, request, answered, versions)

    async def _find_schedulers(self, project: Project, errand: Errand) -> None:
        failures = self._failures[project.key]
        in_doubt = failures and (errand is Errand.USER or failures % _FAILURES_TO_DOUBT_URLS == 0)
        if project.facts.scheduler_urls and not in_doubt:
            return
        try:
            urls = scheduler_urls((await self._web.get(project.url, limit=LARGEST_MASTER_PAGE)).body)
            problem = f"{project.url} names no scheduler, so it may not be the address of a BOINC project"
        except WebError as error:
            urls, problem = [], f"cannot read the project's master page: {error}"
        if urls:
            project.facts.scheduler_urls = urls
            project.save(project.facts)
        elif not project.facts.scheduler_urls:
            raise _Failed(problem)

    async def _prepare(
        self, project: Project, errand: Errand, asks: Mapping[Resource, Ask], versions: Mapping[VersionKey, AppVersion]
    ) -> _Request:
        context = self._context
        usage = await self._disk.measure()
        trickles = await asyncio.to_thread(pending_trickles, project.folder)
        self._next_number(project)
        # To a server, idle devices alone ask for nothing.
        asks = {
            kind: replace(ask, seconds=max(ask.seconds, 1.0)) if ask.instances else ask for kind, ask in asks.items()
        }
        wanted = [name_of(kind) for kind, ask in asks.items() if ask.seconds > 0]
        reports = asking.due_reports(context, project)
        head = asking.head(context, project, self._host.platforms, asks)
        holdings = asking.holdings(project, reports, versions)
        holdings.trickles = [trickle.markup for trickle in trickles]
        holdings.disk_usage = DiskReport(
            d_boinc_used_total=usage.ours,
            d_boinc_used_project=usage.by_project.get(project.key, 0.0),
            d_project_share=usage.allowed * max(head.resource_share_fraction, 1 / len(context.state.projects)),
        )
        reporting = f"reporting {count(len(reports), 'task')}, " if reports else ""
        asking_for = f"asking for {listing(wanted, 9)} work" if wanted else "asking for no work"
        context.log.say(f"Sending scheduler request {_PURPOSES[errand]}: {reporting}{asking_for}", project)
        body = write_request(head, self._host.request_markup(asks), holdings)
        return _Request(body, reports, trickles, bool(wanted))

    def _next_number(self, project: Project) -> None:
        """It is stored first, since a server takes a host whose number goes back for a copy of another."""
        _check_attached(project)
        facts = project.facts
        facts.rpc_seqno = facts.rpc_seqno + 1 if facts.hostid else 0
        project.save(facts)
        try:
            self._context.state.commit()
        except StateError as error:
            raise _Failed(str(error)) from None

    async def _send(self, project: Project, body: bytes) -> _Answered:
        copies.keep_request(self._context.folder, project, body)
        failure = _Failed("the project has no scheduler")
        for url in project.facts.scheduler_urls:
            try:
                answer = await self._web.post(url, body, limit=_LARGEST_REPLY)
                now = time.time()
                _check_attached(project)
                copies.keep_reply(self._context.folder, project, answer.body)
                reply = await asyncio.to_thread(read_reply, answer.body, now)
            except WebError as error:
                failure = _Failed(str(error), failure.delay_s)
            except UnreadableReply as error:
                failure = _Failed(f"the reply was refused: {error}", max(error.delay_s, failure.delay_s))
            else:
                lead_s = now - answer.date if answer.date else 0.0
                return _Answered(reply, url, round(lead_s, -1) if abs(lead_s) > _CLOCK_TOLERANCE_S else 0.0)
        raise failure

    def _vet(self, project: Project, reply: Reply) -> None:
        _check_attached(project)
        if _tells_of_trouble(reply):
            self._show_messages(project, reply, settle=False)
            said = " ".join(message.text for message in reply.messages[:2])
            cause = "the project is down" if reply.project_is_down else "the project turned the request down"
            raise _Failed(f"{cause}: {said}" if said else cause, reply.request_delay)
        if problem := reply_problem(project, reply, self._context.options.unsigned_apps_ok):
            self._context.log.alert(f"A reply from this project was refused: {problem}", project, "refused")
            raise _Failed(f"the reply was refused: {problem}", reply.request_delay)
        self._context.log.settle("refused", project)

    def _apply(
        self, project: Project, request: _Request, answered: _Answered, versions: Mapping[VersionKey, AppVersion]
    ) -> Outcome:
        context, reply, now = self._context, answered.reply, time.time()
        prefs_changed = apply_membership(context, project, reply, answered.url, now)
        delivery = Delivery(context, project, self._host.platforms, versions)
        delivery.take(reply, now, answered.clock_lead_s)
        got = f": got {count(len(delivery.arrived), 'new task')}" if request.wants_work or delivery.arrived else ""
        context.log.say(f"Scheduler request completed{got}", project)
        self._show_messages(project, reply, settle=request.wants_work)
        if lead_s := answered.clock_lead_s:
            gap = f"{duration(abs(lead_s))} {'ahead of' if lead_s > 0 else 'behind'}"
            context.log.say(f"This computer's clock is {gap} the project's, so deadlines are moved to match", project)
        for trickle in request.trickles if reply.message_ack else ():
            with contextlib.suppress(OSError):
                trickle.path.unlink()
        reported = {result.name for result in request.reports}
        return Outcome(
            acknowledged=[result for result in _held(project, reply.acks) if result.name in reported],
            said="; ".join(message.text[:400].strip().removesuffix(".") for message in reply.messages[:4]),
            arrived=delivery.arrived,
            changed=delivery.changed,
            aborts=[result for result in _held(project, reply.aborts) if not result.ready_to_report],
            aborts_if_not_started=[r for r in _held(project, reply.aborts_if_not_started) if not r.ready_to_report],
            trickles=[(project.results[name], text) for name, text in reply.trickles if name in project.results],
            prefs_changed=prefs_changed,
            delay_s=reply.request_delay,
            call_back_s=reply.next_rpc_delay or None,
            clock_lead_s=answered.clock_lead_s,
            too_recent=reply.too_recent,
        )

    def _show_messages(self, project: Project, reply: Reply, *, settle: bool) -> None:
        """A notice that a request for work no longer brings is settled."""
        log, messages = self._context.log, reply.messages[:_MOST_MESSAGES]
        for message in messages:
            if not message.is_notice:
                log.say(message.text, project)
        notices = [message.text for message in messages if message.is_notice]
        for place in range(_MOST_MESSAGES):
            if place < len(notices):
                log.alert(notices[place], project, f"message {place}")
            elif settle:
                log.settle(f"message {place}", project)


def _tells_of_trouble(reply: Reply) -> bool:
    """A small server's "no work" has the same shape as a refusal, and only the words tell them apart."""
    return reply.project_is_down or (reply.is_refusal and any(_TROUBLE.search(each.text) for each in reply.messages))


def _check_attached(project: Project) -> None:
    if not project.attached:
        raise _Failed("the project has been removed")


def _held(project: Project, named: Iterable[Named]) -> list[Result]:
    return [project.results[name] for name in dict.fromkeys(each.name for each in named) if name in project.results]
