"""Describes cards to those who hear of only one for each vendor: that one's facts, and the count of them all.

The memory that is offered is all that the card has. What is in use just now comes and goes, much of it with our own
tasks, and a task waits here until there is room for it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from stoker._client.host.fitting import fitted, fitted_words
from stoker._model.devices import VENDORS, CudaFacts, Device, Mode
from stoker._model.projects import Ask, Resource
from stoker._settings.records import Declared
from stoker._wire import host
from stoker._wire.host import Coproc, CoprocAti, CoprocCuda, CoprocOpenCl, CoprocOther, Coprocs, PciInfo
from stoker._wire.records import name_of, resource_of

_LONGEST_VERSION = 63


def describe(cards: Sequence[Device], declared: Iterable[Declared], asks: Mapping[Resource, Ask] | None) -> Coprocs:
    """With no `asks`, the elements hold no request."""
    kinds = sorted(dict.fromkeys(card.kind for card in cards), key=lambda kind: kind not in VENDORS)
    declarations = {resource_of(each.type): each for each in declared}
    coprocs = Coprocs()
    for kind in kinds[: host.MOST_COPROC_TYPES]:
        alike = [card for card in cards if card.kind == kind]
        ask = None if asks is None else asks.get(kind, Ask())
        card = next((card for card in alike if ask and card.id == ask.card), None) or max(alike, key=_merit)
        declaration = declarations.get(kind, Declared(type=name_of(kind), count=0))
        common = _common(card, alike, ask, declaration)
        if kind == "nvidia":
            coprocs.nvidia = CoprocCuda(**common, **_cuda(card))
        elif kind == "amd":
            clock_mhz = card.opencl.max_clock_frequency if card.opencl else 0
            coprocs.amd = CoprocAti(**common, total_mib=(card.vram_bytes or 0) >> 20, clock_mhz=clock_mhz)
        elif kind == "intel":
            coprocs.intel = Coproc(**common)
        else:
            coprocs.others.append(CoprocOther(**common, type=declaration.type, non_gpu=declaration.non_gpu))
    return coprocs


def _merit(card: Device) -> tuple[object, ...]:
    """A card that is newer or larger passes more of a project's tests."""
    usable = not card.fault and card.mode != Mode.PROHIBITED
    return usable, not card.integrated, card.capability or (0, 0), card.vram_bytes or 0, card.peak_flops or 0.0


def _common(card: Device, alike: Sequence[Device], ask: Ask | None, declaration: Declared) -> dict[str, Any]:
    opencl = _opencl(card)
    counted = alike[: host.MOST_INSTANCES]
    request = ask and {"req_secs": ask.seconds, "req_instances": ask.instances, "estimated_delay": ask.delay_s}
    return {
        "count": len(counted),
        "name": fitted(card.model),
        "available_ram": card.vram_bytes or 0,
        "have_opencl": int(opencl is not None),
        "peak_flops": min(card.peak_flops or declaration.peak_flops, host.MOST_PEAK_FLOPS),
        "opencl": opencl,
        "addresses": [_address(each.pci) for each in counted if each.pci],
        **(request or {}),
    }


def _cuda(card: Device) -> dict[str, Any]:
    facts = card.cuda or CudaFacts()
    major, minor = card.capability or (0, 0)
    series, release = card.driver_version or (0, 0)
    return asdict(facts) | {
        "have_cuda": int("cuda" in card.apis),
        "driver_version": series * 100 + min(release, 99),
        "total_bytes": card.vram_bytes or 0,
        "largest_block": " ".join(map(str, facts.largest_block)),
        "largest_grid": " ".join(map(str, facts.largest_grid)),
        "major": major,
        "minor": minor,
    }


def _opencl(card: Device) -> CoprocOpenCl | None:
    if (facts := card.opencl) is None or "opencl" not in card.apis:
        return None
    major, minor = card.capability or (0, 0)
    fields = asdict(facts)
    fields |= {name: fitted(value, _LONGEST_VERSION) for name, value in fields.items() if isinstance(value, str)}
    fields["extensions"] = fitted_words(facts.extensions, "fp64|fp16|atomics")
    return CoprocOpenCl(
        **fields,
        name=fitted(card.model),
        nv_compute_capability_major=major,
        nv_compute_capability_minor=minor,
    )


def _address(pci: str) -> PciInfo:
    domain, bus, slot = (int(part, 16) for part in pci.partition(".")[0].split(":"))
    return PciInfo(bus_id=bus, device_id=slot, domain_id=domain)
