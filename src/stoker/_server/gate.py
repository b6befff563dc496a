"""How many connections the server holds, and how fast one party may ask.

Both refusals are HTTP 503. A stock client gives a download up for good after any 4xx, 429 included.
"""

import logging
import socket
import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stoker._model.allowance import Allowance, is_loopback, origin
from stoker._system.listener import HTTP_FULL, Listener, allow_connections

MOST_CONNECTIONS = 8192
REQUESTS = 10_000, 0.002  # of one party: at once, and then one every so many seconds

log = logging.getLogger("stoker.server")


def allow_more_files() -> None:
    allow_connections(MOST_CONNECTIONS)


def bounded(listening: socket.socket, is_plain: bool) -> socket.socket:
    return Listener(listening, MOST_CONNECTIONS, HTTP_FULL if is_plain else b"", log.warning)


def pacing(address_of: Callable[[web.Request], str]) -> Middleware:
    """This machine is not held to it."""
    requests = Allowance(*REQUESTS)

    @web.middleware
    async def paced(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_loopback(address := address_of(request)):
            now, party = time.monotonic(), origin(address)
            if requests.wait_s(now, party):
                text = "Too many requests come from this address. Try again later.\n"
                raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "60"})
            requests.spend(now, party)
        return await handler(request)

    return paced
