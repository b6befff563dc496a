"""Asking one driver for its cards."""

from msgspec.structs import replace

from stoker._devices.child import Child, NotInstalled, ProbeError, Refused
from stoker._devices.limits import Limits
from stoker._devices.probes import Driver
from stoker._devices.reports import Listing, Sighting, checked_sighting


async def list_cards(driver: Driver, source: str, limits: Limits) -> Listing:
    try:
        child = await driver.start()
    except ProbeError as error:
        return no_listing(error)
    try:
        return await identify_all(driver, child, source, limits)
    finally:
        child.end()


async def identify_all(
    driver: Driver, child: Child, source: str, limits: Limits, keys: list[str] | None = None
) -> Listing:
    keys = child.keys if keys is None else keys
    sightings: list[Sighting] = []
    listing = Listing(count=len(keys))
    for key, answer in (await driver.ask_each(child, "identify", keys, list[Sighting], limits.probe_s)).items():
        if isinstance(answer, ProbeError):
            note = f"device {key} cannot be identified: {answer}"
            listing = replace(listing, notes=(*listing.notes, note), stall=listing.stall or _stall(answer))
        else:
            sightings += (checked_sighting(sighting, source) for sighting in answer)
    return replace(listing, sightings=tuple(sightings))


def no_listing(error: ProbeError) -> Listing:
    return Listing(error=str(error), absent=isinstance(error, NotInstalled), stall=_stall(error))


def _stall(error: ProbeError) -> str | None:
    return None if isinstance(error, Refused) else str(error)
