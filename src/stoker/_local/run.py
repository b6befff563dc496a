"""A run from beginning to end: take the directory, store the batch, work through it, and sum up."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stoker._batch.plan import Digest, Plan
from stoker._local import history
from stoker._local.books import Books
from stoker._local.feeding import Feeder
from stoker._local.session import Display, Session
from stoker._local.views import Kind, News, Summary
from stoker._local.workspace import clear_slots
from stoker._model.batch import JobState
from stoker._model.errors import InputError, StateError
from stoker._model.events import Preferences
from stoker._runner import Runner
from stoker._station.orders import read_orders
from stoker._station.station import Station
from stoker._store import Layout, Project, StoredBatch
from stoker._store.leftovers import clear_up, running
from stoker._store.links import link_results
from stoker._system.files import Lock, is_locked
from stoker._system.orphans import end_orphans
from stoker._wording.text import count

if TYPE_CHECKING:
    from stoker._local.door import Door

_FAILURES_SHOWN = 100
_MUCH_BYTES = 256 << 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    preferences: Preferences = field(default_factory=Preferences)
    declared: Mapping[str, int] = field(default_factory=dict)
    restart: bool = False
    retry_failed: bool = False
    door: "Door | None" = None  # through which other machines join
    beside: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext  # entered once it has the directory


def run(plan: Plan, layout: Layout, settings: Settings, display: Display) -> Summary:
    began = time.monotonic()
    lock = _take(layout)
    try:
        unchecked = plan.name if settings.door and settings.door.skips_checks else ""
        with Project.open(layout, create=True) as project, running(project.db, layout, unchecked), settings.beside():
            mark = f"{lock.identity}:"
            orphans = end_orphans(mark)
            station = Station(settings.declared, read_orders(layout))
            batch = _submit(project, plan, settings, display)
            books = Books(project, batch, station, _feeder(project, batch, settings))
            _link_done(project, plan, batch)  # after the count, so that a garbled state costs no job its link
            skipped, failed_earlier = books.counts.done, books.counts.failed
            _introduce(books, project, plan, orphans)
            display.tell(books.take_news())
            interrupted, error = False, None
            if not books.finished:
                interrupted, error = asyncio.run(_work(books, station, layout, mark, settings, display))
            layout.check_present()
            clear_up(project.db, layout)
            counts = project.counts(books.batch.id)
            return Summary(
                batch=plan.name,
                jobs=counts,
                skipped=skipped,
                failed_earlier=min(failed_earlier, counts.failed),  # the user may have had some retried
                seconds=round(time.monotonic() - began, 3),
                interrupted=interrupted and counts.waiting + counts.running > 0,
                error=error,
                failures=history.failures(project, books.batch, _FAILURES_SHOWN),
                outputs=str(layout.results(plan.name)) if counts.done and not plan.in_place else None,
                dir=str(layout.root),
            )
    except OSError as error:
        raise StateError(f"{error}. Finished jobs are kept: mend this and run the same command again.") from error
    finally:
        lock.release()


def _take(layout: Layout) -> Lock:
    try:
        layout.check_free()
        layout.create()
        lock = Lock(layout.lock)
    except BlockingIOError:
        raise InputError(
            f"Another `stoker run` is already running in {layout.root}. Wait for it to end (`stoker status` shows its"
            " progress), or give this one another --dir."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot keep state in {layout.root}: {error.strerror}. Choose another --dir.") from None
    if is_locked(layout.server_lock):
        lock.release()
        raise InputError(f"A `stoker server` is running in {layout.root}. Use `stoker submit`, or another --dir.")
    return lock


def _submit(project: Project, plan: Plan, settings: Settings, display: Display) -> StoredBatch:
    layout = project.layout
    if settings.door:
        from stoker._local.door import publish

        def say(words: str) -> None:
            display.tell([News(Kind.NOTE, words)])

        publish(settings.door, layout, settings.restart, settings.retry_failed, say)
    with project.transaction():
        batch = project.submit(
            time.time(), *plan.resolve(_digest_aloud(project, display), layout.root, spare_small=True)
        )
        taken = 0
        if project.has_releases() and not settings.door:
            from stoker._local.guests import take_all_back

            taken = take_all_back(project, batch)
        if settings.restart:
            project.reset(batch.id, JobState.DONE)
        if settings.restart or settings.retry_failed:
            project.reset(batch.id, JobState.FAILED)
    if taken:
        display.tell([News(Kind.NOTE, f"Took back {count(taken, 'job')} that other machines had.")])
    clear_slots(layout)
    return batch


def _link_done(project: Project, plan: Plan, batch: StoredBatch) -> None:
    done = () if plan.in_place else project.jobs(batch.id, JobState.DONE)
    link_results(project.layout, plan.name, {job.name: job.id for job in done})


def _feeder(project: Project, batch: StoredBatch, settings: Settings) -> Feeder:
    if not settings.door:
        return Feeder(project, batch)
    from stoker._local.guests import SharedFeeder

    return SharedFeeder(project, batch)


def _digest_aloud(project: Project, display: Display) -> Digest:
    """Reading a data set can take minutes, which must not look like a hang."""
    size_bytes = 0

    def digest(path: Path, stat: os.stat_result) -> str:
        nonlocal size_bytes
        before, size_bytes = size_bytes, size_bytes + stat.st_size
        if before < _MUCH_BYTES <= size_bytes:
            words = "Looking for changes in the batch's files. A large one is read whole the first time."
            display.tell([News(Kind.NOTE, words)])
        return project.digest(path, stat)

    return digest


def _introduce(books: Books, project: Project, plan: Plan, orphans: int) -> None:
    counts = books.counts
    for warning in plan.warnings:
        books.say(Kind.NOTE, f"Warning: {warning}")
    if orphans:
        books.say(Kind.NOTE, f"Ended {orphans} of an earlier run's processes that were still running.")
    words = (
        f"Batch {plan.name}: {count(counts.total, 'job')}, {counts.waiting:,} to run, {counts.done:,} skipped as done"
    )
    words += " (--restart redoes them)" if counts.done else ""
    words += f", {counts.failed:,} failed earlier (--retry-failed tries them again)" if counts.failed else ""
    books.say(Kind.NOTE, f"{words}.")
    if counts.waiting and (changed := project.done_but_left_out(books.batch.id)):
        why = "had another command, other parameters or other files"
        books.say(Kind.NOTE, f"{count(changed, 'job')} done earlier under this name {why}.")


async def _work(
    books: Books, station: Station, layout: Layout, mark: str, settings: Settings, display: Display
) -> tuple[bool, str | None]:
    with contextlib.closing(Runner(mark)) as runner:
        async with contextlib.aclosing(station), contextlib.AsyncExitStack() as stack:
            session = Session(books, station, layout, runner, display)
            if settings.door:
                from stoker._local.door import opened
                from stoker._local.guests import SharedFeeder

                assert isinstance(books.feeder, SharedFeeder)
                door = opened(settings.door, layout, lambda words: books.say(Kind.NOTE, words))
                session.follow_guests(books.feeder, await stack.enter_async_context(door))
            error = await session.run(settings.preferences)
            return session.interrupted, error
