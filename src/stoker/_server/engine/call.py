"""One scheduler call, as one transaction: who calls, what it reports, what it has lost, and what it gets."""

import logging
from typing import NamedTuple

from stoker._dispatch import match
from stoker._model.hosts import WorkRequest
from stoker._model.plans import Usage
from stoker._model.tasks import Stage
from stoker._release.sheets import sheet
from stoker._server.engine.editions import Edition, Editions
from stoker._server.engine.parcels import Parcels
from stoker._server.engine.reports import take_reports
from stoker._server.engine.sending import Refused, Sending
from stoker._server.engine.traffic import Traffic
from stoker._store import Database, accounts
from stoker._store.served import callers, mail, stock, tasks
from stoker._store.served.callers import Caller, Visit
from stoker._store.served.chores import add_chore
from stoker._store.served.credit import account_credit
from stoker._store.served.life import advance_jobs, fail_task
from stoker._store.served.stock import Taker
from stoker._store.served.tasks import Task
from stoker._wire.reply import Membership, Message, Named, Reply, Trickle
from stoker._wire.request import Request
from stoker._wire.signatures import key_md5, verify
from stoker._wording.text import printable

REQUEST_DELAY_S = 1.0
MOST_RESENDS = 3

_BAD_KEY = '_("Invalid or missing account key.  To fix, remove and add this project.")'
_OTHER_KEY = '_("The project has changed its security key.  Please remove and add this project.")'
_BAD_KEY_DELAY_S = 3600.0
_RECALL_S = 15.0, 3600.0  # the least and the most, for a host that is short of work
_RECALLS_PER_S = 20  # that all such hosts make together
_BUSY_RECALLS = 4  # so many times as long for other hosts, which may have a task to abort
_MOST_REPORTS, _MOST_LOOKED_UP, _MOST_TRICKLES, _MOST_MESSAGES = 2000, 2000, 1000, 12
_MOST_RECORDED = 50
_UNTRUSTED = Refused(None, "UntrustedKey", "it holds a signing key that the project cannot vouch for")
_LONGEST_PREFERENCES = 64 << 10
_SETTINGS = "SELECT " + ", ".join(
    f"coalesce((SELECT value FROM setting WHERE name = '{name}'), '')"
    for name in ("project_name", "code_sign_key", "code_sign_key_signature")
)

log = logging.getLogger("stoker.server")


class Shared(NamedTuple):
    """What all calls to one process have in common."""

    public_url: str
    secret: str
    editions: Editions
    traffic: Traffic


class Call:
    def __init__(self, db: Database, now: float, shared: Shared, request: Request, work: WorkRequest) -> None:
        self.reply = Reply(request_delay=REQUEST_DELAY_S)
        self.made_chores = self.is_known = False
        self.succeeded = self.failed = 0  # reports that were new
        self.refusals: list[Refused] | None = None  # None if work was not looked for
        self._db, self._now, self._shared, self._request, self._work = db, now, shared, request, work
        self._editions = shared.editions
        self._parcels = Parcels(self.reply, shared.public_url, shared.secret)

    def serve(self, address: str) -> "Call":
        db, reply, head = self._db, self.reply, self._request.caller
        reply.project_name, key, key_signature = db.execute(_SETTINGS).fetchone()
        if (account := accounts.authenticate(db, head.authenticator)) is None:
            reply.messages, reply.request_delay = [Message(_BAD_KEY, is_notice=True)], _BAD_KEY_DELAY_S
            return self
        self.is_known = True
        facts, cpid = self._work.host, self._request.cpid
        name = printable(" ".join(facts.name.split()))[:80]
        visit = Visit(account.id, head.hostid, head.rpc_seqno, cpid, head.allow_multiple_clients, name, address, facts)
        host = callers.identify(db, self._now, visit)
        self._tell_of_account(account, host)
        self._exchange_preferences(account)
        trusts_us = self._offer_key(key, key_signature)
        self._take_trickles(account.id)
        self._take_reports(account.id)
        held = self._reconcile(account.id, host.id, trusts_us)
        self._hand_over_trickles(host.id, held)
        is_short = bool(reply.results)  # of what it asked for, which comes with the next call
        if not trusts_us:
            self.refusals = [_UNTRUSTED]
        elif self._work.wants and not reply.results:
            taker = Taker(host.id, account.id, f"host {host.id} ({name})" if name else f"host {host.id}")
            is_short = self._send(taker, held)
        said = [(each.batch, each.words + each.secret) for each in (self.refusals or [])[:_MOST_RECORDED]]
        callers.record_call(db, self._now, visit, host, None if self.refusals is None else said)
        crowd = self._shared.traffic.note(self._now, None, host.id)
        recall_s = min(max(crowd / _RECALLS_PER_S, _RECALL_S[0]), _RECALL_S[1])
        reply.next_rpc_delay = recall_s if is_short else recall_s * _BUSY_RECALLS
        del reply.messages[_MOST_MESSAGES:]
        return self

    def _tell_of_account(self, account: accounts.Account, host: Caller) -> None:
        credit = account_credit(self._db, self._now, account.id)
        self.reply.hostid = host.id if host.is_new_id else 0
        self.reply.membership = Membership(
            userid=account.id,
            user_name=account.name,
            user_total_credit=credit.total,
            user_expavg_credit=credit.recent,
            user_create_time=account.created_at,
            email_hash=account.email_hash or None,
            cross_project_id=None if account.weak else account.cross_project_id,
            host_total_credit=host.credit.total,
            host_expavg_credit=host.credit.recent,
            host_create_time=host.created_at,
        )

    def _exchange_preferences(self, account: accounts.Account) -> None:
        """The newer global ones win. A weak key cannot change the account's."""
        theirs, theirs_at = self._request.preferences, self._request.preferences_at
        self.reply.project_preferences = account.project_preferences or None
        if account.preferences_at > theirs_at:
            self.reply.global_preferences = account.global_preferences
        elif (
            account.preferences_at < theirs_at <= self._now and not account.weak and len(theirs) <= _LONGEST_PREFERENCES
        ):
            accounts.set_global_preferences(self._db, account.id, theirs, theirs_at)

    def _offer_key(self, key: str, signature: str) -> bool:
        """Returns whether the host will run what the project has signed, or needs none of it."""
        held, key = self._request.caller.code_sign_key, key.strip()
        if not key or held.split() == key.split():
            return True
        if not held or verify(held, key_md5(key), signature):
            self.reply.code_sign_key, self.reply.code_sign_key_signature = key, signature if held else ""
            return True
        if not self._work.host.anonymous:
            self.reply.messages.append(Message(_OTHER_KEY, is_notice=True))
        return self._work.host.anonymous

    def _take_trickles(self, account: int) -> None:
        for each in self._request.trickles[-_MOST_TRICKLES:]:
            task = self._editions.task_named(self._db, each.result_name)
            if task and task.account == account and task.stage.is_open:
                mail.receive_trickle(self._db, self._now, task.id, each.sent_at, each.variety, each.text)
        self.reply.message_ack = bool(self._request.trickles)

    def _hand_over_trickles(self, host: int, held: list[Task]) -> None:
        if held and (owed := mail.take_trickles(self._db, host)):
            names = {task.id: self._editions.name_of(self._db, task) for task in held}
            self.reply.trickles = [Trickle(names[task], text) for task, text in owed if task in names]

    def _take_reports(self, account: int) -> None:
        """Those past the bound come again."""
        claims = self._request.claims[:_MOST_REPORTS]
        answers, self.succeeded, self.failed = take_reports(self._db, self._now, self._editions, account, claims)
        self.made_chores |= bool(self.succeeded or self.failed)
        for name, acknowledged, refusal in answers:
            if acknowledged:
                self.reply.acks.append(Named(name=name))
            if refusal:
                shown = printable(name[:100]) or "a task with no name"
                self.reply.messages.append(Message(f"The report of {shown} was refused: {refusal}.", False))

    def _reconcile(self, account: int, host: int, trusts_us: bool) -> list[Task]:
        """Send again what the host has lost, and abort what it should not have. Returns what it has besides."""
        awaited = {self._editions.name_of(self._db, task): task for task in tasks.awaited_tasks(self._db, host)}
        if self._request.held is None:
            return list(awaited.values())
        present = {*self._request.held, *(claim.name for claim in self._request.claims)}
        for name in awaited:
            if name not in present:
                self._resend(name, trusts_us)
        held = dict.fromkeys(self._request.held)
        strange = [name for name in held if name not in awaited][:_MOST_LOOKED_UP]
        known = self._editions.tasks_named(self._db, strange) | awaited
        for name in (*filter(held.__contains__, awaited), *strange):
            task = known.get(name)
            if task is None or task.account != account or task.due_at is None:
                self.reply.aborts.append(Named(name=name))
            elif task.spare or task.stage is Stage.LATE:
                self.reply.aborts_if_not_started.append(Named(name=name))
        return [task for name, task in awaited.items() if name in present]

    def _resend(self, name: str, trusts_us: bool) -> None:
        db, now = self._db, self._now
        task = self._editions.task_named(db, name, lock=True)
        if task is None or task.due_at is None:  # it has just ended
            return
        edition = self._editions.get(db, task.release)
        if task.stage is Stage.LATE:
            fail_task(db, now, task, "it passed its deadline, and its host has lost it")
        elif task.spare or not (trusts_us and self._can_take(edition, task)):
            fail_task(db, now, task, "its host has lost it, and it cannot be sent again", job=False, host=False)
        elif task.resends >= MOST_RESENDS:
            fail_task(db, now, task, f"it was sent {task.resends + 1} times, and its host never took it")
        else:
            job, terms = tasks.parcels(db, [task.job])[task.job], task.terms
            its_sheet = sheet(edition.release, edition.release.versions[terms.version], job.work, job.name)
            result = self._parcels.add(edition, job, its_sheet, terms, task.id)
            result.report_deadline, result.report_immediately = now + edition.release.policy.deadline_s, True
            tasks.record_resend(db, task.id, result.report_deadline)
            return
        advance_jobs(db, now, [task.job], self._editions.policy(db, task))
        add_chore(db, now, task.job)
        self.made_chores = True

    def _can_take(self, edition: Edition, task: Task) -> bool:
        host, terms = self._work.host, task.terms
        if own := terms.own:
            listed = {(each.app, each.number, each.platform, each.plan_class) for each in self._work.versions}
            return host.anonymous and (own.app, own.number, own.platform, own.plan_class) in listed
        version = edition.release.versions[terms.version]
        if host.anonymous or version.platform not in host.platforms:
            return False
        return isinstance(match(version.plan_class, host, edition.hooks[terms.version]), Usage)

    def _send(self, taker: Taker, held: list[Task]) -> bool:
        """Returns whether some device that asked has got nothing."""
        shelf = [(each, self._editions.get(self._db, each.release)) for each in stock.stocks(self._db)]
        sending = Sending(self._db, self._now, taker, self._parcels, self._shared.traffic)
        plan, self.refusals = sending.send(self._work, shelf, held)
        is_short = not self._work.wants.keys() <= {grant.usage.resource for grant in plan.grants}
        for each in self.refusals:
            if is_short or each.is_limit:
                self.reply.messages.append(Message(each.words, is_notice=False))
            if each.secret and self._shared.traffic.may_log(self._now, each.batch):
                log.warning("Host %d was refused. %s%s", taker.host, each.words, each.secret)
        return is_short
