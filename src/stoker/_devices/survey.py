"""Full discovery: NVML, CUDA, sysfs and each OpenCL driver, side by side in separate probes.

CUDA and NVIDIA's OpenCL initialise all cards at once, so one sick card can stop them. NVML takes cards one at a time,
and so says which are sound; the other two are then asked again, with the sick card out of sight.
"""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stoker._devices import host
from stoker._devices.follower import Follower
from stoker._devices.listing import list_cards
from stoker._devices.merge import same_device
from stoker._devices.probes import Probes, cancel
from stoker._devices.reports import Listing, Sighting

_AT_ONCE = 8


class Survey(Struct, frozen=True):
    nvml: Listing
    cuda: Listing
    sysfs: Listing
    opencl: dict[str, Listing]  # by library

    def listings(self) -> dict[str, Listing]:
        """By the name that notes use, the most trusted first."""
        opencl = {f"OpenCL ({os.path.basename(library)})": listing for library, listing in self.opencl.items()}
        if len(opencl) < len(self.opencl):
            opencl = {f"OpenCL ({library})": listing for library, listing in self.opencl.items()}
        return {"NVML": self.nvml, "CUDA": self.cuda, "sysfs": self.sysfs, **opencl}


class Surveyor:
    def __init__(
        self, probes: Probes, followers: Mapping[str, Follower], environ: Mapping[str, str], on_news: Callable[[], None]
    ) -> None:
        self._probes, self._followers, self._environ, self._on_news = probes, followers, environ, on_news
        self._opencl: dict[str, Listing] = {}
        self._stragglers: dict[str, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def survey(self) -> Survey:
        nvml = self._probes.background(self._followers["nvml"].discover())
        cuda = self._probes.background(self._list_cuda(None))
        libraries = host.opencl_libraries(self._environ)
        sysfs, cuda_listing, *opencl = await asyncio.gather(
            self._list_sysfs(),
            self._complete_cuda(cuda, nvml),
            *(self._opencl_listing(library, nvml) for library in libraries),
        )
        return Survey(await nvml, cuda_listing, sysfs, dict(zip(libraries, opencl, strict=True)))

    async def _list_sysfs(self) -> Listing:
        return await self._followers["sysfs"].discover() if host.has_sysfs_cards(self._environ) else Listing()

    async def _list_cuda(self, mask: str | None) -> Listing:
        async with self._turns:
            driver = self._probes.driver("cuda", {"CUDA_VISIBLE_DEVICES": mask})
            return await list_cards(driver, "cuda", self._probes.limits)

    async def _complete_cuda(self, whole: asyncio.Task[Listing], nvml_task: asyncio.Task[Listing]) -> Listing:
        nvml = await nvml_task
        if stall := _stall(nvml):
            await cancel([whole])
        listing = Listing(error=stall, stall=stall) if whole.cancelled() else await whole
        sound = _sound(nvml)
        if listing.absent or not sound:
            return listing
        if listing.error and nvml.count > 1:
            found = await self._cuda_by_ordinal(nvml.count, sound)
            listing = Listing(sightings=tuple(found), count=nvml.count) if found else listing
        missing = _unseen(sound, listing.sightings)
        extra = await asyncio.gather(*map(self._cuda_by_uuid, missing))
        return replace(listing, sightings=(*listing.sightings, *extra))

    async def _cuda_by_ordinal(self, count: int, wanted: Sequence[Sighting]) -> list[Sighting]:
        """One probe a card. Naming each by ordinal keeps the numbers that an inherited mask refers to."""
        found: list[Sighting] = []
        pending = {self._probes.background(self._list_cuda(str(ordinal))): ordinal for ordinal in range(count)}
        while pending and _unseen(wanted, found):
            done, _ = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                ordinal = pending.pop(task)
                found += (replace(sighting, apis={"cuda": ordinal}) for sighting in task.result().sightings)
        await cancel(pending)
        return found

    async def _cuda_by_uuid(self, card: Sighting) -> Sighting:
        """CUDA lists few MIG instances unless each is named. For any other card, this finds why it is not listed."""
        listing = await self._list_cuda(card.uuid)
        if listing.sightings:
            return replace(listing.sightings[0], uuid=card.uuid, mig_parent=card.mig_parent, alone=True)
        cause = listing.error or next(iter(listing.notes), "the list is empty")
        return replace(card, source="cuda", follow=None, fault=f"CUDA does not list it: {cause}")

    async def _opencl_listing(self, library: str, nvml: asyncio.Task[Listing]) -> Listing:
        last = self._opencl.get(library)
        if last and last.sightings and all(sighting.not_gpu for sighting in last.sightings) and not last.notes:
            return last  # a driver for CPUs is slow to load, and has no news
        if last and last.stall:  # it has had its time; other drivers' news does not wait for it again
            if library not in self._stragglers:
                self._stragglers[library] = self._probes.background(self._retry_opencl(library, nvml))
            return last
        self._opencl[library] = await self._list_opencl(library, nvml)
        return self._opencl[library]

    async def _retry_opencl(self, library: str, nvml: asyncio.Task[Listing]) -> None:
        last, self._opencl[library] = self._opencl[library], await self._list_opencl(library, nvml)
        del self._stragglers[library]
        if self._opencl[library] != last:
            self._on_news()

    async def _list_opencl(self, library: str, nvml_task: asyncio.Task[Listing]) -> Listing:
        def attempt(mask: str | None) -> asyncio.Task[Listing]:
            driver = self._probes.driver("opencl", host.only_opencl(library) | {"CUDA_VISIBLE_DEVICES": mask})
            return self._probes.background(list_cards(driver, "opencl", self._probes.limits))

        task = attempt(None)
        nvml = await nvml_task
        if _stall(nvml) and (not task.done() or task.result().error):
            await cancel([task])
            task = attempt(",".join(card.uuid or "" for card in _sound(nvml)))
        listing = await task
        return replace(listing, sightings=tuple(replace(each, library=library) for each in listing.sightings))


def _stall(nvml: Listing) -> str | None:
    """What went wrong, if NVML works but hung or crashed on a card."""
    return None if nvml.error else nvml.stall or next((each.fault for each in nvml.sightings if each.fault), None)


def _sound(nvml: Listing) -> list[Sighting]:
    return [card for card in nvml.sightings if card.uuid and not card.fault and not card.partitioned]


def _unseen(cards: Sequence[Sighting], sightings: Sequence[Sighting]) -> list[Sighting]:
    return [card for card in cards if not any(same_device(card, sighting) for sighting in sightings)]
