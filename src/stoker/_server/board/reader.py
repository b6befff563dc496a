"""Reads for the dashboard, which must never crowd out the scheduler, however many people watch.

Those who ask the same share one answer. An answer is kept for fifty times as long as it took, so each view takes
about 2% of a core at most, and a view of a great many rows is just refreshed less often. The quicker of its last two
times counts, or one stall would freeze a page. Only two of the store's threads are ever taken.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

from stoker._store import Database, Store

T = TypeVar("T")

_REST = 50
_LEAST_S = 1.0
_PRESUMED_S = 0.1  # the time before the first
_SWEEP_S = 60.0
_AT_ONCE = 2


class _Kept(NamedTuple):
    value: Any
    until: float
    took_s: float


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._kept: dict[Hashable, _Kept] = {}
        self._swept_at = time.monotonic()
        self._under_way: dict[Hashable, asyncio.Task[Any]] = {}

    async def shared(self, view: Callable[..., T], *arguments: Hashable, least_s: float = _LEAST_S) -> T:
        """`view(db, *arguments)`, as it lately was."""
        key = (view, arguments)
        if (kept := self._kept.get(key)) and kept.until > time.monotonic():
            return cast(T, kept.value)
        if key not in self._under_way:
            task = asyncio.create_task(self._renew(key, lambda db: view(db, *arguments), least_s))
            task.add_done_callback(lambda task: task.cancelled() or task.exception())  # all who asked may have left
            self._under_way[key] = task
        return cast(T, await asyncio.shield(self._under_way[key]))

    def forget(self) -> None:
        """After an order, whose effect should show at once."""
        self._kept, self._under_way = {}, {}

    async def _renew(self, key: Hashable, work: Callable[[Database], T], least_s: float) -> T:
        kept, under_way = self._kept, self._under_way  # an answer that `forget` overtakes is not kept
        before_s = kept[key].took_s if key in kept else _PRESUMED_S

        def timed(db: Database) -> _Kept:
            began = time.monotonic()
            value, ended = work(db), time.monotonic()
            return _Kept(value, ended + max(least_s, _REST * min(ended - began, before_s)), ended - began)

        try:
            async with self._turns:
                answer = await self._store.read(timed)
        finally:
            del under_way[key]
        kept[key] = answer
        if (now := time.monotonic()) > self._swept_at + _SWEEP_S:
            self._swept_at = now
            for stale in [each for each, old in kept.items() if old.until < now - _SWEEP_S]:
                del kept[stale]
        return cast(T, answer.value)
