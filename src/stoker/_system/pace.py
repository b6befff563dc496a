"""Holds each party to a rate by making it wait. Its requests keep their order, and no other party's are held up."""

import asyncio
import time
import weakref

from stoker._model.allowance import Allowance


class Pace:
    def __init__(self, burst: int, every_s: float) -> None:
        self._allowance = Allowance(burst, every_s)
        self._queues: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()

    async def turn(self, party: object) -> None:
        """A wait that is cancelled costs the party nothing."""
        async with self._queues.setdefault(party, asyncio.Lock()):
            if wait_s := self._allowance.wait_s(time.monotonic(), party):
                await asyncio.sleep(wait_s)
            self._allowance.spend(time.monotonic(), party)
