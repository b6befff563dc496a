"""The routes of a machine's dashboard. They read a `Source` in threads, so a slow answer holds up no other."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from stoker._model import events
from stoker._model.errors import InputError, StateError
from stoker._station import cards, sights
from stoker._station.addressing import addressed
from stoker._station.orders import PAUSE_KEEPS_S
from stoker._store import Layout
from stoker._web import machine_metrics, metrics
from stoker._web.calls import as_json, asked, refusal, refusing
from stoker._web.guard import Guard
from stoker._web.pages import health, page_routes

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
        calls = {
            "overview": self._answering(
                _Window, lambda _: {"now": time.time(), "overview": _addressed(source.overview())}
            ),
            "jobs": self._answering(sights.Filter, source.jobs),
            "job": self._answering(_Which, lambda which: source.job(which.id, which.attempt)),
            "timeline": self._answering(_Window, lambda wanted: source.timeline(wanted.window)),
            "log": self._answering(sights.Filter, lambda wanted: _log_page(source.log(), wanted)),
        }
        app = web.Application(middlewares=[_unavailable], client_max_size=LARGEST_ORDER_BYTES)
        app.add_routes(
            [
                *page_routes(guard, "", "machine", "stoker"),
                *(web.get(f"/api/{name}", guard.private(call)) for name, call in calls.items()),
                web.post("/api/order", guard.private(self._answering(sights.Order, self._obey))),
                web.get("/metrics", guard.private(refusing(self._metrics))),
                web.get("/health", guard.public(health)),
            ]
        )
        return app

    def _answering(self, shape: type[T], work: Callable[[T], object]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            wanted = await asked(request, shape)
            return as_json(await self._in_thread(lambda: work(wanted)))

        return refusing(answer)

    async def _metrics(self, request: web.Request) -> web.Response:
        overview = await self._in_thread(self._source.overview)
        return metrics.exposition(overview.role, machine_metrics.of(overview))

    def _obey(self, order: sights.Order) -> str:
        if order.of == "card":
            return self._order_card(order)
        if not (receipt := self._source.give(order)).obeyed:
            raise InputError(receipt.words)
        return receipt.words

    def _order_card(self, order: sights.Order) -> str:
        card = next((card for card in self._source.overview().cards if card.id == order.id), None)
        if card is None or order.verb not in _DONE_TO_CARD:
            raise InputError(f"There is no such card to {order.verb}.")
        cards.give_order(self._layout, card, events.Order(order.verb), PAUSE_KEEPS_S)
        return _DONE_TO_CARD[order.verb].format(card.number)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _addressed(overview: sights.Overview) -> sights.Overview:
    projects = overview.projects
    return replace(
        overview,
        cards=tuple(replace(card, why=addressed(card.why, projects)) for card in overview.cards),
        waiting=tuple(replace(each, why=addressed(each.why, projects, each.job)) for each in overview.waiting),
        projects=tuple(
            replace(each, fetch={resource: addressed(why, [each]) for resource, why in each.fetch.items()})
            for each in projects
        ),
    )


def _log_page(lines: list[sights.Line], wanted: sights.Filter) -> dict[str, object]:
    """The newest first. Any `state` leaves out the routine."""
    text = wanted.search.lower()
    found = [line for line in reversed(lines) if text in f"{line.topic} {line.text}".lower()]
    trouble = [line for line in found if line.level != "info"]
    shown, counts = trouble if wanted.state else found, {"all": len(found), "trouble": len(trouble)}
    rows = shown[wanted.offset : wanted.offset + _LINES]
    return {"rows": rows, "counts": counts, "total": len(shown), "offset": wanted.offset, "limit": _LINES}


@web.middleware
async def _unavailable(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StateError as error:
        return refusal(503, error)
