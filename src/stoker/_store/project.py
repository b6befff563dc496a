"""Batches, jobs and attempts. A commit is on the disk before it returns."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from stoker._model.batch import Batch, JobState, NewJob, Work
from stoker._model.devices import DeviceId
from stoker._model.hosts import HostFacts
from stoker._model.work import Outcome
from stoker._store.database import Database
from stoker._store.layout import Layout
from stoker._store.records import Attempt, Counts, Job, StoredBatch
from stoker._store.site import Site
from stoker._system.files import digest_of

_REMEMBER_FROM_BYTES = 256 << 10
_LONGEST_KEY_BYTES = 2000  # that is sure to fit an index of PostgreSQL
_ALL = 1 << 62
_JOBS_AT_ONCE = 2000
_LOW_64_BITS = (1 << 64) - 1
_JOBS = "SELECT id, number, name, work, state, verdict FROM job WHERE batch = ? AND number IS NOT NULL"


class Project:
    def __init__(self, layout: Layout, db: Database) -> None:
        self.layout = layout
        self.db = db

    @classmethod
    @contextlib.contextmanager
    def open(cls, layout: Layout, *, create: bool = False) -> Iterator["Project"]:
        with Site.open(layout, create=create).connect() as db:
            yield cls(layout, db)

    def transaction(self) -> contextlib.AbstractContextManager[object]:
        """Every method that writes is called inside one."""
        return self.db.transaction()

    def digest(self, path: Path, stat: os.stat_result) -> str:
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        large = stat.st_size >= _REMEMBER_FROM_BYTES and len(bytes(path)) <= _LONGEST_KEY_BYTES
        query = "SELECT digest FROM digest WHERE path = ? AND stamp = ?"
        if large and (row := self.db.execute(query, (str(path), stamp)).fetchone()):
            return str(row[0])
        digest = digest_of(path)
        if large:
            self.db.execute(
                "INSERT INTO digest VALUES (?, ?, ?)"
                " ON CONFLICT (path) DO UPDATE SET stamp = excluded.stamp, digest = excluded.digest",
                (str(path), stamp, digest),
            )
        return digest

    def submit(self, now: float, batch: Batch, jobs: Iterable[NewJob]) -> StoredBatch:
        """Make these the batch's jobs. Known ones keep their state, also if they were left out in between."""
        self.db.execute(
            "INSERT INTO batch (name, spec, submitted_at) VALUES (?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET spec = excluded.spec, submitted_at = excluded.submitted_at",
            (batch.name, _json(batch), now),
        )
        (batch_id,) = self.db.execute("SELECT id FROM batch WHERE name = ?", (batch.name,)).fetchone()
        rows = self.db.stream("SELECT key, id, number, name, work FROM job WHERE batch = ?", (batch_id,))
        known = {row[0]: row[1] << 64 | _fingerprint(row[2:]) for row in rows}  # with its id, in one small object
        numbered = enumerate(jobs, 1)
        while some := list(itertools.islice(numbered, _JOBS_AT_ONCE)):
            new, moved = [], []
            for number, job in some:
                place = (number, job.name, _json(job.work))
                if (before := known.pop(job.key, None)) is None:
                    new.append((batch_id, job.key, *place))
                elif before & _LOW_64_BITS != _fingerprint(place):
                    moved.append((*place, before >> 64))
            self.db.executemany("INSERT INTO job (batch, key, number, name, work) VALUES (?, ?, ?, ?, ?)", new)
            self.db.executemany("UPDATE job SET number = ?, name = ?, work = ? WHERE id = ?", moved)
        left_out = ((before >> 64,) for before in known.values())
        self.db.executemany("UPDATE job SET number = NULL WHERE id = ? AND number IS NOT NULL", left_out)
        return StoredBatch(batch_id, batch)

    def reset(self, batch: int, state: JobState) -> None:
        self.db.execute(
            "UPDATE job SET state = 'waiting', failures = 0, verdict = NULL"
            " WHERE batch = ? AND state = ? AND number IS NOT NULL",
            (batch, state),
        )

    def begin_attempt(self, now: float, job: int, variant: str, cards: tuple[DeviceId, ...], place: str) -> int:
        self.db.execute("UPDATE job SET state = 'running' WHERE id = ?", (job,))
        rows = self.db.execute(
            "INSERT INTO attempt (job, variant, cards, place, started_at) VALUES (?, ?, ?, ?, ?) RETURNING id",
            (job, variant, _json(cards), place, now),
        )
        return int(rows.fetchone()[0])

    def end_attempt(self, at: float, attempt: int, outcome: Outcome, exit_status: int, detail: str) -> None:
        self.db.execute(
            "UPDATE attempt SET ended_at = ?, outcome = ?, exit_status = ?, detail = ? WHERE id = ?",
            (at, outcome, exit_status, detail, attempt),
        )
        state = JobState.DONE if outcome is Outcome.SUCCEEDED else JobState.WAITING
        self.db.execute("UPDATE job SET state = ? WHERE id = (SELECT job FROM attempt WHERE id = ?)", (state, attempt))

    def count_failure(self, job: int, retries: int, verdict: str) -> bool:
        """Returns whether the job has now failed for good."""
        self.db.execute("UPDATE job SET failures = failures + 1 WHERE id = ?", (job,))
        query = "UPDATE job SET state = 'failed', verdict = ? WHERE id = ? AND failures > ?"
        return self.db.execute(query, (verdict, job, retries)).rowcount > 0

    def batches(self) -> list[StoredBatch]:
        """The one submitted last comes first."""
        rows = self.db.execute("SELECT id, spec FROM batch ORDER BY submitted_at DESC, id DESC")
        try:
            return [StoredBatch(batch, msgspec.json.decode(spec, type=Batch)) for batch, spec in rows]
        except (msgspec.DecodeError, TypeError) as error:
            raise self.db.damaged("a batch cannot be read") from error

    def counts(self, batch: int) -> Counts:
        query = "SELECT state, count(*) FROM job WHERE batch = ? AND number IS NOT NULL GROUP BY state"
        states = dict(self.db.execute(query, (batch,)).fetchall())
        try:
            return Counts(total=sum(states.values()), **states)
        except TypeError as error:
            raise self.db.damaged("a job cannot be read") from error

    def done_but_left_out(self, batch: int) -> int:
        query = "SELECT count(*) FROM job WHERE batch = ? AND number IS NULL AND state = 'done'"
        return int(self.db.execute(query, (batch,)).fetchone()[0])

    def jobs(self, batch: int, state: JobState | None = None, *, after: int = 0, limit: int = _ALL) -> Iterator[Job]:
        """In the order of the batch, from the one after that number."""
        where, values = (" AND state = ?", [state]) if state else ("", [])
        query = f"{_JOBS}{where} AND number > ? ORDER BY number LIMIT ?"
        return map(self._job, self.db.stream(query, (batch, *values, after, limit)))

    def job(self, job: int) -> Job:
        query = "SELECT id, number, name, work, state, verdict FROM job WHERE id = ?"
        return self._job(self.db.execute(query, (job,)).fetchone())

    def find_jobs(self, batch: int, text: str, limit: int) -> list[Job]:
        """The job of that name, else of that number, else those whose name contains the text."""
        number = int(text) if text.isdecimal() and len(text) < 18 else None
        for where, value in (("name = ?", text), ("number = ?", number), ("instr(name, ?) > 0", text)):
            query = f"{_JOBS} AND {where} ORDER BY number LIMIT ?"
            if rows := self.db.execute(query, (batch, value, limit)).fetchall():
                return [self._job(row) for row in rows]
        return []

    def interrupted_on(self, batch: int) -> dict[int, tuple[DeviceId, ...]]:
        """By job, the cards of its last attempt that was stopped."""
        rows = self.db.execute(
            "SELECT job, cards FROM attempt CROSS JOIN job WHERE job.id = attempt.job"
            " AND outcome = 'stopped' AND batch = ? AND state = 'waiting' ORDER BY attempt.id",
            (batch,),
        )
        return {job: tuple(msgspec.json.decode(cards)) for job, cards in rows}

    def attempts(self, job: int) -> list[Attempt]:
        rows = self.db.execute(
            "SELECT id, variant, cards, place, started_at, ended_at, outcome, exit_status, detail, host,"
            " (SELECT accepted FROM job WHERE job.id = job) FROM attempt WHERE job = ? ORDER BY id",
            (job,),
        )
        return list(map(self._attempt, rows))

    def running_here(self, batch: int) -> set[int]:
        """The jobs that run on this machine only, or did when a run was killed."""
        rows = self.db.execute(
            "SELECT job.id FROM attempt JOIN job ON job.id = job WHERE outcome IS NULL AND batch = ?"
            " AND state = 'running' AND number IS NOT NULL GROUP BY job.id HAVING count(host) = 0",
            (batch,),
        )
        return {job for (job,) in rows}

    def published(self) -> set[int]:
        """The batches that a server would serve."""
        return {batch for (batch,) in self.db.execute("SELECT id FROM batch WHERE served_spec = spec")}

    def has_releases(self) -> bool:
        """Whether any batch has ever been offered to other machines."""
        return self.db.execute("SELECT 1 FROM release LIMIT 1").fetchone() is not None

    def count_hosts(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM host").fetchone()[0])

    def host_facts(self, host: int) -> HostFacts:
        (facts,) = self.db.execute("SELECT facts FROM host WHERE id = ?", (host,)).fetchone()
        return msgspec.json.decode(facts, type=HostFacts)

    def _attempt(self, row: tuple[Any, ...]) -> Attempt:
        attempt, variant, cards, place, start, end, end_as, exit_status, detail, host, accepted = row
        try:
            cards, outcome = tuple(msgspec.json.decode(cards)), end_as and Outcome(end_as)
        except (msgspec.DecodeError, ValueError, TypeError) as error:
            raise self.db.damaged("an attempt cannot be read") from error
        return Attempt(
            attempt, variant, cards, place, start, end, outcome, exit_status, detail, host, accepted == attempt
        )

    def _job(self, row: tuple[Any, ...]) -> Job:
        job, number, name, work, state, verdict = row
        try:
            return Job(job, number, name, msgspec.json.decode(work, type=Work), JobState(state), verdict)
        except (msgspec.DecodeError, ValueError, TypeError) as error:
            raise self.db.damaged("a job cannot be read") from error


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _fingerprint(place: tuple[object, ...]) -> int:
    """Of a job's number, name and work. Two that differ have the same with a chance of one in 2**64."""
    return hash(place) & _LOW_64_BITS
