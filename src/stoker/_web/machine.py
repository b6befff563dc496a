"""The routes of a machine's dashboard. They read a `Source` in threads, so a slow answer holds up no other."""

import asyncio
import functools
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from stoker._model import events
from stoker._model.errors import InputError, StateError
from stoker._station import cards, sights
from stoker._station.orders import PAUSE_KEEPS_S
from stoker._store import Layout
from stoker._web import machine_metrics, metrics
from stoker._web.guard import Guard
from stoker._web.pages import as_json, health, page_routes

T = TypeVar("T")

LARGEST_ORDER_BYTES = 16 << 10
_LINES = 100
_DONE_TO_CARD = {
    "pause": f"Paused card {{}}. Unless it is resumed in {PAUSE_KEEPS_S:g} s, its jobs are stopped and requeued.",
    "drain": "Draining card {}: its jobs finish, and no more start on it.",
    "resume": "Resumed card {}.",
}


class _Window(msgspec.Struct):
    window: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 1e9


class _Which(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(max_length=2000)]
    attempt: int | None = None


class MachinePages:
    def __init__(self, source: sights.Source, layout: Layout, threads: Executor) -> None:
        self._source = source
        self._layout = layout
        self._threads = threads

    def application(self, guard: Guard) -> web.Application:
        source = self._source
        readers: dict[str, Callable[[web.Request], object]] = {
            "overview": lambda request: {"now": time.time(), "overview": source.overview()},
            "jobs": lambda request: source.jobs(_query(request, sights.Filter)),
            "job": lambda request: source.job(*msgspec.structs.astuple(_query(request, _Which))),
            "timeline": lambda request: source.timeline(_query(request, _Window).window),
            "log": lambda request: _log_page(source.log(), _query(request, sights.Filter)),
        }
        app = web.Application(middlewares=[_plain_errors], client_max_size=LARGEST_ORDER_BYTES)
        app.add_routes(
            [
                *page_routes(guard, "", "machine", "stoker"),
                *(web.get(f"/api/{n}", guard.private(functools.partial(self._read, r))) for n, r in readers.items()),
                web.post("/api/order", guard.private(self._order)),
                web.get("/metrics", guard.private(self._metrics)),
                web.get("/health", guard.public(health)),
            ]
        )
        return app

    async def _read(self, reader: Callable[[web.Request], object], request: web.Request) -> web.Response:
        return as_json(await self._in_thread(lambda: reader(request)))

    async def _metrics(self, request: web.Request) -> web.Response:
        overview = await self._in_thread(self._source.overview)
        return metrics.exposition(overview.role, machine_metrics.of(overview))

    async def _order(self, request: web.Request) -> web.Response:
        order = msgspec.json.decode(await request.read(), type=sights.Order)
        receipt = await self._in_thread(lambda: (self._order_card if order.of == "card" else self._source.give)(order))
        if not receipt.obeyed:
            raise InputError(receipt.words)
        return as_json(receipt.words)

    def _order_card(self, order: sights.Order) -> sights.Receipt:
        card = next((card for card in self._source.overview().cards if card.id == order.id), None)
        if card is None or order.verb not in _DONE_TO_CARD:
            raise InputError(f"There is no such card to {order.verb}.")
        cards.give_order(self._layout, card, events.Order(order.verb), PAUSE_KEEPS_S)
        return sights.Receipt(_DONE_TO_CARD[order.verb].format(card.number))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _query(request: web.Request, shape: type[T]) -> T:
    return msgspec.convert(dict(request.query), shape, strict=False)


def _log_page(lines: list[sights.Line], wanted: sights.Filter) -> dict[str, object]:
    """The newest first. Any `state` leaves out the routine."""
    text = wanted.search.lower()
    found = [line for line in reversed(lines) if text in f"{line.topic} {line.text}".lower()]
    trouble = [line for line in found if line.level != "info"]
    shown, counts = trouble if wanted.state else found, {"all": len(found), "trouble": len(trouble)}
    rows = shown[wanted.offset : wanted.offset + _LINES]
    return {"rows": rows, "counts": counts, "total": len(shown), "offset": wanted.offset, "limit": _LINES}


@web.middleware
async def _plain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (InputError, msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    except StateError as error:
        raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
