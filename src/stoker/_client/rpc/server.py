"""Listens on TCP and on the Unix socket.

There is a limit on connections. A new one is never turned away: it takes the place of the one that has been silent the
longest, and those that have not logged in go first.
"""

import asyncio
import contextlib
import copy
import errno
import functools
import os
import socket
import time
from collections.abc import AsyncIterator
from pathlib import Path

from stoker._client.context import Context
from stoker._client.controls import Controls
from stoker._client.rpc.access import LOOPBACK, Access
from stoker._client.rpc.connection import REQUEST_BYTES, Connection
from stoker._client.rpc.notices import Board
from stoker._client.rpc.session import Parts, Session
from stoker._model.errors import StateError
from stoker._system.files import socket_address

_MOST_CONNECTIONS = 64
_QUIET_S = 600.0  # between messages about refused hosts
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


@contextlib.asynccontextmanager
async def serving(context: Context, controls: Controls, parts: Parts, port: int | None) -> AsyncIterator[None]:
    """With no port, there is only the Unix socket. Raises StateError if it cannot listen."""
    server = _Server(context, controls, parts)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(server.hang_up)
        listeners = [] if port is None else _listen_on_port(stack, port, server.access.allows_remote())
        path = context.folder.root / "boinc_socket"
        try:
            listeners.append(_listen_on_path(stack, path))
        except OSError as error:
            if port is None:
                raise StateError(f"Cannot listen on {path}: {error.strerror}. Use a TCP port instead.") from None
            context.log.alert(f"Cannot listen on {path}: {error.strerror}. Tools can still use port {port}.")
        for listener in listeners:
            start = asyncio.start_unix_server if listener.family == socket.AF_UNIX else asyncio.start_server
            stack.callback((await start(server.accept, sock=listener, limit=REQUEST_BYTES)).close)
        yield


def _listen_on_port(stack: contextlib.AsyncExitStack, port: int, remote: bool) -> list[socket.socket]:
    listeners = []
    for family, loopback in LOOPBACK.items():
        address = "" if remote else loopback, port
        try:
            listeners.append(stack.enter_context(socket.create_server(address, family=family)))
            listeners[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply's end may wait 40 ms
        except OSError as error:
            if family == socket.AF_INET6 and error.errno in _NO_IPV6:
                continue
            raise StateError(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "If another BOINC client is running, stop it. Or choose another port with --gui_rpc_port."
            ) from None
    return listeners


def _listen_on_path(stack: contextlib.AsyncExitStack, path: Path) -> socket.socket:
    path.unlink(missing_ok=True)  # we hold the directory, so whoever left it is gone
    listener = stack.enter_context(socket.socket(socket.AF_UNIX))
    with socket_address(path) as address:
        listener.bind(address)
    stack.callback(_remove, path)
    return listener


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


class _Server:
    def __init__(self, context: Context, controls: Controls, parts: Parts) -> None:
        self.access = Access(context)
        self._log = context.log
        self._new_session = functools.partial(
            Session, context, controls, parts, Board(context), copy.copy(context.state.time_stats)
        )
        self._connections: dict[asyncio.Task[None], Connection] = {}
        self._quiet_until = 0.0

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS:
            idlest, _ = min(self._connections.items(), key=lambda item: (item[1].logged_in, item[1].heard_at))
            del self._connections[idlest]
            idlest.cancel()
        peer = writer.get_extra_info("peername")
        local = writer.get_extra_info("socket").family == socket.AF_UNIX or bool(peer and peer[0] in LOOPBACK.values())
        connection = Connection(self._new_session(), self.access, writer, local)
        writer.transport.set_write_buffer_limits(0)  # so that a reply is sent in full before the connection is dropped

        async def serve() -> None:
            if local or (peer and await self._admits(peer[0])):
                await connection.serve(reader)

        def ended(task: asyncio.Task[None]) -> None:
            self._connections.pop(task, None)
            writer.transport.abort()

        self._connections[task := asyncio.create_task(serve())] = connection
        task.add_done_callback(ended)

    async def _admits(self, address: str) -> bool:
        if not (admitted := await self.access.admits_remote(address)) and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_S
            self._log.say(f"Refused a connection from {address}. To allow it, list it in remote_hosts.cfg.")
        return admitted

    async def hang_up(self) -> None:
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
