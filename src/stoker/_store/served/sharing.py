"""What a run needs in order to share its batch with other machines."""

from collections.abc import Iterable, Iterator

from stoker._store.database import Database, Row
from stoker._store.served.orders import drop_tasks


def take_back(db: Database, now: float, batch: int, job: int) -> None:
    """Make a job wait again, unless a host's result for it has come or been accepted."""
    query = "SELECT 1 FROM attempt WHERE job = ? AND stage IN ('returned', 'checked')"
    if db.execute(query, (job,)).fetchone() is None:
        drop_tasks(db, now, batch, f"id = {job:d} AND accepted IS NULL", "the run took its job back")
        db.execute(
            "UPDATE job SET state = 'waiting', wanted = 0, failures = 0, verdict = NULL"
            " WHERE id = ? AND accepted IS NULL AND state IN ('running', 'failed')",
            (job,),
        )


def open_tasks_after(db: Database, batch: int, task: int | None) -> list[Row]:
    """The id, job, job's name, place and start of each later task. With None, of those that have no outcome yet."""
    which, values = ("outcome IS NULL", ()) if task is None else ("attempt.id > ?", (task,))
    query = (
        "SELECT attempt.id, job, name, place, started_at FROM attempt JOIN job ON job.id = job"
        f" WHERE {which} AND host IS NOT NULL AND batch = ? ORDER BY attempt.id"
    )
    return db.execute(query, (*values, batch)).fetchall()


def last_task(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM attempt").fetchone()[0])


def outcomes(db: Database, tasks: Iterable[int]) -> Iterator[Row]:
    """The id, outcome, detail and running time of those that have ended."""
    query = "SELECT id, outcome, detail, elapsed_s FROM attempt WHERE id = ? AND outcome IS NOT NULL"
    for task in list(tasks):
        yield from db.execute(query, (task,)).fetchall()
