"""What probes report, and the range checks that it passes before anything believes it."""

import re
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from stoker._model.devices import Capability, CudaFacts, GpuProcess, Mode, OpenClFacts

N = TypeVar("N", int, float)

_LEAST_VRAM_BYTES, _MOST_VRAM_BYTES = 16 << 20, 16 << 40
_PCI = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?")


class Sighting(Struct, frozen=True, kw_only=True):
    """One device as one driver lists it."""

    vendor: str
    source: str = ""  # the back end
    apis: dict[str, int] = {}
    uuid: str | None = None
    pci: str | None = None  # without its domain, if the driver does not give one
    model: str | None = None
    capability: Capability | None = None
    vram_bytes: int | None = None
    units: int | None = None
    clock_mhz: int | None = None
    driver_version: tuple[int, int] | None = None
    cuda: CudaFacts | None = None
    opencl: OpenClFacts | None = None
    mode: Mode | None = None
    integrated: bool = False
    partitioned: bool = False  # a card in MIG mode
    mig_parent: str | None = None
    follow: str | None = None  # the key by which this back end gives readings
    alone: bool = False  # CUDA was shown this device only, so its ordinal says nothing of the machine
    library: str | None = None  # the OpenCL driver
    platform: str | None = None
    native: bool = False  # the OpenCL platform is the vendor's own
    not_gpu: str | None = None  # what it is instead
    fault: str | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """The figures of one device that change."""

    vram_bytes: int | None = None
    free_bytes: int | None = None
    processes: tuple[GpuProcess, ...] | None = None
    mode: Mode | None = None
    temperature_c: int | None = None
    partitioned: bool = False
    census: int | None = None  # how many cards the driver has
    fault: str | None = None
    lost: bool = False


class Listing(Struct, frozen=True, kw_only=True):
    """All that one driver said when asked for its cards."""

    sightings: tuple[Sighting, ...] = ()
    count: int = 0  # including cards that could not be identified
    notes: tuple[str, ...] = ()
    error: str | None = None  # why there is no list
    absent: bool = False
    stall: str | None = None  # the driver hung or crashed, so a card that is not listed may still be there


def checked_sighting(sighting: Sighting, source: str) -> Sighting:
    major, minor = sighting.capability or (0, 0)
    digits = uuid_digits(sighting.uuid)
    # Whatever NVML and CUDA call a card is what their mask takes. Other drivers use all 0 or all f for "unknown".
    blank = source not in ("nvml", "cuda") and set(digits) in ({"0"}, {"f"})
    sighting = replace(
        sighting,
        source=source,
        uuid=sighting.uuid if len(digits) >= 16 and not blank else None,
        pci=normal_pci(sighting.pci),
        model=_printable(sighting.model),
        platform=_printable(sighting.platform),
        capability=sighting.capability if 1 <= major < 100 and 0 <= minor < 100 else None,
        vram_bytes=within(sighting.vram_bytes, _LEAST_VRAM_BYTES, _MOST_VRAM_BYTES),
        units=within(sighting.units, 1, 1 << 14),
        clock_mhz=within(sighting.clock_mhz, 50, 10_000),
    )
    return replace(sighting, cuda=_checked_cuda(sighting), opencl=_checked_opencl(sighting))


def _checked_cuda(sighting: Sighting) -> CudaFacts | None:
    if (facts := sighting.cuda) is None:
        return None
    figures = {name: _figure(value) for name, value in asdict(facts).items() if isinstance(value, int)}
    return replace(
        replace(facts, **figures),
        cuda_version=within(facts.cuda_version, 1000, 999_999) or 0,
        clock_khz=facts.clock_khz if sighting.clock_mhz else 0,
        multiprocessors=sighting.units or 0,
        largest_block=tuple(map(_figure, facts.largest_block)),
        largest_grid=tuple(map(_figure, facts.largest_grid)),
    )


def _checked_opencl(sighting: Sighting) -> OpenClFacts | None:
    if (facts := sighting.opencl) is None:
        return None
    checked = {
        name: _figure(value) if isinstance(value, int) else _printable(value, longest=None) or ""
        for name, value in asdict(facts).items()
    }
    return replace(
        replace(facts, **checked),
        global_mem_size=sighting.vram_bytes or 0,
        max_clock_frequency=sighting.clock_mhz or 0,
        max_compute_units=sighting.units or 0,
    )


def _figure(value: int) -> int:
    return within(value, 0, (1 << 31) - 1) or 0


def checked_reading(reading: Reading) -> Reading:
    vram_bytes = within(reading.vram_bytes, _LEAST_VRAM_BYTES, _MOST_VRAM_BYTES)
    processes = reading.processes and tuple(
        GpuProcess(process.pid, within(process.used_bytes, 0, vram_bytes or _MOST_VRAM_BYTES))
        for process in reading.processes
    )
    return replace(
        reading,
        vram_bytes=vram_bytes,
        free_bytes=within(reading.free_bytes, 0, vram_bytes) if vram_bytes else None,
        temperature_c=within(reading.temperature_c, -50, 150),
        processes=processes,
    )


def within(value: N | None, least: N, most: N) -> N | None:
    return value if value is not None and least <= value <= most else None


def normal_pci(text: str | None) -> str | None:
    """As the kernel writes it. NVML has eight digits for the domain, CUDA four, and both use capitals."""
    match = _PCI.fullmatch((text or "").strip().lower())
    if not match:
        return None
    domain, bus, slot, function = (int(part or "0", 16) for part in match.groups())
    if not (domain or bus or slot):  # the host bridge's address: the driver does not know
        return None
    return f"{f'{domain:04x}:' if match[1] else ''}{bus:02x}:{slot:02x}.{function}"


def uuid_digits(uuid: str | None) -> str:
    """The part of a UUID on which all drivers agree."""
    return re.sub(r"^(gpu|mig)-|-", "", (uuid or "").lower())


def _printable(text: str | None, longest: int | None = 96) -> str | None:
    return " ".join("".join(c if c.isprintable() else " " for c in text or "").split())[:longest] or None
