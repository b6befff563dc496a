"""Questions about many cards, asked so that a card that hangs or crashes its driver costs only itself.

One probe answers for all the cards in turn. If it stops, the card that it had reached takes the blame, and each of the
others gets a probe of its own.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from stoker._devices.child import Child, ProbeError, Refused, TimedOut
from stoker._devices.limits import Limits

T = TypeVar("T")

_MOST_UNKILLABLE = 2


class Probes:
    """Owns every probe process and background task of one monitor."""

    def __init__(self, environ: Mapping[str, str], limits: Limits) -> None:
        self.limits = limits
        self._environ = environ
        self._children: dict[Child, object] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    def driver(self, backend: str, changes: Mapping[str, str | None] | None = None) -> "Driver":
        merged = {**self._environ, **(changes or {})}
        return Driver(self, backend, {name: value for name, value in merged.items() if value is not None})

    def spawn(self, backend: str, environ: Mapping[str, str], purpose: str) -> Child:
        if self._closed:
            raise ProbeError("probing has stopped")
        self.reap()
        errand = (backend, purpose, environ)
        ended = sum(1 for child, other in self._children.items() if other == errand and not child.is_open)
        if ended > _MOST_UNKILLABLE:
            raise TimedOut("earlier probes are still stuck in the driver")
        try:
            child = Child(backend, environ)
        except OSError as error:
            raise ProbeError(f"a probe could not be started ({error.strerror})") from error
        self._children[child] = errand
        return child

    def background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def reap(self) -> None:
        self._children = {child: errand for child, errand in self._children.items() if not child.is_gone()}

    async def close(self) -> None:
        self._closed = True
        await cancel(self._tasks)
        for child in self._children:
            child.end()
        await asyncio.gather(*(child.gone() for child in self._children))
        self.reap()


class Driver:
    """One back end under one environment."""

    def __init__(self, probes: Probes, backend: str, environ: Mapping[str, str]) -> None:
        self._probes, self._backend, self._environ = probes, backend, environ

    async def start(self, purpose: str = "") -> Child:
        """A probe that has loaded the driver. The caller ends it."""
        child = self._probes.spawn(self._backend, self._environ, purpose)
        try:
            child.keys = await child.receive(list[str], self._probes.limits.probe_s)
        except BaseException:
            child.end()
            raise
        return child

    async def ask_each(
        self, child: Child, verb: str, keys: Sequence[str], shape: type[T], limit_s: float
    ) -> dict[str, T | ProbeError]:
        answers: dict[str, T | ProbeError] = {}
        child.send(verb, keys)
        for key in keys:
            try:
                answers[key] = await child.receive(shape, limit_s)
            except Refused as error:
                answers[key] = error
            except TimedOut as error:
                answers[key] = error
                break
            except ProbeError:  # it may have been killed from outside, so this card gets a second hearing
                break
            except asyncio.CancelledError:  # its remaining answers would be taken for those of the next question
                child.end()
                raise
        rest = [key for key in keys if key not in answers]
        alone = await asyncio.gather(*(self.ask_alone(verb, key, shape, limit_s) for key in rest))
        return answers | dict(zip(rest, alone, strict=True))

    async def ask_alone(self, verb: str, key: str, shape: type[T], limit_s: float) -> T | ProbeError:
        try:
            child = await self.start(key)
            try:
                child.send(verb, [key])
                return await child.receive(shape, limit_s)
            finally:
                child.end()
        except ProbeError as error:
            return error


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
