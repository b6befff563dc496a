"""One tool's connection: its requests in turn, and its login. It is closed at the second refusal."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterable, Iterator

from stoker._abi.markup import Element, leaf, parse
from stoker._client.rpc import http, operations
from stoker._client.rpc.access import Access
from stoker._client.rpc.session import Body, Session
from stoker._client.rpc.text import error

REQUEST_BYTES = 100_000

_END = b"\x03"
_SEND_S = 60.0
_UNAUTHORIZED = "<unauthorized/>\n"


class Connection:
    def __init__(self, session: Session, access: Access, writer: asyncio.StreamWriter, local: bool) -> None:
        self.logged_in = local and not access.needs_login
        self.heard_at = time.monotonic()
        self._session = session
        self._access = access
        self._writer = writer
        self._local = local
        self._address: str = (writer.get_extra_info("peername") or ("",))[0]
        self._nonce: str | None = None
        self._refused = False
        self._closing = False

    async def serve(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                await self._converse(reader)
        finally:
            self._session.close()

    async def _converse(self, reader: asyncio.StreamReader) -> None:
        first = await reader.readexactly(1)
        try:
            if first.isupper():  # a method of HTTP; nothing that follows is ever read as a plain request
                await self._send([await self._answer_post(reader, first)])
                return
            while not self._closing:
                request, first = first + await reader.readuntil(_END), b""
                await self._send(_reply(await self._answer(request[:-1])))
                await asyncio.sleep(0)  # requests that were sent ahead must not hold up the loop
        except asyncio.LimitOverrunError:
            await self._send(_reply(error(f"The request is longer than {REQUEST_BYTES:,} bytes")))

    async def _send(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            if not self._writer.is_closing():
                self._writer.write(piece)
        async with asyncio.timeout(_SEND_S):
            await self._writer.drain()

    async def _answer_post(self, reader: asyncio.StreamReader, first: bytes) -> bytes:
        try:
            post = await http.read_post(reader, first, REQUEST_BYTES)
        except http.Refused as refusal:
            return refusal.response
        self.logged_in |= await self._access.is_signed(self._address, post.headers, post.body)
        return http.response(b"".join(_reply(await self._answer(post.body), end=b"")))

    async def _answer(self, data: bytes) -> Body:
        self.heard_at = time.monotonic()
        await self._access.turn(self._address, self.logged_in)
        root = parse(data).find("boinc_gui_rpc_request")
        if root is None or not root.closed:
            self._closing = True
            return error("A request must be wrapped in <boinc_gui_rpc_request>")
        if not root.children:
            return error("The request names no operation")
        return await self._perform(root.children[0])

    async def _perform(self, request: Element) -> Body:
        if request.tag == "auth1":
            self._nonce = secrets.token_hex(16)
            return leaf("nonce", self._nonce)
        if request.tag == "auth2":
            return await self._log_in(request.get("nonce_hash"))
        if request.tag == "get_auth_id":
            return self._access.new_signer()
        if self.logged_in or (self._local and request.tag in operations.OPEN):
            return await operations.perform(self._session, request)
        self._closing, self._refused = self._refused, True
        return _UNAUTHORIZED

    async def _log_in(self, digest: str) -> str:
        nonce, self._nonce = self._nonce, None
        if nonce and await self._access.proves(self._address, digest, nonce):
            self.logged_in = True
            return "<authorized/>\n"
        self._closing = True  # one guess to a connection
        return _UNAUTHORIZED


def _reply(body: Body, end: bytes = _END) -> Iterator[bytes]:
    head, tail = b"<boinc_gui_rpc_reply>\n", b"</boinc_gui_rpc_reply>\n" + end
    if isinstance(body, str):
        yield b"".join((head, body.encode(), tail))
    else:
        yield head
        yield from map(str.encode, body)
        yield tail
