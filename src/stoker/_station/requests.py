"""How another command asks a running batch or client: one line of JSON each way, over a Unix socket."""

import socket
import time
from typing import TypeVar

import msgspec

from stoker._model.errors import StateError
from stoker._model.events import UserAsked
from stoker._station.sights import Filter, Order
from stoker._store import Layout
from stoker._system.files import is_locked, socket_address

T = TypeVar("T")

_PATIENCE_S = 30.0  # a run answers only when it has read its batch and checked the cards


class AskStatus(msgspec.Struct, tag=True):
    pass


class AskDevices(msgspec.Struct, tag=True):
    """Answered with null by a batch that uses no GPU."""

    order: UserAsked | None = None


class AskWhy(msgspec.Struct, tag=True):
    job: str


class AskMoment(msgspec.Struct, tag=True):
    pass


class AskOverview(msgspec.Struct, tag=True):
    pass


class AskTimeline(msgspec.Struct, tag=True):
    window_s: float


class AskLog(msgspec.Struct, tag=True):
    pass


class AskJobs(msgspec.Struct, tag=True):
    """Only a client is asked: a batch's jobs are read from its store."""

    wanted: Filter


class AskJob(msgspec.Struct, tag=True):
    """Only a client is asked."""

    id: str


class AskLive(msgspec.Struct, tag=True):
    """Only a run is asked: what it knows of these unfinished jobs, beyond what its store has."""

    jobs: dict[str, str]  # names, by id


class Give(msgspec.Struct, tag=True):
    order: Order


Request = (
    AskStatus | AskDevices | AskWhy | AskMoment | AskOverview | AskTimeline | AskLog | AskJobs | AskJob | AskLive | Give
)


def ask(layout: Layout, request: Request, answer: type[T]) -> T | None:
    """Returns None if nothing is running."""
    give_up_at = time.monotonic() + _PATIENCE_S
    problem: object = "no answer"
    while is_locked(layout.lock):
        if time.monotonic() > give_up_at or isinstance(problem, PermissionError):
            raise StateError(f"Cannot reach the stoker that is running in {layout.root}: {problem}")
        try:
            if line := _exchange(layout, request):
                reply = msgspec.json.decode(line)
                return None if reply is None else msgspec.convert(reply, answer)
        except OSError as error:
            problem = error
        time.sleep(0.05)
    return None


def _exchange(layout: Layout, request: Request) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_S)
        with socket_address(layout.socket) as address:
            connection.connect(address)
        connection.sendall(msgspec.json.encode(request) + b"\n")
        with connection.makefile("rb") as replies:
            return replies.readline()
