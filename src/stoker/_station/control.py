"""A running batch's or client's end of `requests`."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec

from stoker._station.requests import Request
from stoker._system.files import socket_address


@contextlib.asynccontextmanager
async def serving(
    path: Path, answer: Callable[[Request], Awaitable[object]], warn: Callable[[str], None]
) -> AsyncIterator[None]:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError, asyncio.CancelledError):
            request = msgspec.json.decode(await asyncio.wait_for(reader.readline(), 10), type=Request)
            writer.write(msgspec.json.encode(await answer(request)) + b"\n")
            await writer.drain()

    with socket.socket(socket.AF_UNIX) as listener:
        server = None
        try:
            path.unlink(missing_ok=True)
            with socket_address(path) as address:
                listener.bind(address)
            path.chmod(0o600)  # before it listens, so only this user ever connects
            server = await asyncio.start_unix_server(serve, sock=listener)
        except OSError as error:
            warn(f"`status`, `why` and `devices` cannot reach this stoker, as {path} could not be made: {error}")
        try:
            yield
        finally:
            if server:
                server.close()
                path.unlink(missing_ok=True)
