"""Listens for tools."""

import contextlib
from collections.abc import AsyncIterator

from stoker._client.context import Context
from stoker._client.controls import Controls
from stoker._client.rpc.session import Parts


@contextlib.asynccontextmanager
async def serving(context: Context, controls: Controls, parts: Parts, port: int | None) -> AsyncIterator[None]:
    """With no port, there is only the Unix socket. Raises StateError if it cannot listen."""
    yield
