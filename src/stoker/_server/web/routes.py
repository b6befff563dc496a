"""The routes, and the limits that hold for all of them.

Under a public URL with a path, each route answers with that path and without, so a proxy may strip it or not.
Nothing of a request's query or body is logged: they hold passwords and keys.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._model.errors import StateError
from stoker._server import address, api, gate
from stoker._server.accounts import Accounts
from stoker._server.board.routes import Board
from stoker._server.web.account_calls import AccountCalls
from stoker._server.web.downloads import Downloads
from stoker._server.web.front import Front
from stoker._server.web.pages import Pages
from stoker._server.web.scheduler import Scheduler
from stoker._server.web.uploads import Uploads
from stoker._web.calls import quiet_runner
from stoker._web.pages import static

PATIENCE_S = 60.0  # for a request's headers, and for each kilobyte of its body
_LEAST_BYTES = 1024
_LARGEST_FORM_BYTES = 256 << 10
_GRACE_S = 3.0
_LINGER_S = 3600.0  # a client hears of a refused upload only once it has sent all of it
_HEADERS = {"Server": "stoker", "X-Content-Type-Options": "nosniff"}
_NOT_A_PAGE = "default-src 'none'; frame-ancestors 'none'"

log = logging.getLogger("stoker.server")


@contextlib.asynccontextmanager
async def answering(front: Front, listener: socket.socket, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
    middlewares = _guard, gate.sparing(listener), gate.pacing(front.address)
    app = web.Application(middlewares=middlewares, client_max_size=_LARGEST_FORM_BYTES)
    app.on_response_prepare.append(_add_headers)
    routes = _routes(front)
    for prefix in dict.fromkeys((urlsplit(front.url).path.rstrip("/"), "")):
        app.add_routes(web.route(each.method, prefix + each.path, each.handler, **each.kwargs) for each in routes)
    runner = quiet_runner(app, PATIENCE_S, _GRACE_S, _LINGER_S)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=tls, backlog=1024).start()
        yield
    finally:
        await runner.cleanup()


def _routes(front: Front) -> list[web.RouteDef]:
    accounts = Accounts(front.store, front.admission)
    pages, calls = Pages(front, accounts), AccountCalls(front, accounts)
    board = Board(front.site, front.store, front.engine, front.dashboard_token)

    async def prove(request: web.Request) -> web.Response:
        return web.Response(text=address.proof(front.secret, request.query.get("nonce", "")))

    return [
        web.post("/cgi", board.metrics.timed(Scheduler(front).answer)),
        web.post("/file_upload_handler", Uploads(front).answer),
        web.get("/download/{sha256:[0-9a-f]{64}}/{name}", Downloads(front.site.blobs).answer),
        web.get("/", pages.master),
        web.post("/", pages.join),
        web.get("/static/{name}", static),
        web.get(f"/{address.PROOF_PAGE}", prove),
        *(add(f"/{page}.php", handler) for page, handler in calls.handlers().items() for add in (web.get, web.post)),
        *board.routes(front.name, front.own_urls),
        *api.routes(front.store, front.site),
    ]


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    _watch_pace(request, None)
    try:
        return await handler(request)
    except web.HTTPException:
        raise
    except (ConnectionError, web.RequestPayloadError):
        raise web.HTTPBadRequest(text="The request was cut short, or its body is malformed.\n") from None
    except StateError as error:
        log.error("%s", error)
        raise web.HTTPServiceUnavailable(text="The project cannot reach its data. Try again later.\n") from None
    except Exception:
        log.exception("Failed to answer %s %s", request.method, request.rel_url.raw_path)
        raise


def _watch_pace(request: web.Request, earlier_bytes: int | None) -> None:
    body, transport = request.content, request.transport
    if body.is_eof() or transport is None:
        return
    if earlier_bytes is not None and body.total_bytes < earlier_bytes + _LEAST_BYTES:
        transport.abort()
    else:
        timer = asyncio.get_running_loop().call_later(PATIENCE_S, _watch_pace, request, body.total_bytes)
        body.on_eof(timer.cancel)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Content-Security-Policy", _NOT_A_PAGE)
