"""How a page's call is read, answered and refused, for a machine and for a project alike."""

import logging
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._model.errors import InputError
from stoker._web.pages import HEADERS

T = TypeVar("T")

_unheard = logging.Logger("stoker.http", logging.CRITICAL + 1)


def quiet_runner(app: web.Application, patience_s: float, grace_s: float, linger_s: float = 10.0) -> web.AppRunner:
    """It logs nothing, since aiohttp quotes malformed requests, and unpacks no body, since that could be any size."""
    return web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        logger=_unheard,
        keepalive_timeout=patience_s,
        lingering_time=linger_s,
        shutdown_timeout=grace_s,
    )


async def asked(request: web.Request, shape: type[T]) -> T:
    """From the body of a POST, or else from the query."""
    if request.method == "POST":
        return msgspec.json.decode(await request.read(), type=shape)
    return msgspec.convert(dict(request.query), shape, strict=False)


def as_json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json", headers=HEADERS)


def refusal(status: int, words: object) -> web.Response:
    body = f"{words}\n".encode(errors="replace")
    return web.Response(status=status, body=body, content_type="text/plain", charset="utf-8", headers=HEADERS)


def refusing(handler: Handler, *not_found: type[InputError]) -> Handler:
    """Bad input is answered in words that a page can show."""

    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except (msgspec.DecodeError, UnicodeError) as error:
            return refusal(400, f"The request will not do: {error}.")
        except InputError as error:
            return refusal(404 if isinstance(error, not_found) else 400, error)

    return answer
