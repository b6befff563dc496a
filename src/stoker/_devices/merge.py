"""From what each driver lists to one record for each physical card.

Sightings are joined by UUID or PCI address, never by position. Each fact comes from the most trusted driver that knows
it: NVML, CUDA, sysfs, the vendor's own OpenCL, then any other OpenCL.
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from stoker._devices.reports import Sighting, uuid_digits, within
from stoker._model.devices import Capability, Device, Mode

T = TypeVar("T")

_VENDOR_NAMES = {"nvidia": "NVIDIA GPU", "amd": "AMD GPU", "intel": "Intel GPU"}
_NVIDIA_LANES: dict[Capability | None, int] = {  # single-precision, in each multiprocessor, where they are not 128
    **dict.fromkeys([(3, 0), (3, 2), (3, 5), (3, 7)], 192),
    **dict.fromkeys([(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)], 64),
}


class Card(Struct, frozen=True):
    """A device, with what it takes to reach it again."""

    device: Device
    follow: tuple[str, str] | None = None  # the back end that gives readings, and its key
    opencl: Sighting | None = None
    cuda_ordinal: int | None = None  # with no mask in force
    partitioned: bool = False


def merge(sightings: Iterable[Sighting], no_cuda: str | None) -> tuple[list[Card], list[str]]:
    """The cards, not yet numbered, and notes on what is left out. `no_cuda` says why CUDA gave no list."""
    groups, notes = _group(sightings)
    cards = []
    for group in groups:
        card = _card(group, no_cuda)
        if card.device.apis:
            cards.append(card)
        else:
            notes.append(f"sysfs: {card.device.model} at {card.device.pci} has no compute driver that stoker can use")
    return _number_intel(_drop_shared_uuids(cards)), notes


def same_device(one: Sighting, other: Sighting) -> bool:
    same_uuid = bool(one.uuid) and uuid_digits(one.uuid) == uuid_digits(other.uuid)
    if one.vendor != other.vendor:
        return False
    if one.mig_parent or other.mig_parent:  # instances share their card's address
        return same_uuid
    if one.vendor == "nvidia" and one.uuid and other.uuid and (same_uuid or "opencl" not in (one.source, other.source)):
        return same_uuid
    if one.pci and other.pci:  # outside NVIDIA, each driver makes up UUIDs in its own way
        return one.pci.endswith(other.pci) or other.pci.endswith(one.pci)
    return same_uuid


def _group(sightings: Iterable[Sighting]) -> tuple[list[list[Sighting]], list[str]]:
    groups: list[list[Sighting]] = []
    notes = []
    for new in sorted(
        sightings, key=lambda each: (each.source == "opencl", not (each.uuid or each.pci), not each.native)
    ):
        if new.not_gpu:
            notes.append(f"OpenCL: {new.model} on {new.platform} is {new.not_gpu}, not a GPU")
        elif group := _home(new, groups):
            group.append(new)
        elif _may_be_a_double(new, groups):
            notes.append(f"OpenCL: {new.model} on {new.platform} is left out: it may be a card that is already listed")
        else:
            groups.append([new])
    return groups, notes


def _home(new: Sighting, groups: Sequence[list[Sighting]]) -> list[Sighting] | None:
    matches = [group for group in groups if any(same_device(new, member) for member in group)]

    def rank(group: list[Sighting]) -> tuple[bool, bool]:
        """A MIG instance goes before its card. Addresses without a domain can repeat, and are then dealt in order."""
        return not group[0].mig_parent, any(_same_platform(new, member) for member in group)

    return min(matches, key=rank, default=None)


def _may_be_a_double(new: Sighting, groups: Sequence[list[Sighting]]) -> bool:
    """Whether an OpenCL device that has no address could be one that another driver has listed for use."""
    if new.source != "opencl" or new.pci or (new.uuid and new.native):
        return False
    return any(
        group[0].vendor == new.vendor
        and any(member.apis for member in group)
        and not any(_same_platform(new, member) for member in group)
        for group in groups
    )


def _same_platform(one: Sighting, other: Sighting) -> bool:
    return (one.source, one.library, one.platform) == (other.source, other.library, other.platform)


def _card(group: Sequence[Sighting], no_cuda: str | None) -> Card:
    first = group[0]
    opencl = next((each for each in group if each.source == "opencl"), None)
    apis = {api: number for each in reversed(group) for api, number in each.apis.items()}
    if opencl and opencl.native and first.vendor == "amd":
        apis.setdefault("rocm", opencl.apis["opencl"])
    uuid, pci = _uuid(group), _first(each.pci for each in group)
    pci = f"0000:{pci}" if pci and pci.count(":") == 1 else pci
    capability = _first(each.capability for each in group)
    fault = _first(each.fault for each in group if each.source != "opencl" or "cuda" not in apis)
    if first.vendor == "nvidia" and not fault and not apis.keys() & {"cuda", "opencl"}:
        fault = f"CUDA does not list it: {no_cuda}" if no_cuda else "CUDA does not list it"
    device = Device(
        id=uuid or pci or f"{first.platform}:{apis.get('opencl')}",
        number=-1,
        kind=first.vendor,
        model=_first(each.model for each in group) or _VENDOR_NAMES.get(first.vendor, "GPU"),
        uuid=uuid,
        pci=pci,
        apis=apis,
        capability=capability,
        peak_flops=_first(_peak_flops(each, capability) for each in group),
        driver_version=_first(each.driver_version for each in group),
        cuda=_first(each.cuda for each in group),
        opencl=opencl.opencl if opencl else None,
        integrated=any(each.integrated for each in group),
        mig_parent=first.mig_parent,
        vram_bytes=_first(each.vram_bytes for each in group),
        mode=_first(each.mode for each in group) or Mode.DEFAULT,
        fault=fault,
    )
    ordinal = _first(each.apis.get("cuda") for each in group if not each.alone)
    return Card(device, (first.source, first.follow) if first.follow else None, opencl, ordinal, first.partitioned)


def _uuid(group: Sequence[Sighting]) -> str | None:
    """In the spelling that the vendor's mask takes. ROCm knows a card only by the kernel's unique id."""
    vendor = group[0].vendor
    for each in group:
        if each.uuid and each.source in ("nvml", "sysfs"):
            return each.uuid
        if each.uuid and vendor != "amd" and (each.source == "cuda" or each.native or vendor == "other"):
            digits = uuid_digits(each.uuid)
            dashed = "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
            return f"GPU-{dashed}" if vendor == "nvidia" else dashed
    return None


def _peak_flops(sighting: Sighting, capability: Capability | None) -> float | None:
    if not sighting.units or not sighting.clock_mhz:
        return None
    lanes = {"nvidia": _NVIDIA_LANES.get(capability, 128), "amd": 64}.get(sighting.vendor, 8)
    return within(2e6 * lanes * sighting.units * sighting.clock_mhz, 1e9, 1e16)


def _drop_shared_uuids(cards: Sequence[Card]) -> list[Card]:
    """A UUID that two cards claim identifies neither."""
    uuids = [card.device.uuid for card in cards]
    return [
        replace(card, device=replace(card.device, uuid=None, id=card.device.pci))
        if card.device.uuid and card.device.pci and uuids.count(card.device.uuid) > 1
        else card
        for card in cards
    ]


def _number_intel(cards: Sequence[Card]) -> list[Card]:
    """Intel's runtime counts discrete cards in PCI order, then integrated ones, across all its OpenCL platforms."""
    intel = [card.device for card in cards if card.device.kind == "intel" and card.opencl and card.opencl.native]
    order = [device.id for device in sorted(intel, key=lambda device: (device.integrated, device.pci or ""))]
    return [
        replace(card, device=replace(card.device, apis=card.device.apis | {"level_zero": order.index(card.device.id)}))
        if card.device.id in order
        else card
        for card in cards
    ]


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
