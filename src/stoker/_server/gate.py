"""How many connections the server holds, and how fast one party may ask.

Each connection may need a second file, so there is room for half as many as the process may open. When all places are
taken, the party that holds the most gives way: its oldest connection is cut for another party's new one, and a new one
of its own is turned away. So no party can keep the others out, and the database never runs short of files.

Both refusals are HTTP 503. A stock client gives a download up for good after any 4xx, 429 included.
"""

import contextlib
import logging
import resource
import socket
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stoker._model.allowance import Allowance, is_loopback, origin

MOST_CONNECTIONS = 8192
REQUESTS = 10_000, 0.002  # of one party: at once, and then one every so many seconds

_SPARE_FILES = 128
_QUIET_S = 600.0  # between lines in the log
_WORDS = "The project has too many connections. Try again later.\n"
_FULL = (
    f"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 60\r\nContent-Length: {len(_WORDS)}\r\n"
    f"Connection: close\r\n\r\n{_WORDS}"
).encode()

log = logging.getLogger("stoker.server")


def allow_more_files() -> None:
    """Not for a process that starts jobs: they would inherit it, and select() fails past 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * MOST_CONNECTIONS + _SPARE_FILES, hard)), hard))


class _Connection(socket.socket):
    leave: Callable[[], None]

    def close(self) -> None:
        self.leave()
        super().close()


class Listener(socket.socket):
    """It counts as it accepts, so a peer that never ends its TLS handshake counts too."""

    def __init__(self, listening: socket.socket, is_plain: bool) -> None:
        super().__init__(fileno=listening.detach())
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(MOST_CONNECTIONS, max(1, (files - _SPARE_FILES) // 2))
        self._is_plain = is_plain
        self._held: dict[str, dict[_Connection, None]] = {}  # by party, oldest first
        self._count = 0
        self._quiet_until = 0.0

    def accept(self) -> tuple[socket.socket, Any]:
        accepted, address = super().accept()
        party = origin(address[0])
        if self._count >= self._most and not self._make_room(party):
            with accepted, contextlib.suppress(OSError):
                accepted.send(_FULL if self._is_plain else b"", socket.MSG_DONTWAIT)
            raise ConnectionAbortedError  # which an event loop passes over
        connection = _Connection(fileno=accepted.detach())
        connection.leave = lambda: self._forget(party, connection)
        self._held.setdefault(party, {})[connection] = None
        self._count += 1
        return connection, address

    def _make_room(self, party: str) -> bool:
        largest = max(self._held.values(), key=len)
        oldest = next(iter(largest))
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_S
            log.warning("All %d connections are in use, %d of them from one address", self._most, len(largest))
        if len(largest) <= len(self._held.get(party, ())) + 1:
            return False
        oldest.leave()
        with contextlib.suppress(OSError):
            oldest.shutdown(socket.SHUT_RDWR)
        return True

    def _forget(self, party: str, connection: _Connection) -> None:
        if connection in (held := self._held.get(party, {})):
            del held[connection]
            self._count -= 1
            if not held:
                del self._held[party]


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
