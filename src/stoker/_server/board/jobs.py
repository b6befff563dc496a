"""A page of a batch's jobs, and one job with its tasks."""

from msgspec import Struct

from stoker._model.batch import JobState
from stoker._server.board import paging
from stoker._server.desk import records, reports
from stoker._store import Database, Site
from stoker._store.served.views import why_job, why_jobs
from stoker._wording.serving import advise_job

_MOST_TASKS, _MOST_OUTPUTS = 30, 200
_LINES = "SELECT number, id, name, state, verdict FROM job WHERE batch = ? AND state = ? AND "
_TASKS = (
    "SELECT attempt.id, host, place, variant, stage, outcome, detail, started_at, ended_at, due_at, credit,"
    " (SELECT text FROM stderr WHERE task = attempt.id) FROM attempt WHERE job = ? ORDER BY id DESC LIMIT ?"
)


class JobFilter(Struct, frozen=True):
    state: JobState | None = None
    search: paging.Text = ""  # a part of the name, or the number
    offset: paging.Offset = 0


class Line(Struct, frozen=True):
    number: int
    id: int
    name: str
    state: str
    failure: str | None
    why: list[str]


class Task(Struct, frozen=True):
    id: int
    host: int | None  # None on the project's own machine
    place: str
    variant: str
    stage: str | None
    outcome: str | None
    detail: str | None
    started_at: float
    ended_at: float | None
    due_at: float | None
    credit: float | None
    stderr: str | None


class Story(Struct, frozen=True):
    job: records.Job
    more_outputs: int
    batch: int
    batch_name: str
    takes_orders: bool
    why: list[str]
    advice: str
    tasks: list[Task]  # the latest first


def page(db: Database, batch: int, wanted: JobFilter) -> paging.Page[Line]:
    test, values = "", list[object]()
    if text := wanted.search.strip():
        test = "(instr(lower(name), lower(?)) > 0 OR +number = ?) AND "
        values = [text, int(text) if text.isdecimal() and len(text) < 18 else 0]
    query = _LINES + test + paging.clause("number", wanted.offset)
    states = [wanted.state] if wanted.state else JobState  # one at a time, as the index has them
    found = paging.cut([row for state in states for row in db.execute(query, (batch, state, *values))], wanted.offset)
    why = why_jobs(db, [row[1] for row in found.rows if row[3] in ("waiting", "running")])
    lines = [Line(number, job, name, state, said, why.get(job, [])) for number, job, name, state, said in found.rows]
    return paging.Page(lines, found.earlier, found.later)


def story(db: Database, site: Site, job: int) -> Story:
    batch, name, takes_orders = db.execute(
        "SELECT batch, batch.name, release IS NOT NULL AND number IS NOT NULL"
        " FROM job JOIN batch ON batch.id = batch WHERE job.id = ?",
        (reports.known_job(db, job),),
    ).fetchone()
    found = reports.job(db, site, batch, job)
    more_outputs = max(0, len(found.outputs or ()) - _MOST_OUTPUTS)
    if found.outputs:
        del found.outputs[_MOST_OUTPUTS:]
    tasks = [Task(*row) for row in db.execute(_TASKS, (job, _MOST_TASKS))]
    why = why_job(db, job)
    return Story(found, more_outputs, batch, name, bool(takes_orders), why, advise_job(why), tasks)
