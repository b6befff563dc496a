"""Jobs that the server has to look at. A process takes a lease on some, and another takes over when that ends."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from stoker._store.database import Database
from stoker._store.served.records import marks


class Chore(NamedTuple):
    job: int
    hook: int  # while on_accept is owed, the number of the next try


def add_chore(db: Database, now: float, job: int) -> None:
    add_chores(db, now, [job])


def add_chores(db: Database, now: float, jobs: Iterable[int]) -> None:
    db.executemany(
        "INSERT INTO chore (job, batch, due_at) VALUES (?, (SELECT batch FROM job WHERE id = ?), ?)"
        " ON CONFLICT (job) DO UPDATE SET again = 1,"
        " due_at = CASE WHEN chore.lease IS NULL THEN excluded.due_at ELSE chore.due_at END",
        [(job, job, now) for job in jobs],
    )


def batches_with_chores(db: Database, now: float) -> list[int]:
    if not db.execute("SELECT 1 FROM chore WHERE due_at <= ? LIMIT 1", (now,)).fetchone():
        return []
    query = (
        "SELECT id FROM batch WHERE EXISTS (SELECT 1 FROM chore WHERE batch = batch.id AND due_at <= ?)"
        " ORDER BY priority DESC, id"
    )
    return [batch for (batch,) in db.execute(query, (now,))]


def take_chores(db: Database, now: float, batch: int, lease: str, until: float, limit: int) -> list[Chore]:
    query = f"SELECT job, hook FROM chore WHERE batch = ? AND due_at <= ? ORDER BY due_at LIMIT ? {db.skip_locked}"
    chores = sorted(Chore(*row) for row in db.execute(query, (batch, now, limit)))
    db.executemany(
        "UPDATE chore SET lease = ?, due_at = ?, again = 0 WHERE job = ?", [(lease, until, each.job) for each in chores]
    )
    return chores


def renew_lease(db: Database, jobs: Collection[int], lease: str, until: float) -> None:
    db.executemany("UPDATE chore SET due_at = ? WHERE job = ? AND lease = ?", [(until, job, lease) for job in jobs])


def hold_leased(db: Database, jobs: Collection[int], lease: str) -> list[int]:
    """Those that are still under the lease. Their rows are held before their chores', as in a call."""
    if db.for_update:
        db.execute(f"SELECT 1 FROM job WHERE id IN {marks(jobs)} ORDER BY id {db.for_update}", tuple(jobs))
    query = f"SELECT job FROM chore WHERE job IN {marks(jobs)} AND lease = ? ORDER BY job {db.for_update}"
    return [job for (job,) in db.execute(query, (*jobs, lease))]


def set_hook(db: Database, job: int, next_try: int) -> None:
    db.execute("UPDATE chore SET hook = ? WHERE job = ?", (next_try, job))


def end_chores(db: Database, now: float, jobs: Collection[int], lease: str) -> None:
    """One is due again at once if there has been news meanwhile."""
    query = f"DELETE FROM chore WHERE job IN {marks(jobs)} AND lease = ? AND again = 0 RETURNING job"
    ended = {job for (job,) in db.execute(query, (*jobs, lease))}
    for job in jobs:
        if job not in ended:
            put_off(db, now, job, lease, None)


def put_off(db: Database, until: float, job: int, lease: str, problem: str | None) -> None:
    query = "UPDATE chore SET lease = NULL, due_at = ?, problem = ? WHERE job = ? AND lease = ?"
    db.execute(query, (until, problem, job, lease))


def leases(db: Database) -> set[str]:
    return {lease for (lease,) in db.execute("SELECT DISTINCT lease FROM chore WHERE lease IS NOT NULL")}
