"""Calls to a project's web site, each bounded in size, in silence and in its whole time."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple

from stoker._client.context import Context
from stoker._client.net.errors import WebError

if TYPE_CHECKING:
    from stoker._client.net.exchange import Connections, Response

__all__ = ["Answer", "Body", "Web", "WebError"]

_SILENCES_IN_A_CALL = 3
_LONGEST_CALL_S = 3600.0


class Answer(NamedTuple):
    body: bytes
    date: float | None  # by the server's clock


class Body(NamedTuple):
    size: int
    pieces: Callable[[], AsyncGenerator[bytes]]  # called again after a redirect


class Web:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._connections: Connections | None = None

    async def get(self, url: str, *, limit: int) -> Answer:
        return await self._call(url, None, limit)

    async def post(self, url: str, body: bytes, *, limit: int) -> Answer:
        async def pieces() -> AsyncGenerator[bytes]:
            yield body

        return await self._call(url, Body(len(body), pieces), limit)

    def open(
        self, url: str, headers: Mapping[str, str], body: Body | None = None, *, public: bool = False
    ) -> AbstractAsyncContextManager["Response"]:
        """An exchange that may take any time. A `public` one holds no secret, and its answer is checked by its MD5."""
        if self._connections is None:
            from stoker._client.net.exchange import Connections

            self._connections = Connections(self._context)
        return self._connections.open(url, headers, body, public)

    async def close(self) -> None:
        if self._connections:
            await self._connections.close()

    async def _call(self, url: str, body: Body | None, limit: int) -> Answer:
        seconds = _SILENCES_IN_A_CALL * max(self._context.options.http_transfer_timeout, 0) or _LONGEST_CALL_S
        exchange = self.open(url, {}, body)
        try:
            async with asyncio.timeout(seconds), exchange as response:
                return Answer(await response.whole(limit), response.date)
        except TimeoutError:
            raise WebError(f"the answer took longer than {seconds:g} s") from None
