"""Readings from a long-lived probe of NVML or sysfs.

A card that hangs or crashes the probe is set aside: readings report its fault without asking, while a probe of its own
tries it in the background until it answers.
"""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from stoker._devices.child import Child, ProbeError, Refused
from stoker._devices.listing import identify_all, no_listing
from stoker._devices.probes import Probes
from stoker._devices.reports import Listing, Reading, checked_reading


class Follower:
    def __init__(self, backend: str, probes: Probes) -> None:
        self._backend, self._probes, self._limits = backend, probes, probes.limits
        self._driver = probes.driver(backend)
        self._child: Child | None = None
        self._successor: Child | None = None
        self._down: str | None = None  # why the driver would not load; only a discovery tries it again
        self._aside: dict[str, str] = {}

    async def discover(self) -> Listing:
        """List the cards in a new probe, as an old one can miss a card that came back. It then takes over."""
        try:
            child = await self._driver.start()
        except ProbeError as error:
            return no_listing(error)
        try:
            listing = await identify_all(self._driver, child, self._backend, self._limits)
            keys = [sighting.follow for sighting in listing.sightings if sighting.follow]
            await self._ask(child, keys)
        except BaseException:
            child.end()
            raise
        if self._successor:
            self._successor.end()
        self._successor, self._down = child, None
        sightings = tuple(replace(each, fault=self._aside.get(each.follow or "")) for each in listing.sightings)
        return replace(listing, sightings=sightings)

    async def read(self, keys: Sequence[str]) -> dict[str, Reading]:
        if self._successor:
            self._dismiss()
            self._child, self._successor = self._successor, None
        if all(key in self._aside for key in keys):
            self._dismiss()
            return {key: Reading(fault=self._aside[key]) for key in keys}
        if not self._down and not (self._child and self._child.is_open):
            try:
                self._child = await self._driver.start()
            except ProbeError as error:
                self._child, self._down = None, str(error)
        if self._child is None:
            return dict.fromkeys(keys, Reading(fault=self._down))
        return await self._ask(self._child, keys)

    def _dismiss(self) -> None:
        if self._child:
            self._child.end()
        self._child = None

    async def _ask(self, child: Child, keys: Sequence[str]) -> dict[str, Reading]:
        readings = {key: Reading(fault=self._aside[key]) for key in keys if key in self._aside}
        sound = [key for key in keys if key not in readings]
        for key, answer in (await self._driver.ask_each(child, "read", sound, Reading, self._limits.read_s)).items():
            readings[key] = checked_reading(answer) if isinstance(answer, Reading) else Reading(fault=str(answer))
            if _stalled(answer) and key not in self._aside:
                self._aside[key] = str(answer)
                self._probes.background(self._await_recovery(key))
        return readings

    async def _await_recovery(self, key: str) -> None:
        pause_s = self._limits.first_retry_s
        while _stalled(await self._driver.ask_alone("read", key, Reading, self._limits.read_s)):
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, self._limits.last_retry_s)
        del self._aside[key]


def _stalled(answer: Reading | ProbeError) -> bool:
    return not isinstance(answer, Reading | Refused)
