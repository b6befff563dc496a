"""A database for an event loop. The work is done in threads, and a write returns only after its commit.

SQLite has one writer, so the writes that have queued share a commit, with a savepoint each. PostgreSQL shares syncs
by itself, so there each write is a transaction of its own, and several run at once.
"""

import asyncio
import contextlib
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from stoker._store.database import Database, TransientError
from stoker._store.site import Site

T = TypeVar("T")
_Write = tuple[Callable[[Database], Any], asyncio.Future[Any], bool]
_Outcome = tuple[Any, BaseException | None]

_THREADS = 4
_LARGEST_GROUP = 64
_TURNS = 16  # of the loop: enough to send the replies in hand, and to read a new connection's request
_TRIES = 6


class Store:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._connections = [site.connect()]  # while one is open, the project cannot be moved
        try:
            site.keep_secrets()
        except OSError as error:
            words = "Other users can read the server's secrets in %s, as its mode cannot be changed: %s"
            logging.getLogger("stoker.server").warning(words, error.filename, error.strerror)
        self._spare = list(self._connections)
        self._mine = threading.local()
        self._queue: deque[_Write] = deque()
        self._group = 1 if site.database_url else _LARGEST_GROUP
        self._gathering_in: asyncio.AbstractEventLoop | None = None  # until the queue is next found empty
        self._writers = ThreadPoolExecutor(_THREADS if site.database_url else 1, "store-write")
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")

    async def write(self, work: Callable[[Database], T], *, is_small: bool = False) -> T:
        """If `work` raises, it has changed nothing. It is repeated after a deadlock, so it must only use `db`.

        What would undo a small one is kept in memory, which spares SQLite three quarters of its writing. A small one
        shares a commit only with its like, so all that it sees of the others is stored for good, and may be cached.
        """
        done: asyncio.Future[T] = (loop := asyncio.get_running_loop()).create_future()
        self._queue.append((work, done, is_small))
        if self._site.database_url:
            self._writers.submit(self._write_group)
        elif self._gathering_in is not loop:
            self._gathering_in = loop
            self._gather(loop)
        return await done

    async def read(self, work: Callable[[Database], T]) -> T:
        """`work` sees one moment, with every write that has returned."""

        def once() -> T:
            with (db := self._connection()).snapshot():
                return work(db)

        return await asyncio.wrap_future(self._readers.submit(_repeating, once))

    async def close(self) -> None:
        """Waits for the writes that have queued."""
        while self._gathering_in is asyncio.get_running_loop():
            await asyncio.sleep(0.001)
        await asyncio.to_thread(self._writers.shutdown)
        await asyncio.to_thread(self._readers.shutdown)
        while self._connections:
            self._connections.pop().close()

    def _connection(self) -> Database:
        if not hasattr(self._mine, "db"):
            try:
                self._mine.db = self._spare.pop()
            except IndexError:
                self._mine.db = self._site.connect()
                self._connections.append(self._mine.db)
        db: Database = self._mine.db
        return db

    def _gather(self, loop: asyncio.AbstractEventLoop, turns: int = _TURNS) -> None:
        """The loop first does what it has in hand. More writes then share the commit, and the two threads do not
        pass the interpreter's lock to and fro at each statement.
        """
        if not self._queue:
            self._gathering_in = None
        elif turns:
            loop.call_soon(self._gather, loop, turns - 1)
        else:
            try:
                self._writers.submit(self._write_gathered, loop)
            except RuntimeError as error:  # it has been closed
                self._gathering_in = None
                _tell(late := list(self._queue), [(None, error)] * len(late))
                self._queue.clear()

    def _write_gathered(self, loop: asyncio.AbstractEventLoop) -> None:
        self._write_group()
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(self._gather, loop)

    def _write_group(self) -> None:
        group: list[_Write] = []
        while len(group) < self._group:
            try:
                if group and self._queue[0][2] != group[0][2]:
                    break
                write = self._queue.popleft()
            except IndexError:
                break
            if not write[1].cancelled():
                group.append(write)
        if not group:
            return
        try:
            outcomes = _repeating(lambda: self._commit(group))
        except BaseException as error:
            outcomes = [(None, error)] * len(group)
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
            group[0][1].get_loop().call_soon_threadsafe(_tell, group, outcomes)

    def _commit(self, group: list[_Write]) -> list[_Outcome]:
        db, (works, _, are_small) = self._connection(), zip(*group, strict=True)
        if not self._site.database_url:
            db.execute(f"PRAGMA temp_store = {'MEMORY' if are_small[0] else 'DEFAULT'}")
        with db.transaction():
            return [(works[0](db), None)] if len(works) == 1 else [_apart(db, work) for work in works]


def _tell(group: list[_Write], outcomes: list[_Outcome]) -> None:
    for (_, done, _), (value, failure) in zip(group, outcomes, strict=True):
        if not done.cancelled():
            done.set_result(value) if failure is None else done.set_exception(failure)


def _apart(db: Database, work: Callable[[Database], Any]) -> _Outcome:
    try:
        with db.savepoint():
            return work(db), None
    except Exception as error:
        return None, error


def _repeating(attempt: Callable[[], T]) -> T:
    for tries in range(1, _TRIES):
        try:
            return attempt()
        except TransientError:
            time.sleep(random.uniform(0, 0.01 * 2**tries))
    return attempt()
