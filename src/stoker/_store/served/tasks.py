"""Tasks that were sent to hosts, and their uploads. Whoever changes a task holds its job's row first."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
from msgspec import Struct

from stoker._model.batch import Work
from stoker._model.hosts import HeldVersion
from stoker._model.plans import Usage
from stoker._model.release import Blob
from stoker._model.tasks import Stage
from stoker._model.work import Outcome
from stoker._store.database import Database, Row
from stoker._store.served.records import OPEN, as_json, marks

_LONGEST_STDERR = 32 << 10
_LONGEST_DETAIL = 500
_TASKS = (
    "SELECT attempt.id, job.id, host, account, release, stage, terms, place, started_at, due_at, resends, elapsed_s,"
    " agrees, job.accepted IS NOT NULL FROM job JOIN attempt ON attempt.job = job.id WHERE"
)


class Terms(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a task was sent with, so that it can be sent again. It is stored as JSON."""

    version: int  # its place in the release
    usage: Usage
    flops: float
    fpops_est: float
    fpops_bound: float
    outputs: tuple[str, ...] = ()  # logical names
    own: HeldVersion | None = None


class _Stages(dict[str, Stage]):
    def __missing__(self, text: str) -> Stage:
        """The error of a garbled record, which the Database reports as damage."""
        raise msgspec.ValidationError("a task has an unknown stage")


STAGES = _Stages({stage.value: stage for stage in Stage})
read_terms, read_work = msgspec.json.Decoder(Terms).decode, msgspec.json.Decoder(Work).decode


class Task(NamedTuple):
    id: int
    job: int
    host: int
    account: int
    release: int
    stage: Stage
    stored_terms: str | None
    place: str
    started_at: float
    due_at: float | None
    resends: int
    elapsed_s: float
    agrees: tuple[int, ...]
    spare: bool  # its job has been accepted

    @property
    def terms(self) -> Terms:
        """Of an open task, or an accepted one."""
        return read_terms(self.stored_terms or "")


class Parcel(NamedTuple):
    """A job, with what a host needs to know of it."""

    id: int
    name: str
    work: Work
    md5: str | None  # of its own file


class Report(NamedTuple):
    task: Task
    exit_status: int
    elapsed_s: float
    stderr: str


def parcels(db: Database, jobs: Collection[int]) -> dict[int, Parcel]:
    query = f"SELECT id, name, work, (SELECT md5 FROM input WHERE job = job.id) FROM job WHERE id IN {marks(jobs)}"
    return {job: Parcel(job, name, read_work(work), md5) for job, name, work, md5 in db.execute(query, tuple(jobs))}


def find_task(db: Database, task: int, *, lock: bool = False) -> Task | None:
    return next(iter(find_tasks(db, [task], lock=lock)), None)


def find_tasks(db: Database, tasks: Collection[int], *, lock: bool = False) -> list[Task]:
    """They are locked in the order of their jobs, so that two calls do not wait for each other."""
    locking = f"ORDER BY job.id {db.for_update}" if lock and db.for_update else ""
    query = f"{_TASKS} attempt.id IN {marks(tasks)} AND host IS NOT NULL {locking}"
    return list(map(_task, db.execute(query, tuple(tasks)))) if tasks else []


def awaited_tasks(db: Database, host: int) -> list[Task]:
    return sorted(map(_task, db.execute(f"{_TASKS} host = ? AND due_at IS NOT NULL", (host,))))


def open_tasks(db: Database, job: int) -> list[Task]:
    return open_tasks_of(db, [job])[job]


def open_tasks_of(db: Database, jobs: Collection[int]) -> dict[int, list[Task]]:
    found: dict[int, list[Task]] = {job: [] for job in jobs}
    for task in sorted(map(_task, db.execute(f"{_TASKS} attempt.job IN {marks(jobs)} AND {OPEN}", tuple(jobs)))):
        found[task.job].append(task)
    return found


def overdue_jobs(db: Database, now: float, limit: int) -> list[tuple[int, int]]:
    """Each with its batch's newest release."""
    query = (
        "SELECT job.id, batch.release FROM attempt JOIN job ON job.id = job JOIN batch ON batch.id = batch"
        " WHERE due_at <= ? ORDER BY due_at LIMIT ?"
    )
    return sorted(set(db.execute(query, (now, limit))))


def end_task(db: Database, now: float, task: int, stage: Stage, outcome: Outcome, detail: str) -> None:
    db.execute(
        "UPDATE attempt SET stage = ?, outcome = ?, detail = ?, due_at = NULL, ended_at = coalesce(ended_at, ?)"
        " WHERE id = ?",
        (stage, outcome, detail[:_LONGEST_DETAIL], now, task),
    )


def record_reports(db: Database, now: float, reports: list[Report]) -> None:
    """Each task is then returned. Fail those that did not succeed in the same transaction."""
    db.executemany(
        "UPDATE attempt SET stage = 'returned', outcome = 'succeeded', detail = 'its result is being checked',"
        " due_at = NULL, ended_at = ?, exit_status = ?, elapsed_s = ? WHERE id = ?",
        [(now, each.exit_status, each.elapsed_s, each.task.id) for each in reports],
    )
    if texts := [(each.task.id, _shortened(each.stderr)) for each in reports if each.stderr]:
        db.executemany("INSERT INTO stderr VALUES (?, ?)", texts)


def _shortened(stderr: str) -> str:
    if len(stderr) <= _LONGEST_STDERR:
        return stderr
    return f"{stderr[: _LONGEST_STDERR // 4]}\n[...]\n{stderr[-_LONGEST_STDERR * 3 // 4 :]}"


def record_resend(db: Database, task: int, due_at: float) -> None:
    db.execute("UPDATE attempt SET resends = resends + 1, due_at = ? WHERE id = ?", (due_at, task))


def record_checks(db: Database, agreeing: dict[int, list[int]]) -> None:
    """By task, the earlier ones that it agrees with."""
    db.executemany(
        "UPDATE attempt SET stage = 'checked', agrees = ?, detail = 'its result has yet to be confirmed' WHERE id = ?",
        [(as_json(agrees), task) for task, agrees in agreeing.items()],
    )


def upload_key(task: int, number: int) -> str:
    return f"up/{task}/{number}"


def uploads_of(db: Database, tasks: Collection[int]) -> dict[int, dict[int, Blob]]:
    """By task and number."""
    found: dict[int, dict[int, Blob]] = {task: {} for task in tasks}
    query = f"SELECT task, number, sha256, md5, size FROM upload WHERE task IN {marks(tasks)}"
    for task, number, sha256, md5, size in db.execute(query, tuple(tasks)) if tasks else ():
        found[task][number] = Blob(sha256, md5, size)
    return found


def record_upload(db: Database, task: int, number: int, blob: Blob) -> None:
    query = "INSERT INTO upload VALUES (?, ?, ?, ?, ?) ON CONFLICT (task, number) DO NOTHING"
    db.execute(query, (task, number, blob.sha256, blob.md5, blob.size))


def _task(row: Row) -> Task:
    stage, agrees = STAGES[row[5]], tuple(msgspec.json.decode(row[12])) if row[12] else ()
    return Task._make((*row[:5], stage, *row[6:11], row[11] or 0.0, agrees, bool(row[13])))
