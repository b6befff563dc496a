"""How far each batch is, and when it will end.

The pace is that of the jobs which ended lately: in the shortest of a few spans that holds enough of them.
"""

import time
from typing import NamedTuple

from msgspec import Struct

from stoker._model.batch import JobState
from stoker._server.board.reader import Reader
from stoker._server.desk import reports
from stoker._server.desk.records import NotFoundError
from stoker._store import Database, Layout
from stoker._store.records import Counts
from stoker._store.served.views import why_not_taken
from stoker._wording.serving import advise_job

_SPANS_S = 600.0, 3600.0, 6 * 3600.0, 48 * 3600.0
_ENOUGH_JOBS = 20
_MOST_RESULTS = 3000
_SETTLED_S = 300.0  # between counts of a batch that has nothing left to do
_UNFINISHED = "EXISTS (SELECT 1 FROM job WHERE batch = batch.id AND state = '{}' AND number > 0)"
_HEADS = (
    "SELECT id, name, submitted_at, priority, (SELECT number FROM release WHERE id = batch.release),"
    f" served_spec = spec, {_UNFINISHED.format('waiting')} OR {_UNFINISHED.format('running')}"
    " FROM batch ORDER BY submitted_at DESC, id DESC"
)
_LAST = "SELECT max(number) FROM job WHERE batch = ? AND state = ?"
_COUNT = "SELECT count(*) FROM job WHERE batch = ? AND state = ? AND number <= ?"
_RECENT = """
    SELECT ended_at, started_at, job, (SELECT state FROM job WHERE id = recent.job) FROM (
        SELECT ended_at, started_at, job FROM attempt
        WHERE release IN (SELECT id FROM release WHERE batch = ?) AND ended_at > ? AND outcome <> 'stopped'
        ORDER BY ended_at DESC LIMIT ?
    ) AS recent
"""


class Head(NamedTuple):
    id: int
    name: str
    submitted_at: float
    priority: int
    version: int | None
    is_served: bool | None
    is_unfinished: bool


class Progress(Struct, frozen=True):
    id: int
    name: str
    submitted_at: float
    priority: int
    version: int | None  # None if it has only been run on this machine
    jobs: Counts
    jobs_per_s: float | None = None
    ends_at: float | None = None
    why: list[str] = []  # no job runs
    advice: str = ""


def heads(db: Database) -> list[Head]:
    """The one submitted last comes first."""
    return [Head(*row) for row in db.execute(_HEADS)]


async def head(reader: Reader, batch: int) -> Head:
    found = next((each for each in await reader.shared(heads) if each.id == batch), None)
    if found is None:
        raise NotFoundError(f"No batch has the id {batch}.")
    return found


async def of(reader: Reader, layout: Layout, batches: list[Head]) -> list[Progress]:
    under_way = await reader.shared(_under_way, layout)
    return [
        (under_way.get(each.id) or await reader.shared(_progress, layout, each))
        if each.is_unfinished
        else await reader.shared(_progress, layout, each, least_s=_SETTLED_S)
        for each in batches
    ]


def _under_way(db: Database, layout: Layout) -> dict[int, Progress]:
    return {each.id: _progress(db, layout, each) for each in heads(db) if each.is_unfinished}


def _progress(db: Database, layout: Layout, batch: Head) -> Progress:
    now = time.time()
    jobs = reports.status(db, layout, batch.name).jobs if batch.version is None else _counts(db, batch.id)
    facts = batch.id, batch.name, batch.submitted_at, batch.priority, batch.version, jobs
    if not (left := jobs.waiting + jobs.running):
        return Progress(*facts)
    if not batch.is_served:
        return Progress(*facts, why=[] if jobs.running else ["It is not served. `stoker submit` offers it to hosts."])
    rate = _pace(db, now, batch.id, _SPANS_S if jobs.running else _SPANS_S[:1])
    why = [] if jobs.running else why_not_taken(db, batch.id)
    return Progress(*facts, rate, rate and now + left / rate, why, advise_job(why))


def _counts(db: Database, batch: int) -> Counts:
    """Jobs are numbered from 1 with no gap, and sent in order. So the done ones need no counting, nor do those after
    the last that was sent, and this reads only the running, the failed, and those that wait again.
    """
    last = {state: db.execute(_LAST, (batch, state)).fetchone()[0] or 0 for state in JobState}
    total, sent = max(last.values()), max(number for state, number in last.items() if state is not JobState.WAITING)
    waiting, running, failed = (
        db.execute(_COUNT, (batch, state, sent)).fetchone()[0] for state in ("waiting", "running", "failed")
    )
    done = sent - waiting - running - failed
    return Counts(total=total, waiting=waiting + total - sent, running=running, done=done, failed=failed)


def _pace(db: Database, now: float, batch: int, spans_s: tuple[float, ...]) -> float | None:
    """Jobs a second, or None if none has ended."""
    rate = None
    for span_s in spans_s:
        rows = db.execute(_RECENT, (batch, now - span_s, _MOST_RESULTS)).fetchall()
        if jobs := {job for _, _, job, state in rows if state in ("done", "failed")}:
            is_cut = len(rows) == _MOST_RESULTS
            since = min(row[0] for row in rows) if is_cut else max(now - span_s, min(row[1] for row in rows))
            rate = len(jobs) / max(now - since, 1.0)
        if len(jobs) >= _ENOUGH_JOBS:
            break
    return rate
