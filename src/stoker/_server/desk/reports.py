"""Looks up batches, jobs and their files, whether they ran on hosts or on the project's own machine."""

import heapq
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from stoker._input.hints import closest
from stoker._model.batch import Batch, JobState
from stoker._model.errors import StateError
from stoker._server.desk import records as r
from stoker._store import Database, Job, Layout, Project, Site, served
from stoker._store.blobs import CHUNK_BYTES
from stoker._store.database import Row
from stoker._system.files import is_locked
from stoker._wording.text import listing


def names(db: Database) -> list[str]:
    """The one submitted last comes first."""
    return [name for (name,) in db.execute("SELECT name FROM batch ORDER BY submitted_at DESC, id DESC")]


def status(db: Database, layout: Layout, name: str) -> r.Status:
    batch, version, priority = _batch(db, name)
    counts = Project(layout, db).counts(batch)
    if version is None and counts.running and not is_locked(layout.lock):  # a run that was killed left them
        counts.waiting, counts.running = counts.waiting + counts.running, 0
    return r.Status(name, version, priority, counts)


def served_batch(db: Database, name: str) -> int:
    batch, version, _ = _batch(db, name)
    if version is None:
        raise r.NotFoundError(f"Batch {name} is not served: it has been run, but never submitted.")
    return batch


def _batch(db: Database, name: str) -> tuple[int, int | None, int]:
    query = "SELECT id, (SELECT number FROM release WHERE id = batch.release), priority FROM batch WHERE name = ?"
    if row := db.execute(query, (name,)).fetchone():
        return row[0], row[1], row[2]
    raise r.NotFoundError(f"There is no batch `{name}` in the project, which holds {listing(names(db), 10) or 'none'}.")


def job_page(db: Database, site: Site, name: str, state: JobState | None, after: int, limit: int) -> r.JobPage:
    batch, project = _batch(db, name)[0], Project(site.layout, db)
    # The index is by state, so this reads a page of each, where one query would sort the whole batch.
    pages = [list(project.jobs(batch, each, after=after, limit=limit + 1)) for each in ([state] if state else JobState)]
    jobs = list(itertools.islice(heapq.merge(*pages, key=lambda job: job.number), limit + 1))
    more = jobs[limit - 1].number if len(jobs) > limit else None
    in_place = _runs_in_place(db, batch)
    return r.JobPage([_job(db, site, job, in_place) for job in jobs[:limit]], more)


def job(db: Database, site: Site, batch: int, job: int) -> r.Job:
    return _job(db, site, Project(site.layout, db).job(job), _runs_in_place(db, batch))


def _runs_in_place(db: Database, batch: int) -> bool:
    """The outputs of such a batch are what its jobs printed."""
    (spec,) = db.execute("SELECT spec FROM batch WHERE id = ?", (batch,)).fetchone()
    return msgspec.json.decode(spec, type=Batch).cwd is not None


def _job(db: Database, site: Site, job: Job, in_place: bool) -> r.Job:
    outputs = _outputs(db, site, job.id, in_place) if job.state is JobState.DONE else []
    return r.Job(job.id, job.number, job.name, job.state, job.work.parameters, job.verdict, outputs)


def _outputs(db: Database, site: Site, job: int, in_place: bool) -> list[r.Output] | None:
    if in_place:
        logs = {name: log(db, site.layout, job, stream) for name, stream in r.LOGS.items()}
        return [r.Output(name, path.stat().st_size if isinstance(path, Path) else 0) for name, path in logs.items()]
    found = [r.Output(each.name, each.size) for each in served.accepted_outputs(db, site.layout, job)]
    return found if found or site.files_url or site.layout.outputs(job).is_dir() else None


def done_jobs(db: Database, name: str) -> Iterator[Row]:
    """The name and id of each."""
    query = "SELECT name, id FROM job WHERE batch = ? AND state = 'done' AND number IS NOT NULL"
    return db.stream(query, (_batch(db, name)[0],))


def job_ids(db: Database, batch: int, named: Sequence[str]) -> set[int]:
    """By whole name, else by number. A part of a name will not do, since what follows cannot be undone."""
    wanted, by_name, by_number = set(named), {}, {}
    query = "SELECT id, name, number FROM job WHERE batch = ? AND number IS NOT NULL"
    for job, name, number in db.stream(query, (batch,)):
        if name in wanted:
            by_name[name] = job
        if str(number) in wanted:
            by_number[str(number)] = job
    found = by_number | by_name
    for text in itertools.filterfalse(found.__contains__, named):
        near = closest(text, [name for _, name, _ in db.execute(f"{query} LIMIT ?", (batch, r.PAGE))])
        mend = f"Did you mean `{near}`?" if near else "Give a job's whole name, or its number."
        raise r.NotFoundError(f"The batch has no job `{text}`. {mend}")
    return set(found.values())


def known_job(db: Database, job: int) -> int:
    if not db.execute("SELECT 1 FROM job WHERE id = ?", (job,)).fetchone():
        raise r.NotFoundError(f"No job has the id {job}.")
    return job


def output(db: Database, layout: Layout, job: int, name: str) -> Path | str:
    """Its path, or its key in the file store."""
    if done := db.execute("SELECT batch FROM job WHERE id = ? AND state = 'done'", (job,)).fetchone():
        if row := db.execute("SELECT key FROM output WHERE job = ? AND name = ?", (job, name)).fetchone():
            return str(row[0])
        if is_inside(name) and os.path.isfile(path := layout.outputs(job) / name):
            return path
        if name in r.LOGS and _runs_in_place(db, done[0]):
            return Path(log(db, layout, job, r.LOGS[name]) or os.devnull)
    raise r.NotFoundError(f"Job {job} has no accepted output `{name}`.")


def log(db: Database, layout: Layout, job: int, stream: r.Stream) -> Path | str:
    """Its path, or its text. It is that of the attempt which counts, else of the last. A host sends only stderr."""
    query = "SELECT coalesce(accepted, (SELECT max(id) FROM attempt WHERE job = job.id)) FROM job WHERE id = ?"
    (attempt,) = db.execute(query, (known_job(db, job),)).fetchone()
    if attempt is not None and (path := layout.logs(attempt)[stream == "stderr"]).exists():
        return path
    return (attempt is not None and stream == "stderr" and served.task_stderr(db, attempt)) or ""


def is_inside(name: str) -> bool:
    """Whether it is a path that stays below the folder that it is joined to."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    except OSError as error:
        raise StateError(f"Cannot read {path}: {error.strerror}.") from error
