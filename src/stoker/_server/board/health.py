"""Whether the store can be read and written. Anyone may ask, so the answer is one word, and is kept for 2 s."""

import asyncio
import contextlib
import time

from aiohttp import web

from stoker._model.errors import StateError
from stoker._store import Layout, Store, get_setting, set_setting
from stoker._web.pages import HEADERS, health

_EVERY_S = 2.0
_READ_S = 10.0
_WRITE_S = 2.0  # a write that waits for longer, as behind a large submission, has not failed


class Health:
    def __init__(self, store: Store, layout: Layout) -> None:
        self._store, self._layout = store, layout
        self._turn = asyncio.Lock()
        self._is_well, self._until = False, 0.0

    async def answer(self, request: web.Request) -> web.Response:
        async with self._turn:
            if time.monotonic() >= self._until:
                self._is_well = await self._probe()
                self._until = time.monotonic() + _EVERY_S
        return await health(request) if self._is_well else web.Response(status=503, text="down\n", headers=HEADERS)

    async def _probe(self) -> bool:
        try:
            await asyncio.wait_for(self._store.read(lambda db: get_setting(db, "probed_at")), _READ_S)
            with contextlib.suppress(TimeoutError):
                write = self._store.write(lambda db: set_setting(db, "probed_at", str(time.time())))
                await asyncio.wait_for(write, _WRITE_S)
        except (StateError, TimeoutError):
            return False
        return self._layout.has_project()  # SQLite goes on with a file that has been deleted
