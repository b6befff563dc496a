"""What the owner of a batch may order while it is served."""

from collections.abc import Iterable

from stoker._model.errors import InputError
from stoker._store.database import Database
from stoker._store.served.chores import add_chore
from stoker._store.served.records import OPEN

CANCELLED = "it was cancelled"
LONGEST_TRICKLE = 64 << 10

_NOT_HERE = "NOT EXISTS (SELECT 1 FROM attempt WHERE job = job.id AND outcome IS NULL AND host IS NULL)"


def cancel(db: Database, now: float, batch: int, jobs: Iterable[int] | None = None) -> int:
    """Fail the unfinished jobs, or those of them that are named, and abort their tasks. Returns how many.

    A job that this machine is running is left to the run.
    """
    query = (
        "UPDATE job SET state = 'failed', verdict = ?, wanted = 0 WHERE batch = ? AND number IS NOT NULL"
        f" AND (state = 'waiting' OR state = 'running' AND accepted IS NULL AND {_NOT_HERE})"
    )
    count = _for_jobs(db, query, (CANCELLED, batch), jobs)
    drop_tasks(db, now, batch, "state = 'failed'", "its job was cancelled")
    return count


def retry_failed(db: Database, batch: int, jobs: Iterable[int] | None = None) -> int:
    """Give the failed and cancelled jobs, or those of them that are named, a new start. Returns how many."""
    query = (
        "UPDATE job SET state = 'waiting', failures = 0, verdict = NULL"
        " WHERE batch = ? AND state = 'failed' AND number IS NOT NULL"
    )
    return _for_jobs(db, query, (batch,), jobs)


def set_priority(db: Database, batch: int, priority: int) -> None:
    db.execute("UPDATE batch SET priority = ? WHERE id = ?", (priority, batch))


def claim_local(db: Database, job: int) -> bool:
    """Take a waiting job for this machine, in the transaction that begins its attempt. False if it is not waiting."""
    query = "UPDATE job SET state = 'running', accepted = NULL WHERE id = ? AND state = 'waiting' AND number > 0"
    if not db.execute(query, (job,)).rowcount:
        return False
    if db.execute(
        "UPDATE attempt SET stage = 'dropped', due_at = NULL WHERE job = ? AND stage = 'late'", (job,)
    ).rowcount:
        add_chore(db, 0.0, job)
    return True


def send_trickle(db: Database, now: float, job: int, text: str) -> int:
    """Queue a message for each task of the job that is out. Returns how many there are."""
    if len(text) > LONGEST_TRICKLE:
        raise InputError(f"A message to a task may have {LONGEST_TRICKLE:,} characters, and this has {len(text):,}.")
    tasks = db.execute("SELECT id, host FROM attempt WHERE job = ? AND stage = 'out'", (job,)).fetchall()
    db.executemany(
        "INSERT INTO trickle (task, recipient, variety, text, at, sent_at) VALUES (?, ?, '', ?, ?, ?)",
        [(task, host, text, now, now) for task, host in tasks],
    )
    return len(tasks)


def drop_tasks(db: Database, now: float, batch: int, job_is: str, why: str) -> None:
    """End the open tasks of those jobs for which the SQL `job_is` holds."""
    rows = db.execute(
        "UPDATE attempt SET stage = 'dropped', due_at = NULL, ended_at = coalesce(ended_at, ?),"
        " outcome = CASE stage WHEN 'late' THEN outcome ELSE 'stopped' END,"
        " detail = CASE stage WHEN 'late' THEN detail ELSE ? END"
        f" WHERE {OPEN} AND release IN (SELECT id FROM release WHERE batch = ?)"
        f" AND EXISTS (SELECT 1 FROM job WHERE id = attempt.job AND {job_is}) RETURNING job",
        (now, why, batch),
    )
    for job in sorted({job for (job,) in rows}):
        add_chore(db, now, job)


def _for_jobs(db: Database, query: str, values: tuple[object, ...], jobs: Iterable[int] | None) -> int:
    if jobs is None:
        return db.execute(query, values).rowcount
    return sum(db.execute(f"{query} AND id = ?", (*values, job)).rowcount for job in sorted(jobs))
