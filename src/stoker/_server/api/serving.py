"""Answers the API's calls. The token is checked before any of a body is read, and every refusal is JSON.

The desk blocks, so it works in threads of the API's own: a long submission takes none that volunteers need.
"""

import asyncio
import contextlib
import functools
import logging
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._model.errors import InputError, StateError
from stoker._server.api.bodies import decoded
from stoker._server.api.openapi import description
from stoker._server.api.operations import OPERATIONS, PARAMETERS, PREFIX, Operation, Stream
from stoker._server.desk import Desk, tokens
from stoker._server.desk.records import NotFoundError, Problem
from stoker._store import ConstraintError, Database, Site, Store
from stoker._store.blobs import CHUNK_BYTES

T = TypeVar("T")

LARGEST_JSON_BYTES = 16 << 20

log = logging.getLogger("stoker.server")
_threads = ThreadPoolExecutor(4, "api")


class _TooLargeError(InputError):
    pass


_STATUS: dict[type[Exception], int] = {NotFoundError: 404, _TooLargeError: 413}


def threaded_desk(store: Store, site: Site) -> Desk:
    """Made in the store's loop, for use in other threads."""
    loop = asyncio.get_running_loop()

    def read(work: Callable[[Database], T]) -> T:
        return asyncio.run_coroutine_threadsafe(store.read(work), loop).result()

    def write(work: Callable[[Database], T]) -> T:
        return asyncio.run_coroutine_threadsafe(store.write(work), loop).result()

    return Desk(site, read, write)


def routes(store: Store, site: Site) -> list[web.RouteDef]:
    """To be called in the loop that will serve them."""

    async def describe(request: web.Request) -> web.Response:
        return _json(description())

    desk = threaded_desk(store, site)
    return [
        web.get(f"{PREFIX}/openapi.json", describe),
        *(
            web.route(each.method, _pattern(each), _guarded(store, functools.partial(_answer, desk, each)))
            for each in OPERATIONS
        ),
        web.route("*", PREFIX + r"/{rest:[\s\S]*}", _guarded(store, _unknown)),
    ]


def _pattern(operation: Operation) -> str:
    return PREFIX + re.sub(r"{(\w+)}", lambda match: f"{{{match[1]}:{PARAMETERS[match[1]]}}}", operation.path)


def _guarded(store: Store, answer: Handler) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            if scheme.lower() == "bearer" and await store.read(lambda db: tokens.is_valid(db, token.strip())):
                return await answer(request)
        except (InputError, ConstraintError) as error:
            return _refusal(_STATUS.get(type(error), 400), str(error))
        except (ConnectionError, web.RequestPayloadError):
            return _refusal(400, "The request was cut short, or its body is malformed.")
        except (StateError, OSError) as error:
            log.error("%s", error)
            return _refusal(503, "The project cannot use its data just now. The server's log says why.")
        refusal = _refusal(401, "The token is missing, wrong or revoked. `stoker token create` makes one.")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    return guarded


async def _unknown(request: web.Request) -> web.Response:
    raise NotFoundError(f"The API has no such {request.method} call. {PREFIX}/openapi.json lists its calls.")


async def _answer(desk: Desk, operation: Operation, request: web.Request) -> web.StreamResponse:
    given: list[object] = [int(text) if name == "job" else text for name, text in request.match_info.items()]
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(operation.body, Stream):
            given.append(await stack.enter_async_context(_spooled(request, operation.body.most_bytes, desk)))
        elif operation.body:
            data = b"".join([chunk async for chunk in _body(request, LARGEST_JSON_BYTES)])
            given.append(decoded(data, cast(type[Any], operation.body)))
        elif operation.query:
            try:
                given.append(msgspec.convert(dict(request.query), operation.query, strict=False))
            except (msgspec.ValidationError, UnicodeError) as error:
                raise InputError(f"The query will not do: {error}.") from None
        result = await _apart(operation.call, desk, *given)
    if isinstance(operation.answer, Stream):
        return await streamed(request, result)
    return web.Response(status=204) if operation.answer is None else _json(result)


async def _body(request: web.Request, most_bytes: int) -> AsyncIterator[bytes]:
    too_large, arrived = _TooLargeError(f"The body of this call may have up to {most_bytes:,} bytes."), 0
    if (request.content_length or 0) > most_bytes:
        raise too_large
    async for chunk in request.content.iter_chunked(CHUNK_BYTES):
        if (arrived := arrived + len(chunk)) > most_bytes:
            raise too_large
        yield chunk


@contextlib.asynccontextmanager
async def _spooled(request: web.Request, most_bytes: int, desk: Desk) -> AsyncIterator[Path]:
    """It has no name, so a server that is killed leaves nothing behind."""
    with tempfile.TemporaryFile(dir=desk.layout.root) as file:
        async for chunk in _body(request, most_bytes):
            await _apart(file.write, chunk)
        await _apart(file.flush)
        yield Path(f"/proc/self/fd/{file.fileno()}")


async def streamed(
    request: web.Request, chunks: Iterator[bytes], disposition: str = "attachment"
) -> web.StreamResponse:
    chunk = await _apart(next, chunks, b"")  # so that a file that is missing can still be refused
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    response = web.StreamResponse(headers=headers | {"Cache-Control": "no-store"})
    await response.prepare(request)
    try:
        while chunk:
            await response.write(chunk)
            chunk = await _apart(next, chunks, b"")
    except (StateError, ConnectionError) as error:
        if isinstance(error, StateError):
            log.error("%s", error)
        if request.transport:  # or else what has been sent would pass for the whole
            request.transport.abort()
    return response


async def _apart(call: Callable[..., T], *arguments: object) -> T:
    """If it is cancelled, it waits for the thread, which still needs the request's file and the store."""
    done = asyncio.get_running_loop().run_in_executor(_threads, call, *arguments)
    try:
        return await asyncio.shield(done)
    finally:
        await asyncio.wait([done])


def _refusal(status: int, words: str) -> web.Response:
    return _json(Problem(words.encode(errors="replace").decode()), status)


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(
        body=body, status=status, content_type="application/json", headers={"Cache-Control": "no-store"}
    )
