"""Takes in a batch. It may come from afar, and its names become paths here and on hosts, so all of it is checked."""

from collections.abc import Collection, Iterable

from stoker._batch.names import check_name, is_job_name
from stoker._batch.sweep import MOST_JOBS
from stoker._model.batch import JobState, NewJob
from stoker._model.errors import InputError
from stoker._model.release import Blob
from stoker._release.sheets import check_job
from stoker._release.signing import files_of
from stoker._release.soundness import check_blob, check_path, check_release, functions_of
from stoker._server.desk import keys
from stoker._server.desk.records import Receipt, Submission
from stoker._store import Blobs, Database, Layout, Project, served
from stoker._store.blobs import describe

_LONGEST_KEY_BYTES = 32


def checked_name(name: str) -> str:
    try:
        return check_name(name)
    except ValueError as error:
        raise InputError(f"`{name[:200]}` cannot be the name of a batch: {error}.") from None


def finished_with_files(db: Database, batch: str) -> set[bytes]:
    """The keys of jobs that are done. Their files may be gone, and are not needed."""
    query = (
        "SELECT key FROM job WHERE batch = (SELECT id FROM batch WHERE name = ?) AND state = 'done'"
        " AND instr(work, ?) > 0"
    )
    return {bytes(key) for (key,) in db.stream(query, (batch, '"file":{'))}


def served_files(db: Database) -> set[Blob]:
    """They were read when they came, and need not be again."""
    return {file.blob for _, release in keys.releases(db) for file in files_of(release)}


def check(
    submission: Submission, jobs: Iterable[NewJob], finished: Collection[bytes], known: Collection[Blob], blobs: Blobs
) -> None:
    release = submission.release
    check_release(submission.batch, release)
    for signed in {(file.blob.md5, file.signature) for file in files_of(release)}:
        keys.check_signed(submission.key, dict([signed]))
    needed = _check_jobs(submission, jobs, finished)
    whole = {(f"in/{file.blob.sha256}", file.blob) for file in files_of(release)}
    whole |= {(f"code/{function.source.sha256}", function.source) for function in functions_of(release)}
    for key, blob in (*whole, *((f"in/{blob.sha256}", blob) for blob in needed)):
        if blobs.size(key) != blob.size:
            raise InputError(f"The project has no file {key} of {blob.size:,} bytes. Upload it first.")
    for key, blob in whole:  # a signature is worth only as much as the MD5 that it covers
        if blob not in known and describe(key, blobs.read(key), None) != blob:
            raise InputError(f"The file {key} does not have the MD5 {blob.md5}.")


def _check_jobs(submission: Submission, jobs: Iterable[NewJob], finished: Collection[bytes]) -> set[Blob]:
    """Returns the files that unfinished jobs need."""
    inputs = {check_blob(blob).sha256: blob for blob in submission.inputs}
    seen: set[str | bytes] = set()
    needed, count = set(), 0
    for count, job in enumerate(jobs, 1):
        if not is_job_name(job.name) or job.name in seen:
            raise InputError(
                f"Job {count} cannot be called `{job.name[:200]}`: it must be a folder's name, and unique."
            )
        if not 0 < len(job.key) <= _LONGEST_KEY_BYTES or job.key in seen:
            raise InputError(f"Job {job.name} needs a key of its own, of up to {_LONGEST_KEY_BYTES} bytes.")
        if job.work.line is not None or count > MOST_JOBS:
            raise InputError(f"A served batch has no shell lines, and up to {MOST_JOBS:,} jobs.")
        seen.update((job.name, job.key))
        if file := job.work.file:
            check_path(file.name)
            if (blob := inputs.get(file.digest)) is None or blob.size != file.size:
                raise InputError(f"The file of job {job.name} is not among the batch's inputs.")
            if job.key not in finished:
                needed.add(blob)
        check_job(submission.release, job.work, job.name)
    if not count or count != submission.jobs:
        raise InputError(f"The batch should have {submission.jobs:,} jobs, and at least one, but {count:,} arrived.")
    return needed


def admit(db: Database, layout: Layout, now: float, submission: Submission, jobs: Iterable[NewJob]) -> Receipt:
    batch, project = submission.batch, Project(layout, db)
    keys.adopt(db, submission.key)
    mine = "FROM job WHERE batch = (SELECT id FROM batch WHERE name = ?)"
    left_out = f"{mine} AND number IS NULL AND state IN ('waiting', 'running')"
    (last,) = db.execute(f"SELECT coalesce(max(id), 0) {mine}", (batch.name,)).fetchone()
    earlier = {job for (job,) in db.stream(f"SELECT id {left_out}", (batch.name,))}
    if submission.restart:  # before it is published, so that their files are kept
        project.reset(project.submit(now, batch, jobs).id, JobState.DONE)
    published = served.publish(db, now, batch, submission.release, jobs, submission.inputs)
    if submission.restart or submission.retry_failed:
        served.retry_failed(db, published.batch)
    if submission.priority is not None:
        served.set_priority(db, published.batch, submission.priority)
    (new,) = db.execute(f"SELECT count(*) {mine} AND id > ?", (batch.name, last)).fetchone()
    withdrawn = sum(job not in earlier for (job,) in db.stream(f"SELECT id {left_out}", (batch.name,)))
    counts = project.counts(published.batch)
    return Receipt(batch.name, published.version, published.new_version, counts, new, withdrawn)
