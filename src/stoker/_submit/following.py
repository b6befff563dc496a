"""Waits for a batch, and copies its outputs."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from stoker._model.batch import JobState
from stoker._model.errors import InputError, StateError
from stoker._server.desk import Desk
from stoker._server.desk import records as r
from stoker._server.desk.reports import is_inside
from stoker._store import Counts
from stoker._submit.place import Counter, UnreachableError
from stoker._system.files import DRAFT, replacing

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0
_SILENCE_S = 300.0  # long enough for a server to be restarted
_TRIES = 3  # of one download
_ABANDONED_S = 3600.0


class Collected(Struct, frozen=True):
    batch: str
    to: str
    collected: int  # jobs
    files: int
    stale: list[str]  # what else lies in the folders of the batch's jobs; it is never deleted
    jobs: Counts


def batch_name(text: str) -> str:
    """A batch may be named by its file."""
    if not (text.lower().endswith(".toml") and os.path.isfile(text)):
        return text
    from stoker._batch.batch_file import name_in_file

    return name_in_file(Path(text))


def watch(desk: Counter, batch: str, timeout_s: float | None = None) -> Iterator[r.Status]:
    """Each change, until no job is left to run. Raises TimeoutError."""
    began = heard = time.monotonic()
    last, pause = desk.status(batch), _FIRST_PAUSE_S
    yield last
    while not last.finished:
        left = _LONGEST_PAUSE_S if timeout_s is None else began + timeout_s - time.monotonic()
        if left <= 0:
            raise TimeoutError(f"Batch {batch} has not finished in {timeout_s} s.")
        time.sleep(min(pause := min(1.1 * pause, _LONGEST_PAUSE_S), left))
        try:
            status, heard = desk.status(batch), time.monotonic()
        except UnreachableError:
            if time.monotonic() > heard + _SILENCE_S:
                raise
            continue
        if status != last:
            yield (last := status)


def all_jobs(desk: Counter, batch: str) -> Iterator[r.Job]:
    after: int | None = 0
    while after is not None:
        page = desk.jobs(batch, after=after)
        yield from page.jobs
        after = page.next


def collect(desk: Counter, batch: str, folder: Path, with_logs: bool = False) -> Collected:
    """Copies the outputs of the jobs that are done to `folder`/<job>/<file>."""
    if isinstance(desk, Desk) and folder.resolve() == desk.layout.results(batch).resolve():
        raise InputError(f"{folder} is where stoker keeps these outputs. Choose another folder for the copies.")
    jobs, files, stale = 0, 0, []
    for job in all_jobs(desk, batch):
        if "/" in job.name or not all(map(is_inside, (job.name, *(output.name for output in job.outputs or ())))):
            raise StateError(f"The project names a file of job `{job.name}` that would lie outside {folder}.")
        own = folder / job.name
        earlier = _earlier_files(own)
        copied = _copy(desk, job, own, with_logs) if job.state is JobState.DONE else set()
        jobs, files = jobs + (job.state is JobState.DONE), files + len(copied)
        stale += sorted(f"{job.name}/{name}" for name in earlier - copied)
    return Collected(batch, str(folder.absolute()), jobs, files, stale, desk.status(batch).jobs)


def _earlier_files(folder: Path) -> set[str]:
    """Removes the drafts of a collection that was killed. A recent one may be that of a collection that runs now."""
    files = {path for path in folder.rglob("*") if path.is_file()}
    drafts = {path for path in files if path.name.startswith(DRAFT)}
    for draft in drafts:
        with contextlib.suppress(OSError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_S:
                draft.unlink()
    return {path.relative_to(folder).as_posix() for path in files - drafts}


def _copy(desk: Counter, job: r.Job, folder: Path, with_logs: bool) -> set[str]:
    if job.outputs is None:
        raise StateError(f"The outputs of {job.name} are gone from the project; --restart makes them again.")
    folder.mkdir(parents=True, exist_ok=True)
    names = {output.name for output in job.outputs}
    for output in job.outputs:
        _write(folder / output.name, partial(desk.output, job.id, output.name), output.size)
    logs = r.LOGS.keys() - names if with_logs else set()
    for name in logs:
        _write(folder / name, partial(desk.log, job.id, r.LOGS[name]), None)
    return names | logs


def _write(path: Path, download: Callable[[], Iterator[bytes]], size: int | None) -> None:
    """A download that is cut short is tried again, and at worst leaves the earlier copy, or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in reversed(range(_TRIES)):
        try:
            with replacing(path, durable=False) as file:
                file.writelines(download())
                if size not in (None, file.tell()):
                    raise UnreachableError(f"{file.tell():,} bytes of {path} arrived, not {size:,}. Try again.")
            return
        except UnreachableError:
            if not left:
                raise
