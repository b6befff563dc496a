"""The client's network parts by themselves, driven from a test that is not a coroutine, and proxies for them."""

import asyncio
import base64
import contextlib
import os
import time
from pathlib import Path

import pytest

from stoker._client.context import Context
from stoker._client.datadir import DataDir
from stoker._client.log import Log
from stoker._client.net.web import Web
from stoker._client.state import State

WIRE = Path(__file__).parents[1] / "samples" / "wire"


def captured(name):
    """The body of a message between the stock client and the stock server."""
    return (WIRE / f"{name}.http").read_bytes().partition(b"\r\n\r\n")[2]


class Rig:
    def __init__(self, runner, root):
        root.mkdir()
        self.run, self.root, self.said = runner.run, root, []
        folder = DataDir(root)
        self.context = Context(folder, State(folder), Log(lambda message: self.said.append(message.text)))
        self.web = Web(self.context)

    def call(self, function, *arguments):
        """In the event loop, as the client would."""

        async def inside():
            return function(*arguments)

        return self.run(inside())

    def until(self, condition):
        async def wait():
            give_up_at = time.monotonic() + 45
            while not (value := condition()):
                assert time.monotonic() < give_up_at, self.said[-5:]
                await asyncio.sleep(0.005)
            return value

        return self.run(wait())


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with asyncio.Runner() as runner:
        bugs = []
        runner.get_loop().set_exception_handler(lambda _, about: bugs.append(about))
        yield (made := Rig(runner, tmp_path / "data"))
        runner.run(made.web.close())
        made.context.state.close()
    assert not bugs


class Relay:
    """A proxy that speaks HTTP and SOCKS5, wants a login, and leads only to one port on loopback."""

    user, password = "volunteer", "p@ss:word"

    def __init__(self, rig, to_port):
        self.asked = []
        self._to_port = to_port
        self.server = rig.run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self.server.sockets[0].getsockname()[1]

    async def _serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            first = await reader.readexactly(1)
            passed = await (self._socks(reader, writer) if first == b"\5" else self._http(first, reader, writer))
            if passed is not None:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._to_port)
                far_writer.write(passed)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _http(self, first, reader, writer):
        head = first + await reader.readuntil(b"\r\n\r\n")
        if b"Basic " + base64.b64encode(f"{self.user}:{self.password}".encode()) not in head:
            return writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        self.asked.append(head.split()[0].decode())
        if not head.startswith(b"CONNECT"):
            return head
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return b""

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        if [await counted(), await counted()] != [self.user.encode(), self.password.encode()]:
            return writer.write(b"\1\1")
        writer.write(b"\1\0")
        await reader.readexactly(10)  # to connect to an IPv4 address
        self.asked.append("SOCKS")
        writer.write(b"\5\0\0\1" + bytes(6))
        return b""


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
