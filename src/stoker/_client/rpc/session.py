"""What an operation works with: the client, and what is remembered of one connection."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stoker._abi.markup import Element
from stoker._client.context import Context
from stoker._client.controls import Controls
from stoker._client.host import Disk, HostFacts
from stoker._client.net.transfers import Transfers
from stoker._client.net.web import Web
from stoker._client.rpc.notices import Board
from stoker._client.state import Project
from stoker._model.errors import InputError
from stoker._wire import codec
from stoker._wire.records import TimeStats


class Parts(NamedTuple):
    web: Web
    host: HostFacts
    disk: Disk
    transfers: Transfers


@dataclass(slots=True)
class Session:
    context: Context
    controls: Controls
    parts: Parts
    board: Board
    times_at_start: TimeStats
    tool: str = ""  # the name that it gave
    notices_known: frozenset[int] = frozenset()
    attach_outcome: str = ""
    errands: dict[str, asyncio.Task[str]] = field(default_factory=dict)  # by the operation that started each

    def project(self, url: str) -> Project:
        if not url:
            raise InputError("The request names no project")
        if (project := self.context.state.find(url)) is None:
            raise InputError(f"No such project: {url}")
        return project

    def start(self, operation: str, errand: Coroutine[Any, Any, str]) -> None:
        if earlier := self.errands.get(operation):
            earlier.cancel()
        self.errands[operation] = asyncio.create_task(errand)

    def close(self) -> None:
        for errand in self.errands.values():
            errand.cancel()


Body = str | Iterator[str]  # of a reply. Pieces are made as they are taken, so take them all before any await
Operation = Callable[[Session, Element], Body | Awaitable[str]]  # may raise InputError


def flag(request: Element, tag: str) -> bool:
    return (element := request.find(tag)) is not None and codec.flag(element)


def number(request: Element, tag: str) -> float:
    return 0.0 if (element := request.find(tag)) is None else codec.number(element) or 0.0
