"""Every call blocks, and one that writes is one transaction. Bad input is an InputError, and changes nothing."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol, Self, TypeVar

from stoker._model.batch import JobState, NewJob
from stoker._model.errors import InputError
from stoker._server.desk import intake, keys, reports
from stoker._server.desk import records as r
from stoker._store import Database, Layout, Site, get_setting, served
from stoker._store.links import link_result, link_results
from stoker._system.files import digest_of

T = TypeVar("T")


class Transact(Protocol):
    def __call__(self, work: Callable[[Database], T], /) -> T: ...


class Desk:
    def __init__(self, site: Site, read: Transact, write: Transact) -> None:
        self._site, self._read, self._write = site, read, write
        self.layout = site.layout

    @classmethod
    @contextlib.contextmanager
    def open(cls, layout: Layout, *, create: bool = False) -> Iterator[Self]:
        site = Site.open(layout, create=create)

        def read(work: Callable[[Database], T]) -> T:
            with db.snapshot():
                return work(db)

        def write(work: Callable[[Database], T]) -> T:
            with db.transaction():
                return work(db)

        with site.connect() as db:
            yield cls(site, read, write)

    def about(self) -> r.About:
        def look(db: Database) -> r.About:
            url = get_setting(db, "public_url")
            return r.About(url, keys.is_public(url), keys.public_key(db))

        return self._read(look)

    def is_served(self) -> bool:
        from stoker._server import presence

        return self._read(lambda db: presence.is_served(self.layout, db))

    def announce(self, announcement: r.Announcement) -> r.Finished:
        name = intake.checked_name(announcement.batch)
        self._write(lambda db: served.hold_files(db, time.time(), name))
        return r.Finished(list(self._read(lambda db: intake.finished_with_files(db, name))))

    def missing(self, files: r.FileKeys) -> r.FileKeys:
        return r.FileKeys([key for key in files.keys if self._site.blobs.size(key) is None])

    def upload(self, key: str, path: Path) -> None:
        before = path.stat().st_ctime_ns
        if (found := digest_of(path)) != key.partition("/")[2]:
            raise InputError(f"What was sent as {key} has the SHA-256 {found}. Did it change meanwhile?")
        self._site.blobs.put(key, path)
        if path.stat().st_ctime_ns != before:
            self._site.blobs.delete(key)
            raise InputError(f"{path} changed while it was being stored. Run the same command again.")

    def publish(self, submission: r.Submission, jobs: Iterable[NewJob]) -> r.Receipt:
        """`jobs` is gone through more than once."""
        name = intake.checked_name(submission.batch.name)
        finished = set() if submission.restart else self._read(lambda db: intake.finished_with_files(db, name))
        intake.check(submission, jobs, finished, self._read(intake.served_files), self._site.blobs)
        receipt = self._write(lambda db: intake.admit(db, self.layout, time.time(), submission, jobs))
        if not self._site.files_url:
            self._link_results(name)
        return receipt

    def _link_results(self, batch: str) -> None:
        """A job that the server accepts meanwhile would lose its link, so those are linked again."""
        done: dict[str, int] = self._read(lambda db: dict(reports.done_jobs(db, batch)))
        link_results(self.layout, batch, done)
        for name, job in self._read(
            lambda db: [row for row in reports.done_jobs(db, batch) if row not in done.items()]
        ):
            link_result(self.layout, batch, name, job)

    def batches(self) -> list[r.Status]:
        return self._read(lambda db: [reports.status(db, self.layout, name) for name in reports.names(db)])

    def status(self, batch: str) -> r.Status:
        return self._read(lambda db: reports.status(db, self.layout, batch))

    def jobs(self, batch: str, state: JobState | None = None, after: int = 0, limit: int = r.PAGE) -> r.JobPage:
        return self._read(lambda db: reports.job_page(db, self._site, batch, state, after, limit))

    def output(self, job: int, name: str) -> Iterator[bytes]:
        found = self._read(lambda db: reports.output(db, self.layout, job, name))
        return reports.chunks(found) if isinstance(found, Path) else self._site.blobs.read(found)

    def log(self, job: int, stream: r.Stream) -> Iterator[bytes]:
        found = self._read(lambda db: reports.log(db, self.layout, job, stream))
        return reports.chunks(found) if isinstance(found, Path) else iter([found.encode()])

    def trickles(self, job: int) -> list[r.Trickle]:
        found = self._read(lambda db: served.trickles(db, reports.known_job(db, job)))
        return [r.Trickle(each.host, each.variety, each.text, each.at) for each in found]

    def send_trickle(self, job: int, message: r.Message) -> r.Count:
        if "</trickle_down>" in message.text:
            raise InputError("A client would not pass on </trickle_down>, which ends a message. Use another tag.")
        return r.Count(
            self._write(lambda db: served.send_trickle(db, time.time(), reports.known_job(db, job), message.text))
        )

    def cancel(self, batch: str, cancellation: r.Cancellation) -> r.Count:
        def cancel(db: Database) -> int:
            found, named = reports.served_batch(db, batch), cancellation.jobs
            return served.cancel(db, time.time(), found, None if named is None else reports.job_ids(db, found, named))

        return r.Count(self._write(cancel))

    def set_priority(self, batch: str, new: r.NewPriority) -> r.Status:
        self._write(lambda db: served.set_priority(db, reports.served_batch(db, batch), new.priority))
        return self.status(batch)

    def signatures(self) -> r.Signatures:
        return r.Signatures(self._read(keys.signatures))

    def rotate(self, rotation: r.Rotation, *, lost: bool = False) -> r.About:
        self._write(lambda db: keys.rotate(db, time.time(), rotation, lost))
        return self.about()
