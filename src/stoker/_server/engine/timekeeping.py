"""The server follows the system's clock, and no host pays for a jump of it, or for a time when it could not report."""

import asyncio
import logging
import time

from stoker._server.engine.rounds import LEASE_S, Workplace
from stoker._store import Database
from stoker._store.served.resetting import reset_deadlines, reset_waits
from stoker._wording.text import count, duration

_LEAST_JUMP_S = 5.0

log = logging.getLogger("stoker.server")


class Timekeeper:
    def __init__(self, place: Workplace) -> None:
        self.was_away = True  # the server has just started, or could not use its database
        self._place = place
        self._lead_s = _lead_s()
        self._alone = asyncio.Lock()

    async def now(self) -> float:
        """A time that the stored ones agree with. Raises StateError."""
        async with self._alone:
            while True:
                now, jump_s = self._place.clock(), _lead_s() - self._lead_s
                if abs(jump_s) < _LEAST_JUMP_S and not self.was_away:
                    self._lead_s += jump_s
                    return now
                await self._reset(jump_s if abs(jump_s) >= _LEAST_JUMP_S else 0.0)

    async def _reset(self, jump_s: float) -> None:
        clock, editions = self._place.clock, self._place.editions

        def reset(db: Database) -> int:
            now = clock()
            overdue = reset_deadlines(db, now, jump_s, lambda each: editions.get(db, each).release.policy.deadline_s)
            reset_waits(db, now, jump_s, LEASE_S)
            return overdue

        overdue = await self._place.store.write(reset)
        self.was_away = False
        self._lead_s += jump_s
        if jump_s:
            words = "The clock has jumped %s by %s. The tasks that are out keep the time that they had left."
            log.warning(words, "forward" if jump_s > 0 else "back", duration(abs(jump_s)))
        if overdue:
            log.info("Hosts get more time for %s that fell due while they could not report.", count(overdue, "task"))


def _lead_s() -> float:
    return time.time() - time.monotonic()
