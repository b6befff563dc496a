"""The machine's devices over time: a survey at the start and on any sign of change, and cheap readings between."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from types import MappingProxyType

from stoker._devices import host
from stoker._devices.checkup import foregone, open_context
from stoker._devices.follower import Follower
from stoker._devices.limits import Limits, limits_from
from stoker._devices.probes import Probes
from stoker._devices.reports import Reading
from stoker._devices.roster import Roster
from stoker._devices.survey import Survey, Surveyor
from stoker._devices.visibility import unmasked
from stoker._model.devices import Checkup, DeviceId, Health, Inventory

_CHECKS_AT_ONCE = 8


class Monitor:
    """Calls to `read` must not overlap. `check` may overlap with anything."""

    def __init__(
        self,
        declared: Mapping[str, int] = MappingProxyType({}),
        environ: Mapping[str, str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self._environ = dict(os.environ if environ is None else environ)
        self._limits = limits or limits_from(self._environ)
        self._probes = Probes(unmasked(self._environ), self._limits)
        self._followers = {backend: Follower(backend, self._probes) for backend in ("nvml", "sysfs")}
        self._surveyor = Surveyor(self._probes, self._followers, self._environ, self._note_change)
        self._roster = Roster(declared, self._environ)
        self._survey: asyncio.Task[Survey] | None = None
        self._surveyed_at: float | None = None
        self._changed = False
        self._retry_s = self._limits.first_retry_s
        self._signs: object = None
        self._states: dict[tuple[str, str], object] = {}
        self._check_turns = asyncio.Semaphore(_CHECKS_AT_ONCE)
        self._check_locks: defaultdict[DeviceId, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def read(self) -> Inventory:
        """Every device, with figures taken during this call. Only the first call waits for a survey."""
        self._watch_host()
        if self._surveyed_at is None:
            await asyncio.shield(self._start_survey())
        if self._survey and self._survey.done():
            survey, self._survey = self._survey, None
            self._roster.take_survey(survey.result())
            self._surveyed_at = time.monotonic()
        readings = await self._take_readings()
        self._roster.take_readings(readings)
        self._watch_cards(readings)
        if self._survey_is_due():
            self._start_survey()
        self._probes.reap()
        return self._roster.inventory()

    def declare(self, declared: Mapping[str, int]) -> None:
        """Add accelerators. Those declared before stay."""
        self._roster.declare(declared)

    async def check(self, device: DeviceId) -> Checkup:
        """Open and close a context on one device of the last inventory."""
        async with self._check_locks[device], self._check_turns:  # two checks would collide on an exclusive card
            card = self._roster.card(device)
            if card is None:
                return Checkup(Health.FAILED, "there is no such device")
            checkup = foregone(card) or await open_context(card, self._roster.inventory().devices, self._probes)
        if checkup.health is Health.FAILED and not card.device.fault:
            self._note_change()
        return checkup

    async def close(self) -> None:
        await self._probes.close()

    async def _take_readings(self) -> dict[tuple[str, str], Reading]:
        answers = await asyncio.gather(
            *(follower.read(self._roster.followed(backend)) for backend, follower in self._followers.items())
        )
        return {
            (backend, key): reading
            for backend, readings in zip(self._followers, answers, strict=True)
            for key, reading in readings.items()
        }

    def _watch_host(self) -> None:
        last, self._signs = self._signs, host.signs(self._environ)
        if last != self._signs:
            self._note_change()

    def _watch_cards(self, readings: Mapping[tuple[str, str], Reading]) -> None:
        last = self._states
        self._states = {key: (each.fault, each.partitioned, each.census) for key, each in readings.items()}
        if any(last.get(key, state) != state for key, state in self._states.items()):
            self._note_change()

    def _note_change(self) -> None:
        self._changed = True

    def _survey_is_due(self) -> bool:
        if self._survey or self._surveyed_at is None:
            return False
        if self._changed:
            pause_s = self._limits.first_retry_s
        else:
            pause_s = self._retry_s if self._roster.unsettled else self._limits.rediscover_s
        return time.monotonic() - self._surveyed_at >= pause_s

    def _start_survey(self) -> asyncio.Task[Survey]:
        if self._survey is None:
            doubled_s = min(self._retry_s * 2, self._limits.last_retry_s)
            self._retry_s = self._limits.first_retry_s if self._changed else doubled_s
            self._changed = False
            self._survey = self._probes.background(self._surveyor.survey())
        return self._survey
