"""Every device seen since start-up. A device keeps its id and number, and is never struck off."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from stoker._devices.inherited import Bounds
from stoker._devices.merge import Card, merge
from stoker._devices.reports import Reading
from stoker._devices.survey import Survey
from stoker._model.devices import Device, DeviceId, Inventory

_PARTITIONED = "it has been put into MIG mode"


class Roster:
    def __init__(self, declared: Mapping[str, int], environ: Mapping[str, str]) -> None:
        self._declared = dict(declared)
        self._bounds = Bounds(environ)
        self._cards: dict[DeviceId, Card] = {}  # as the last survey left them
        self._latest: dict[DeviceId, Device] = {}  # with the last reading on top
        self._notes: tuple[str, ...] = ()
        self.unsettled = False  # something is amiss that only another survey can see mended

    def declare(self, declared: Mapping[str, int]) -> None:
        self._declared = dict(declared)

    def card(self, device: DeviceId) -> Card | None:
        card = self._cards.get(device)
        return card and replace(card, device=self._latest[device])

    def followed(self, backend: str) -> list[str]:
        return [card.follow[1] for card in self._cards.values() if card.follow and card.follow[0] == backend]

    def inventory(self) -> Inventory:
        return Inventory(tuple(self._latest.values()), self._notes)

    def take_survey(self, survey: Survey) -> None:
        listings = survey.listings()
        found, notes = merge((each for listing in listings.values() for each in listing.sightings), survey.cuda.error)
        patchy = any(listing.stall for listing in listings.values())
        seen: set[DeviceId] = set()
        for card in sorted(found, key=lambda card: (card.device.pci is None, card.device.pci or "")):
            if not card.partitioned:
                seen.add(self._enrol(card, seen, patchy))
        split = {card.device.id for card in found if card.partitioned}
        for device, card in self._cards.items():
            if device not in seen and not card.device.declared:
                self._cards[device] = _missing(card, survey, device in split)
        self._bounds.update(list(self._cards.values()), survey.cuda.count)
        for device, card in self._cards.items():
            hidden_by = None if card.device.declared else self._bounds.hidden_by(card.device)
            self._cards[device] = replace(card, device=replace(card.device, hidden_by=hidden_by))
            self._latest.setdefault(device, self._cards[device].device)
        self._notes = (*_driver_notes(survey), *notes, *_mig_notes(found))
        self.unsettled = patchy or _nvidia_unsettled(survey) or any(_wants_watching(c) for c in self._cards.values())

    def take_readings(self, readings: Mapping[tuple[str, str], Reading]) -> None:
        self._deal_declared()
        for device, card in self._cards.items():
            reading = readings.get(card.follow) if card.follow else None
            self._latest[device] = _with_reading(card.device, reading, self._latest[device])

    def _enrol(self, card: Card, taken: set[DeviceId], patchy: bool) -> DeviceId:
        new = card.device
        old = next((c for c in self._cards.values() if c.device.id not in taken and _same(c.device, new)), None)
        if old is None:
            name = f"{new.id}#{len(self._cards)}" if new.id in self._cards else new.id
            new = replace(new, id=name, number=len(self._cards))
        else:
            kept = ("uuid", "pci", "capability", "peak_flops", "driver_version", "cuda", "opencl", "vram_bytes")
            facts = {name: getattr(new, name) or getattr(old.device, name) for name in kept}
            apis = old.device.apis | new.apis if patchy or new.fault else new.apis
            new = replace(new, id=old.device.id, number=old.device.number, apis=apis, **facts)
            card = replace(card, opencl=card.opencl or old.opencl)
        self._cards[new.id] = replace(card, device=new)
        return new.id

    def _deal_declared(self) -> None:
        """After the first survey, so that the cards get the low numbers."""
        for kind, count in self._declared.items():
            for index in range(count):
                if (name := f"{kind}:{index}") not in self._cards:
                    number = len(self._cards)
                    device = Device(id=name, number=number, kind=kind, model=kind, declared=True, apis={kind: index})
                    self._cards[name], self._latest[name] = Card(device), device


def _same(old: Device, new: Device) -> bool:
    if old.declared or old.kind != new.kind:
        return False
    if old.uuid and new.uuid:
        return old.uuid == new.uuid
    if old.pci and new.pci:
        return old.pci == new.pci and not (old.mig_parent or new.mig_parent)
    return old.id == new.id


def _missing(card: Card, survey: Survey, partitioned: bool) -> Card:
    """A card is lost only if the drivers that knew it gave their whole list."""
    drivers = [survey.nvml, survey.cuda] if card.device.kind == "nvidia" else [survey.sysfs]
    if card.opencl and card.opencl.library in survey.opencl and "cuda" not in card.device.apis:
        drivers.append(survey.opencl[card.opencl.library])
    stall = None if card.device.lost or partitioned else next((each.stall for each in drivers if each.stall), None)
    fault = _PARTITIONED if partitioned else stall or "the driver no longer lists it"
    device = replace(card.device, fault=fault, lost=stall is None)
    return replace(card, device=device, follow=None if partitioned else card.follow)


def _with_reading(device: Device, reading: Reading | None, last: Device) -> Device:
    if reading is None and not device.lost:
        return device
    if reading is None or reading.fault or reading.partitioned or device.lost:
        fault = reading and (_PARTITIONED if reading.partitioned else reading.fault)
        lost = device.lost or (reading is not None and reading.lost)
        return replace(last, apis=device.apis, hidden_by=device.hidden_by, fault=fault or device.fault, lost=lost)
    # An integrated card borrows the host's memory, so the kernel's figures for its own small part would mislead.
    own_memory = reading.vram_bytes is not None and not (device.integrated and device.vram_bytes)
    totals = [device.vram_bytes, reading.vram_bytes if own_memory else None]
    vram_bytes = min((total for total in totals if total), default=None)
    free_bytes = reading.free_bytes if own_memory else None
    return replace(
        device,
        vram_bytes=vram_bytes,
        free_bytes=free_bytes and min(free_bytes, vram_bytes or free_bytes),
        mode=reading.mode or device.mode,
        temperature_c=reading.temperature_c,
        processes=reading.processes,
    )


def _wants_watching(card: Card) -> bool:
    device = card.device
    if device.hidden_by or device.fault == _PARTITIONED:
        return False
    return device.fault is not None or (device.kind == "nvidia" and not device.declared and card.follow is None)


def _nvidia_unsettled(survey: Survey) -> bool:
    """The libraries are installed, but the driver is not up, or has a card that it cannot name."""
    return any(not each.absent and (not each.count or each.notes) for each in (survey.nvml, survey.cuda))


def _driver_notes(survey: Survey) -> list[str]:
    notes = [
        f"{name}: {note}" for name, each in survey.listings().items() for note in (each.error, *each.notes) if note
    ]
    return notes if survey.opencl else [*notes, "OpenCL: no driver is installed"]


def _mig_notes(found: Sequence[Card]) -> list[str]:
    parents = [card.device.mig_parent for card in found]
    return [
        f"NVML: {card.device.model} ({card.device.id}) is in MIG mode; instances: {parents.count(card.device.id)}"
        for card in found
        if card.partitioned
    ]
