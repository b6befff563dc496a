"""How many connections the server holds, and how fast one party may ask.

Both refusals are HTTP 503. A stock client gives a download up for good after any 4xx, 429 included.
"""

import asyncio
import logging
import socket
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stoker._model.allowance import is_loopback, origin
from stoker._system.listener import HTTP_FULL, Listener, allow_connections
from stoker._system.pace import Pace

MOST_CONNECTIONS = 8192
REQUESTS = 10_000, 0.001  # of one party: at once, and then one every so many seconds
LONGEST_WAIT_S = 20.0  # enough for a request on each connection

log = logging.getLogger("stoker.server")


def allow_more_files() -> None:
    allow_connections(MOST_CONNECTIONS)


def bounded(listening: socket.socket, is_plain: bool) -> socket.socket:
    return Listener(listening, MOST_CONNECTIONS, HTTP_FULL if is_plain else b"", log.warning)


def sparing(listener: socket.socket) -> Middleware:
    """While places are short, none is kept for a next request. Stock clients hold on to an idle connection."""

    @web.middleware
    async def spared(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await handler(request)
        if isinstance(listener, Listener) and listener.is_crowded:
            response.force_close()
        return response

    return spared


def pacing(address_of: Callable[[web.Request], str]) -> Middleware:
    """A request waits for its turn, since a cluster may share one address. This machine is not held to it."""
    pace = Pace(*REQUESTS)

    @web.middleware
    async def paced(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_loopback(address := address_of(request)):
            try:
                async with asyncio.timeout(LONGEST_WAIT_S):
                    await pace.turn(origin(address))
            except TimeoutError:
                text = "Too many requests come from this address. Try again later.\n"
                raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "60"}) from None
        return await handler(request)

    return paced
