"""Which host calls.

A host is known by its id, if that is the account's own and the number of the call has not gone back. A lower number
means a clone or a restored backup, which becomes a host of its own. One with no id is known by its `cpid`. A reply that
gives an id may be lost, so until a host has used its id, a call that would make another like it gets the same one.
An account has only so many: beyond them, a new host takes the place of the one that has been silent longest.
"""

from typing import NamedTuple

import msgspec

from stoker._model.hosts import HostFacts
from stoker._model.tasks import recent_credit
from stoker._store.database import Database, Row
from stoker._store.served.credit import Credit
from stoker._store.served.records import as_json, marks

MOST_HOSTS = 10_000  # of one account

Refusals = list[tuple[int | None, str]]  # a batch, or None, and words

_DESCRIPTION = "cpid", "name", "address", "facts", "refusals"
_COLUMNS = f"id, seqno, created_at, credit, recent_credit, credit_at, {', '.join(_DESCRIPTION)}"
_HOST = f"SELECT {_COLUMNS} FROM host WHERE account = ?"


class Visit(NamedTuple):
    account: int
    host: int  # as it says; 0 if it has no id
    seqno: int
    cpid: str
    shares_machine: bool  # with other clients, which may have the same cpid
    name: str
    address: str
    facts: HostFacts


class Caller(NamedTuple):
    id: int
    is_new_id: bool  # to the host
    created_at: float
    credit: Credit
    description: list[str]  # as it is stored


def identify(db: Database, now: float, visit: Visit) -> Caller:
    """Holds the host's row, so that its calls take turns. End the call with `record_call`."""
    row = db.execute(f"{_HOST} AND id = ? {db.for_update}", (visit.account, visit.host)).fetchone()
    is_new_id = row is None or visit.seqno < row[1]
    if is_new_id:
        db.lock(f"cpid {visit.account} {visit.cpid}")
        unused = "AND seqno < 0" if row or visit.shares_machine else ""
        query = f"{_HOST} AND cpid = ? AND cpid <> '' {unused} ORDER BY id DESC LIMIT 1 {db.for_update}"
        row = db.execute(query, (visit.account, visit.cpid)).fetchone()
        row = row or _given_up(db, visit.account) or _create(db, now, visit.account)
    host, _, created_at, total, recent, credit_at, *description = row
    return Caller(host, is_new_id, created_at, Credit(total, recent_credit(recent, now - credit_at)), description)


def record_call(db: Database, now: float, visit: Visit, host: Caller, refusals: Refusals | None) -> None:
    """What the call does not say, or says again, is not written."""
    facts = as_json(msgspec.structs.replace(visit.facts, cpu_features=()))
    said = visit.cpid, visit.name, visit.address, facts, "" if refusals is None else as_json(refusals)
    compared = zip(_DESCRIPTION, host.description, said, strict=True)
    news = {column: new for column, old, new in compared if new and new != old}
    db.execute(
        f"UPDATE host SET {''.join([f'{column} = ?, ' for column in news])}seqno = ?, called_at = ? WHERE id = ?",
        (*news.values(), -1 if host.is_new_id else max(visit.seqno, 0), now, host.id),
    )


def _given_up(db: Database, account: int) -> Row | None:
    if not db.execute("SELECT 1 FROM host WHERE account = ? LIMIT 1 OFFSET ?", (account, MOST_HOSTS - 1)).fetchone():
        return None
    row: Row | None = db.execute(f"{_HOST} ORDER BY called_at LIMIT 1 {db.skip_locked}", (account,)).fetchone()
    return row


def _create(db: Database, now: float, account: int) -> Row:
    row: Row = db.execute(
        "INSERT INTO host (account, cpid, seqno, name, address, created_at, called_at)"
        f" VALUES (?, '', -1, '', '', ?, ?) RETURNING {_COLUMNS}",
        (account, now, now),
    ).fetchone()
    return row


def hold_hosts(db: Database, hosts: set[int]) -> None:
    """For a transaction that changes several. It takes them before any job, as a call does, so none can deadlock."""
    if hosts and db.for_update:
        db.lock("hosts")
        db.execute(f"SELECT 1 FROM host WHERE id IN {marks(hosts)} ORDER BY id {db.for_update}", tuple(hosts))
