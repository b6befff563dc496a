"""Events on their way to the core, and the background work that makes them."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Coroutine

from stoker._model.events import Event


class Inbox:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._wake = asyncio.Event()
        self._chores: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    def post(self, *events: Event) -> None:
        """With no event, it only wakes the loop."""
        self._events += events
        self._wake.set()

    def take(self) -> list[Event]:
        """Raises what a chore raised."""
        if self._failure:
            raise self._failure
        self._wake.clear()
        events, self._events = self._events, []
        return events

    async def wait(self, seconds: float | None) -> None:
        if self._wake.is_set():
            await asyncio.sleep(0)  # so that a stream of events cannot starve the chores
        else:
            await wait_for(self._wake, seconds)

    async def caught_up(self) -> None:
        """Wait until the core has heard all that has happened."""
        while self._events and not self._failure:
            await asyncio.sleep(0)

    def spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._ended)
        return chore

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)

    def _ended(self, chore: asyncio.Task[None]) -> None:
        self._chores.discard(chore)
        if not chore.cancelled() and chore.exception():
            self._failure = self._failure or chore.exception()
            self._wake.set()


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def catch_signals(interrupt: Callable[[int], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if not (number is signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN):  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
