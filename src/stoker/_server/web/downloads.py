"""Programs and inputs, by their SHA-256. Nothing else in the file store can be named here."""

import asyncio
import logging

from aiohttp import web

from stoker._model.errors import StateError
from stoker._store import Blobs

_HEADERS = {"Content-Type": "application/octet-stream", "Accept-Ranges": "bytes"}

log = logging.getLogger("stoker.server")


class Downloads:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    async def answer(self, request: web.Request) -> web.StreamResponse:
        key = f"in/{request.match_info['sha256']}"
        if path := self._blobs.path(key):
            return web.FileResponse(path, headers=_HEADERS)
        if (size := await asyncio.to_thread(self._blobs.size, key)) is None:
            raise web.HTTPNotFound
        response = web.StreamResponse(headers=_HEADERS)
        start, end = 0, size
        if "Range" in request.headers:
            start, end = _range(request, size)
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        response.content_length = end - start
        await response.prepare(request)
        if request.method != "HEAD" and end > start:
            await self._send(request, response, key, start, end)
        return response

    async def _send(self, request: web.Request, response: web.StreamResponse, key: str, start: int, end: int) -> None:
        chunks = self._blobs.read(key, start, end)
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                await response.write(chunk)
        except (StateError, ConnectionError) as error:
            if isinstance(error, StateError):
                log.error("%s", error)
            if request.transport:  # the status has gone out, so only a cut can tell the client to resume
                request.transport.close()


def _range(request: web.Request, size: int) -> tuple[int, int]:
    try:
        start, end, _ = request.http_range.indices(size)
    except ValueError:
        start = end = 0
    if start >= end:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size}"})
    return start, end
