"""The end of jobs: their outputs are recorded, and the files that they no longer need are let go of."""

from collections.abc import Collection, Mapping, Sequence

from stoker._store.database import Database
from stoker._store.served.life import read_jobs
from stoker._store.served.litter import add_litter, release_inputs
from stoker._store.served.records import Output, marks
from stoker._store.served.tasks import STAGES, read_terms, upload_key


def finish_jobs(db: Database, placed: Mapping[int, Sequence[Output]]) -> list[int]:
    """`placed` has each job's outputs that are blobs. Returns those that no other round has finished first."""
    query = f"UPDATE job SET state = 'done' WHERE id IN {marks(placed)} AND state = 'running' RETURNING id"
    done = sorted(job for (job,) in db.execute(query, tuple(placed)))
    add_litter(db, [key for (key,) in db.execute(f"DELETE FROM output WHERE job IN {marks(done)} RETURNING key", done)])
    rows = [(job, output.name, output.key, output.size) for job in done for output in placed[job]]
    db.executemany("INSERT INTO output (job, name, key, size) VALUES (?, ?, ?, ?)", rows)
    return done


def tidy_jobs(db: Database, jobs: Collection[int], hook_owed: Collection[int] = ()) -> None:
    """A job that has failed keeps its input, for another try."""
    rows = read_jobs(db, jobs, lock=True)
    query = f"SELECT id, job, stage, terms FROM attempt WHERE job IN {marks(jobs)} AND terms IS NOT NULL"
    tasks = [(task, job, STAGES[stage].is_open, terms) for task, job, stage, terms in db.execute(query, tuple(jobs))]
    busy = {job for job, row in rows.items() if row.is_unplaced} | {job for _, job, is_open, _ in tasks if is_open}
    needed = {rows[job].accepted for job in (*busy, *hook_owed)}
    if over := {task: terms for task, _, is_open, terms in tasks if not (is_open or task in needed)}:
        add_litter(db, [upload_key(task, n) for task in over for n in range(len(read_terms(over[task]).outputs))])
        db.execute(f"DELETE FROM upload WHERE task IN {marks(over)}", tuple(over))
        db.execute(f"DELETE FROM trickle WHERE task IN {marks(over)} AND recipient IS NOT NULL", tuple(over))
        db.execute(f"UPDATE attempt SET terms = NULL WHERE id IN {marks(over)}", tuple(over))
    if ended := [job for job, row in rows.items() if job not in busy and (row.state == "done" or row.withdrawn)]:
        release_inputs(db, f"job IN {marks(ended)}", ended)
