"""Hosts and their cards, and why one has no work. Pages go by id, so that rows stay put while hosts call."""

import time
from collections import Counter
from typing import Literal

import msgspec
from msgspec import Struct

from stoker._model.hosts import HostFacts
from stoker._server.board import paging
from stoker._server.desk.records import NotFoundError
from stoker._store import Database
from stoker._store.database import Row
from stoker._wording import serving
from stoker._wording.text import duration

_LATELY_S = 4 * 3600.0  # the longest that a host is told to wait before it calls again

_MOST_MODELS, _MOST_TASKS = 12, 100
_HOLDS = "FROM attempt WHERE host = host.id AND due_at IS NOT NULL"
_HOSTS = (
    "SELECT host.id, host.name, account.name, address, host.created_at, called_at, credit,"
    f" (SELECT count(*) {_HOLDS}), blocked, refusals, facts, account"
    " FROM host JOIN account ON account.id = account WHERE "
)
_KINDS = {
    "working": f"called_at >= ? AND EXISTS (SELECT 1 {_HOLDS})",
    "idle": f"called_at >= ? AND NOT EXISTS (SELECT 1 {_HOLDS})",
    "silent": "called_at < ?",
}
_HELD = (
    "SELECT job.id, job.name, batch.name, variant, stage, started_at, due_at FROM attempt JOIN job ON job.id = job"
    " JOIN batch ON batch.id = batch WHERE host = ? AND due_at IS NOT NULL ORDER BY attempt.id LIMIT ?"
)


class HostFilter(Struct, frozen=True):
    state: Literal["working", "idle", "silent"] | None = None
    search: paging.Text = ""  # a part of its name, its account's, or what it says of itself
    offset: paging.Offset = 0


class Host(Struct, frozen=True):
    id: int
    name: str
    account: str
    address: str
    created_at: float
    called_at: float
    credit: float
    tasks: int
    state: str
    why: list[str]  # it has no work, or no more
    advice: str
    facts: HostFacts


class Held(Struct, frozen=True):
    job: int
    job_name: str
    batch_name: str
    variant: str
    stage: str
    started_at: float
    due_at: float


class Story(Struct, frozen=True):
    host: Host
    held: list[Held]


class Fleet(Struct, frozen=True):
    """Of the hosts that have called lately."""

    cores: int
    cards: int
    models: list[tuple[str, int]]  # the commonest


class _Machine(Struct):
    """The part of a HostFacts that is summed, which is much quicker to read."""

    class Cards(Struct):
        kind: str
        model: str = ""
        count: int = 1

    cores: int = 1
    gpus: list[Cards] = []


def census(db: Database) -> dict[str, int]:
    since = time.time() - _LATELY_S
    query = "SELECT count(*) FROM host WHERE "
    return {state: db.execute(query + test, (since,)).fetchone()[0] for state, test in _KINDS.items()}


def fleet(db: Database) -> Fleet:
    cores, models, decoder = 0, Counter[str](), msgspec.json.Decoder(_Machine)
    for (facts,) in db.stream("SELECT facts FROM host WHERE called_at >= ?", (time.time() - _LATELY_S,)):
        machine = decoder.decode(facts)
        cores += machine.cores
        for cards in machine.gpus:
            models[cards.model or cards.kind] += cards.count
    return Fleet(cores, models.total(), models.most_common(_MOST_MODELS))


def page(db: Database, wanted: HostFilter) -> paging.Page[Host]:
    now, tests = time.time(), dict[str, object]()
    if wanted.state:
        tests[f"+{_KINDS[wanted.state]}"] = now - _LATELY_S  # the + keeps it off the index, which has another order
    if text := wanted.search.strip():
        tests["instr(lower(host.name || ' ' || account.name || ' ' || facts), lower(?)) > 0"] = text
    query = _HOSTS + " AND ".join([*tests, paging.clause("host.id", wanted.offset)])
    found = paging.cut(db.execute(query, [*tests.values()]).fetchall(), wanted.offset)
    return paging.Page([_host(now, row) for row in found.rows], found.earlier, found.later)


def story(db: Database, host: int) -> Story:
    if (row := db.execute(f"{_HOSTS} host.id = ?", (host,)).fetchone()) is None:
        raise NotFoundError(f"No host has the id {host}.")
    return Story(_host(time.time(), row), [Held(*each) for each in db.execute(_HELD, (host, _MOST_TASKS))])


def _host(now: float, row: Row) -> Host:
    called_at, tasks, (blocked, refusals, facts) = row[5], row[7], row[8:11]
    state = "silent" if called_at < now - _LATELY_S else "working" if tasks else "idle"
    why, advice = [words for _, words in msgspec.json.decode(refusals)], ""
    if blocked:
        why, advice = [serving.BLOCKED], serving.advise_blocked(row[11])
    elif state == "silent":
        why, advice = [f"It has not called for more than {duration(_LATELY_S)}."], serving.NOT_ASKING
    elif why:
        advice = serving.advise_host(why)
    elif state == "idle":
        why, advice = ["It has not asked for work lately."], serving.NOT_ASKING
    fields: Row = (*row[:8], state, why, advice, msgspec.json.decode(facts, type=HostFacts))
    return Host(*fields)
