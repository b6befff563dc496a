"""A listening socket that holds only so many connections.

Each connection may need a second file, so there is room for half as many as the process may open. When all places are
taken, the party that holds the most gives way: its oldest connection is cut for another party's new one, and a new one
of its own is turned away. So no party can keep the others out, and the process never runs short of files.
"""

import contextlib
import resource
import socket
import time
from collections.abc import Callable
from typing import Any

from stoker._model.allowance import origin

_SPARE_FILES = 128
_QUIET_S = 600.0  # between warnings
_WORDS = "There are too many connections. Try again later.\n"
HTTP_FULL = (
    f"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 60\r\nContent-Length: {len(_WORDS)}\r\n"
    f"Connection: close\r\n\r\n{_WORDS}"
).encode()


def allow_connections(most: int) -> None:
    """Not for a process that starts jobs: they would inherit the limit, and select() fails past 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * most + _SPARE_FILES, hard)), hard))


def listening_at(host: str, port: int) -> socket.socket:
    """A name with addresses of both kinds gets IPv4, and `::` takes both."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return socket.create_server(address, family=family, dualstack_ipv6=host == "::")


class _Connection(socket.socket):
    leave: Callable[[], None]

    def close(self) -> None:
        self.leave()
        super().close()


class Listener(socket.socket):
    """It counts as it accepts, so a peer that never ends its TLS handshake counts too."""

    def __init__(self, listening: socket.socket, most: int, refusal: bytes, warn: Callable[[str], None]) -> None:
        super().__init__(fileno=listening.detach())
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(most, max(1, (files - _SPARE_FILES) // 2))
        self._refusal, self._warn = refusal, warn
        self._held: dict[str, dict[_Connection, None]] = {}  # by party, oldest first
        self._count = 0
        self._quiet_until = 0.0

    @property
    def is_crowded(self) -> bool:
        return self._count > self._most // 2

    def accept(self) -> tuple[socket.socket, Any]:
        accepted, address = super().accept()
        party = origin(address[0])
        if self._count >= self._most and not self._make_room(party):
            with accepted, contextlib.suppress(OSError):
                accepted.send(self._refusal, socket.MSG_DONTWAIT)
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
            self._warn(f"All {self._most} connections are in use, {len(largest)} of them from one address")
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
