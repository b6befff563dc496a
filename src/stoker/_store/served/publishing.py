"""Puts a batch up for other machines. A release never changes: a changed one gets the next number.

A submitter calls `hold_files` and commits, stores every file that the store lacks, and then calls `publish`.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from stoker._model.batch import Batch, NewJob
from stoker._model.errors import InputError
from stoker._model.release import Blob, Function, Release
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._store.project import Project
from stoker._store.served.chores import add_chore
from stoker._store.served.litter import FILES_LOCK, release_inputs
from stoker._store.served.orders import drop_tasks
from stoker._store.served.records import OPEN, Receipt, as_json

_LONGEST_SUBMISSION_S = 86400.0


def hold_files(db: Database, now: float, batch: str) -> None:
    """Keep every stored file until the batch of this name is published, or for a day."""
    db.lock(FILES_LOCK)
    db.execute("INSERT INTO submission (batch, ends_at) VALUES (?, ?)", (batch, now + _LONGEST_SUBMISSION_S))


def publish(
    db: Database, now: float, batch: Batch, release: Release, jobs: Iterable[NewJob], blobs: Iterable[Blob]
) -> Receipt:
    """Known jobs keep their state, and those left out are withdrawn. `blobs` must describe each job's own file."""
    db.lock(f"batch {batch.name}")
    inputs: list[str | None] = []  # the digest of each job's file

    def noting_inputs() -> Iterator[NewJob]:
        for job in jobs:
            inputs.append(sys.intern(job.work.file.digest) if job.work.file else None)
            yield job

    project = Project(Layout(Path()), db)  # neither call looks at a folder
    batch_id = project.submit(now, batch, noting_inputs()).id
    number, is_new = add_release(db, now, batch_id, release)
    db.execute("UPDATE batch SET served_spec = spec WHERE id = ?", (batch_id,))
    _withdraw(db, now, batch_id)
    _add_inputs(db, batch_id, inputs, {blob.sha256: blob for blob in blobs})
    db.execute("UPDATE chore SET due_at = ? WHERE batch = ? AND lease IS NULL", (now, batch_id))
    db.execute("DELETE FROM submission WHERE id = (SELECT max(id) FROM submission WHERE batch = ?)", (batch.name,))
    return Receipt(batch_id, number, is_new, project.counts(batch_id))


def newest_release(db: Database, batch: int) -> tuple[int, Release] | None:
    """With its number."""
    query = "SELECT number, body FROM release WHERE id = (SELECT release FROM batch WHERE id = ?)"
    row = db.execute(query, (batch,)).fetchone()
    return None if row is None else (row[0], msgspec.json.decode(row[1], type=Release))


def newest_release_id(db: Database, batch: int) -> int:
    return int(db.execute("SELECT release FROM batch WHERE id = ?", (batch,)).fetchone()[0])


def stored_release(db: Database, release: int) -> tuple[int, str, int, Release]:
    """With its batch, the batch's name, and its number."""
    query = "SELECT batch, name, number, body FROM release JOIN batch ON batch.id = batch WHERE release.id = ?"
    batch, name, number, body = db.execute(query, (release,)).fetchone()
    return batch, name, number, msgspec.json.decode(body, type=Release)


def add_release(db: Database, now: float, batch: int, release: Release) -> tuple[int, bool]:
    """Unless it is the newest already. Returns its number, and whether it is new."""
    number, newest = newest_release(db, batch) or (0, None)
    if newest == msgspec.json.decode(body := as_json(release), type=Release):
        return number, False
    query = "INSERT INTO release (batch, number, body) VALUES (?, ?, ?) RETURNING id"
    (row,) = db.execute(query, (batch, number + 1, body)).fetchone()
    db.executemany("INSERT INTO release_file VALUES (?, ?)", [(row, key) for key in sorted(set(_keys(release)))])
    db.execute("UPDATE batch SET release = ? WHERE id = ?", (row, batch))
    if newest is None or newest.policy.priority != release.policy.priority:  # else one that was set by hand stays
        db.execute("UPDATE batch SET priority = ? WHERE id = ?", (release.policy.priority, batch))
    if newest and (quorum := release.policy.quorum) != newest.policy.quorum:
        query = (
            "UPDATE job SET quorum = ? WHERE batch = ? AND state = 'running' AND accepted IS NULL"
            f" AND EXISTS (SELECT 1 FROM attempt WHERE job = job.id AND {OPEN}) RETURNING id"
        )
        for (job,) in db.execute(query, (quorum, batch)):
            add_chore(db, now, job)
    return number + 1, True


def _keys(release: Release) -> Iterator[str]:
    for version in release.versions:
        yield from (f"in/{file.blob.sha256}" for file in version.files)
    hooks = (version.plan_class.hook for version in release.versions)
    for code in (release.policy.compare, release.policy.check, release.policy.on_accept, *hooks):
        if isinstance(code, Function):
            yield f"code/{code.source.sha256}"


def _withdraw(db: Database, now: float, batch: int) -> None:
    left_out = "batch = ? AND number IS NULL"
    drop_tasks(db, now, batch, "number IS NULL AND accepted IS NULL", "its job was left out of the batch")
    db.execute(
        f"UPDATE job SET state = 'waiting', wanted = 0 WHERE {left_out} AND state = 'running' AND accepted IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM attempt WHERE job = job.id AND outcome IS NULL)",
        (batch,),
    )
    release_inputs(db, f"job IN (SELECT id FROM job WHERE {left_out} AND state IN ('waiting', 'failed'))", (batch,))


def _add_inputs(db: Database, batch: int, inputs: list[str | None], blobs: dict[str, Blob]) -> None:
    if missing := next((number for number, digest in enumerate(inputs, 1) if digest and digest not in blobs), None):
        raise InputError(f"The file of job {missing} was not sent with the batch.")
    uses = Counter(filter(None, inputs))
    typical = sum(blobs[digest].size * times for digest, times in uses.items()) // max(uses.total(), 1)
    db.execute("UPDATE batch SET input_bytes = ? WHERE id = ?", (typical, batch))
    db.executemany(
        "INSERT INTO input SELECT id, CAST(? AS TEXT), CAST(? AS TEXT) FROM job"
        " WHERE batch = ? AND state IN ('waiting', 'running', 'failed') AND number = ? ON CONFLICT (job) DO NOTHING",
        ((f"in/{digest}", blobs[digest].md5, batch, number) for number, digest in enumerate(inputs, 1) if digest),
    )
    db.executemany(  # the files of jobs that are done may have been stored again
        "INSERT INTO litter SELECT CAST(? AS TEXT) WHERE NOT EXISTS (SELECT 1 FROM input WHERE key = ?)"
        " ON CONFLICT (key) DO NOTHING",
        ((f"in/{digest}",) * 2 for digest in uses),
    )
