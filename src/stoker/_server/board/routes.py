"""The routes of the dashboard, the metrics and the health check.

A token of `stoker token` opens the first two, and so does the one that this process made for the link that it prints.
A download is a form that holds the token: a browser then streams it to a file, and no address holds a secret.
"""

import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar
from urllib.parse import parse_qsl, quote

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._server.api.serving import streamed, threaded_desk
from stoker._server.board import hosts, pages
from stoker._server.board.archive import archive
from stoker._server.board.health import Health
from stoker._server.board.metrics import Metrics
from stoker._server.board.paging import Number
from stoker._server.board.reader import Reader
from stoker._server.desk import tokens
from stoker._server.desk.records import NotFoundError
from stoker._server.engine import Engine
from stoker._store import Site, Store
from stoker._web.calls import as_json, asked, refusing
from stoker._web.guard import Guard, only
from stoker._web.pages import page_routes

T = TypeVar("T")

_BASE = "/dashboard"


class _Wanted(msgspec.Struct, frozen=True):
    """A batch, or a job's output."""

    batch: str = ""
    job: Number = 0
    name: str = ""


class Board:
    def __init__(self, site: Site, store: Store, engine: Engine, own_token: str) -> None:
        """To be made in the loop that will serve it."""
        reader = Reader(store)
        self.metrics = Metrics(engine, reader, site.layout)
        self._store, self._is_own = store, only(own_token)
        self._desk, self._pages = threaded_desk(store, site), pages.Pages(site, store, reader)
        self._health = Health(store, site.layout)

    def routes(self, name: str, urls: list[str]) -> list[web.RouteDef]:
        guard, views = Guard(self._admits, urls), self._pages
        loads = {
            "overview": _answering(name, views.overview, pages.Overview),
            "batch": _answering(name, views.batch, pages.OneBatch),
            "job": _answering(name, views.job, pages.One),
            "failures": _answering(name, views.failures, pages.Scope),
            "hosts": _answering(name, views.hosts, hosts.HostFilter),
            "host": _answering(name, views.host, pages.One),
        }
        return [
            web.get("/health", self._health.answer),
            web.get("/metrics", guard.private(self.metrics.answer)),
            web.get(_BASE, guard.public(_add_slash)),
            *page_routes(guard, _BASE, "project", name),
            *(web.get(f"{_BASE}/api/{page}", guard.private(load)) for page, load in loads.items()),
            web.post(f"{_BASE}/api/order", guard.private(_answering(name, views.order, pages.Order))),
            web.post(f"{_BASE}/download", guard.public(refusing(self._download, NotFoundError))),
        ]

    async def _admits(self, token: str) -> bool:
        return await self._is_own(token) or await self._store.read(lambda db: tokens.is_valid(db, token))

    async def _download(self, request: web.Request) -> web.StreamResponse:
        form = dict(parse_qsl((await request.read()).decode()))
        if not await self._admits(form.get("token", "")):
            raise web.HTTPUnauthorized(text="The token is missing, wrong or revoked.\n")
        wanted = msgspec.convert(form, _Wanted, strict=False)
        name = f"{wanted.batch}.tar" if wanted.batch else wanted.name.rpartition("/")[2]
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"
        return await streamed(request, self._content(wanted), disposition)

    def _content(self, wanted: _Wanted) -> Iterator[bytes]:
        """A generator, so that the desk is first asked in another thread."""
        yield from archive(self._desk, wanted.batch) if wanted.batch else self._desk.output(wanted.job, wanted.name)


def _answering(project: str, view: Callable[[T], Awaitable[pages.Data]], asked_as: type[T]) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        return as_json(await view(await asked(request, asked_as)) | {"project": project, "now": time.time()})

    return refusing(answer, NotFoundError)


async def _add_slash(request: web.Request) -> web.Response:
    raise web.HTTPFound(f"{_BASE[1:]}/")  # relative, since a proxy may have stripped a path
