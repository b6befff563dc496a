"""Opening a context on one card, under the same masks that a task would get."""

from collections.abc import Sequence

from stoker._devices import host
from stoker._devices.child import Child, ProbeError
from stoker._devices.listing import identify_all
from stoker._devices.merge import Card, same_device
from stoker._devices.probes import Driver, Probes
from stoker._devices.reports import Sighting
from stoker._devices.visibility import visibility
from stoker._model.devices import Checkup, Device, Health, Mode


def foregone(card: Card) -> Checkup | None:
    """The result, where no context may or can be opened."""
    device = card.device
    if device.declared:
        return Checkup(Health.OK)
    if device.hidden_by:
        return Checkup(Health.BUSY, f"{device.hidden_by} puts it out of bounds")
    if device.mode is Mode.PROHIBITED and not device.lost:
        return Checkup(Health.BUSY, "its compute mode is prohibited")
    if "cuda" in device.apis or card.opencl:
        return None
    if device.fault:
        return Checkup(Health.FAILED, device.fault)
    return Checkup(Health.OK, "no context was opened, as neither CUDA nor OpenCL lists it")


async def open_context(card: Card, machine: Sequence[Device], probes: Probes) -> Checkup:
    masks = visibility([card.device], machine, {})
    opencl = None if "cuda" in card.device.apis else card.opencl
    if opencl and opencl.library:
        driver = probes.driver("opencl", masks | host.only_opencl(opencl.library))
    else:
        driver = probes.driver("cuda", masks)
    try:
        child = await driver.start("check")
        try:
            child.send("check", [await _opencl_key(driver, child, opencl, probes) if opencl else "0"])
            return await child.receive(Checkup, probes.limits.probe_s)
        finally:
            child.end()
            await child.gone()  # a task may be started on an exclusive card as soon as this returns
    except ProbeError as error:
        return Checkup(Health.FAILED, str(error))


async def _opencl_key(driver: Driver, child: Child, wanted: Sighting, probes: Probes) -> str:
    """Not every platform obeys the masks, so the card is picked out by identity."""
    for key in list(child.keys):
        for sighting in (await identify_all(driver, child, "opencl", probes.limits, [key])).sightings:
            nameless = not (wanted.uuid or wanted.pci) and sighting.model == wanted.model
            if sighting.platform == wanted.platform and (nameless or same_device(sighting, wanted)):
                return key
    raise ProbeError("OpenCL does not show it to a task")
