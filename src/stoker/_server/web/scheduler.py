"""A scheduler call. Its body must be read before the caller is known, so large ones share a bound on memory."""

from aiohttp import web

from stoker._abi.markup import block, leaves
from stoker._server.engine import LARGEST_REQUEST_BYTES
from stoker._server.web.front import Front, markup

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

    async def answer(self, request: web.Request) -> web.Response:
        body = bytearray()
        try:
            while len(body) <= LARGEST_REQUEST_BYTES and (more := await request.content.readany()):
                body += more
                self._held_bytes += len(more)
                if len(body) > _ORDINARY_BYTES and self._held_bytes > _MOST_HELD_BYTES:
                    return markup(_BUSY)
            reply = await self._front.engine.schedule(bytes(body), self._front.address(request))
        finally:
            self._held_bytes -= len(body)
        response = markup(reply)
        if len(reply) >= _COMPRESS_FROM_BYTES and "gzip" in request.headers.get("Accept-Encoding", ""):
            response.enable_compression(web.ContentCoding.gzip)
        return response
