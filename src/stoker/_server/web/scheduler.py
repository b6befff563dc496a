"""A scheduler call. Its body must be read before the caller is known, so large ones share a bound on memory."""

import asyncio
import contextlib

from aiohttp import web

from stoker._abi.markup import block, leaves
from stoker._server.engine import LARGEST_REQUEST_BYTES
from stoker._server.web.front import Front, markup
from stoker._wire.backlog import Backlog
from stoker._wire.request import MOST_TAGS

_ORDINARY_BYTES = 1 << 17
_MOST_HELD_BYTES = 16 * LARGEST_REQUEST_BYTES
_COMPRESS_FROM_BYTES = 1 << 14
_BUSY = block(
    "scheduler_reply",
    '<message priority="low">The project is busy with other large requests.</message>\n',
    leaves(request_delay=60.0, project_is_down=True),
)


class Scheduler:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._held_bytes = 0
        self._large = asyncio.Lock()  # read, one takes up to a hundred times its size, and a thread that others need

    async def answer(self, request: web.Request) -> web.Response:
        body, fits, held = Backlog(LARGEST_REQUEST_BYTES, MOST_TAGS), True, 0
        try:
            while fits and (more := await request.content.readany()):
                fits = body.add(more)
                self._held_bytes, held = self._held_bytes - held + len(body), len(body)
                if len(body) > _ORDINARY_BYTES and self._held_bytes > _MOST_HELD_BYTES:
                    self._front.engine.calls["busy"] += 1
                    return markup(_BUSY)
            async with self._large if held > _ORDINARY_BYTES else contextlib.nullcontext():
                reply = await self._front.engine.schedule(body.whole(), self._front.address(request))
        finally:
            self._held_bytes -= held
        response = markup(reply)
        if len(reply) >= _COMPRESS_FROM_BYTES and "gzip" in request.headers.get("Accept-Encoding", ""):
            response.enable_compression(web.ContentCoding.gzip)
        return response
