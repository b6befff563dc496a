"""The server's work between calls: time-outs, chores and the removal of files. Any number of processes may do it.

Each batch with chores has a lane with a child process of its own, so a validator that hangs holds up only its batch.
"""

import asyncio
import contextlib
import functools
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator

from stoker._model.errors import StateError
from stoker._server.engine.editions import Editions
from stoker._server.engine.judge import Child
from stoker._server.engine.mishaps import log_mishap
from stoker._server.engine.placing import clear, scratch_folders
from stoker._server.engine.rounds import Round, Workplace
from stoker._server.engine.timekeeping import Timekeeper
from stoker._store import Database, Site, Store
from stoker._store.served import chores, life, litter, tasks

_POLL_S = 1.0  # for what other processes have left
_GATHER_S = 0.05  # so that results which come one by one share their commits
_MOST_LANES = 8
_IDLE_CHILD_S = 60.0
_SCRATCH_EVERY_S = 60.0
_AT_ONCE = 200
_SHARED_AT_ONCE = 20  # these are removed inside a transaction


class Keeper:
    def __init__(
        self,
        store: Store,
        site: Site,
        editions: Editions,
        clock: Callable[[], float],
        listeners: list[Callable[[int, int], None]],
    ) -> None:
        self.patience_s = 60.0  # for one call of a validator or a hook, on small outputs
        self._place = Workplace(store, site, editions, clock, listeners)
        self._store, self._blobs = store, site.blobs
        self.time = Timekeeper(self._place)
        self._said: dict[str, str] = {}  # by what was attempted: the fault that has been logged, while it lasts
        self._news, self._litter = asyncio.Event(), asyncio.Event()
        self._lanes: dict[int, asyncio.Task[None]] = {}
        self._idle: dict[int, tuple[float, Child]] = {}  # by batch, the longest idle first
        self._scratch_at = -_SCRATCH_EVERY_S

    def wake(self) -> None:
        self._news.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._repeat("remove files", self._sweep, self._litter))
                await self._repeat("look after jobs", lambda: self._look(group), self._news, _GATHER_S)
        finally:
            self._lanes.clear()
            while self._idle:
                await self._idle.popitem()[1][1].close()

    async def _repeat(
        self, attempt: str, step: Callable[[], Awaitable[None]], news: asyncio.Event, pause_s: float = 0.0
    ) -> None:
        while True:
            news.clear()
            with self._outliving(attempt):
                await step()
            await asyncio.sleep(pause_s)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S):
                    await news.wait()

    @contextlib.contextmanager
    def _outliving(self, attempt: str) -> Iterator[None]:
        """A fault is named once, and work goes on when it has passed."""
        try:
            yield
        except Exception as error:
            if self._said.get(attempt) != str(error):
                log_mishap(attempt, error)
            self._said[attempt] = str(error)
        else:
            self._said.pop(attempt, None)

    async def _look(self, group: asyncio.TaskGroup) -> None:
        try:
            now = await self.time.now()
            overdue, batches = await self._store.read(
                lambda db: (tasks.overdue_jobs(db, now, _AT_ONCE), chores.batches_with_chores(db, now))
            )
            if overdue:
                await self._store.write(lambda db: self._time_out(db, now, overdue))
                self.wake()
        except StateError:
            self.time.was_away = True
            raise
        for batch in batches:
            if batch not in self._lanes and len(self._lanes) < _MOST_LANES:
                self._lanes[batch] = group.create_task(self._lane(batch))
        for batch, (since, _) in list(self._idle.items()):
            if batch in self._idle and (len(self._idle) > _MOST_LANES or time.monotonic() > since + _IDLE_CHILD_S):
                await self._idle.pop(batch)[1].close()

    def _time_out(self, db: Database, now: float, overdue: list[tuple[int, int]]) -> None:
        for job, release in overdue:
            life.read_jobs(db, [job], lock=True)
            if tasks.open_tasks(db, job):
                life.advance_jobs(db, now, [job], self._place.editions.get(db, release).release.policy)
                chores.add_chore(db, now, job)

    async def _lane(self, batch: int) -> None:
        _, child = self._idle.pop(batch, (0.0, Child()))
        try:
            with self._outliving("check results"):
                while await Round(self._place, batch).run(child, self.patience_s):
                    pass
                self.wake()  # for a chore that came as the last round ended, or a batch that waits for a lane
                return
            await asyncio.sleep(_POLL_S)
        finally:
            self._idle[batch] = time.monotonic(), child
            del self._lanes[batch]

    async def _sweep(self) -> None:
        now = await self.time.now()
        releases, lapsed, own, shared = await self._store.read(
            lambda db: (
                litter.superseded_releases(db),
                litter.lapsed_submissions(db, now),
                litter.own_litter(db, now, _AT_ONCE),
                litter.shared_litter(db, now, 1),
            )
        )
        if releases:
            await self._store.write(lambda db: litter.release_files(db, releases))
        if lapsed:
            await self._find_strays()
            await self._store.write(lambda db: litter.forget_submissions(db, lapsed))
        if own:
            await asyncio.to_thread(self._remove_own, own)
            await self._store.write(lambda db: litter.forget_litter(db, own))
        if shared:
            await asyncio.to_thread(self._blobs.size, shared[0])  # a file store that is away must hold up no write
            delete = self._blobs.delete  # it is safe to repeat
            await self._store.write(lambda db: litter.remove_shared_litter(db, now, _SHARED_AT_ONCE, delete))
        if releases or lapsed or shared or len(own) == _AT_ONCE:
            self._litter.set()
        if time.monotonic() > self._scratch_at + _SCRATCH_EVERY_S:
            self._scratch_at = time.monotonic()
            await self._clear_scratch()

    async def _find_strays(self) -> None:
        await asyncio.to_thread(self._blobs.remove_drafts)
        keys = self._blobs.listing()
        while some := await asyncio.to_thread(list[str], itertools.islice(keys, _AT_ONCE)):
            await self._store.write(functools.partial(litter.add_strays, keys=some))

    def _remove_own(self, keys: list[str]) -> None:
        for key in keys:
            self._blobs.discard(key)
            self._blobs.delete(key)

    async def _clear_scratch(self) -> None:
        """What killed processes have left. A folder is made after its lease, so they are listed first."""
        folders = scratch_folders(self._place.scratch)
        leases = await self._store.read(chores.leases) if folders else set()
        for folder in folders:
            if folder.name not in leases:
                await asyncio.to_thread(clear, folder)
