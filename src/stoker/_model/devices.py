"""What is known about a machine and its cards."""

from enum import StrEnum

from msgspec import Struct

DeviceId = str
Capability = tuple[int, int]

VENDORS = ("nvidia", "amd", "intel")
APIS = ("cuda", "opencl", "rocm")


class Mode(StrEnum):
    DEFAULT = "default"
    EXCLUSIVE = "exclusive"
    PROHIBITED = "prohibited"


class GpuProcess(Struct, frozen=True):
    """A process with a compute context on a card. The driver may count pids in another namespace than ours."""

    pid: int
    used_bytes: int | None


class Device(Struct, frozen=True, kw_only=True):
    """One physical card, MIG instance or declared accelerator. None means that no driver told us."""

    id: DeviceId  # UUID, else PCI address; never changes while stoker runs
    number: int  # what users call it; in PCI order at start-up, and never reused or shifted
    kind: str  # one of VENDORS, "other", or the name that the user declared
    model: str
    declared: bool = False
    uuid: str | None = None
    pci: str | None = None  # as 0000:01:00.0
    apis: dict[str, int] = {}  # its number in each of APIS that lists it, and in "nvml"
    capability: Capability | None = None
    peak_flops: float | None = None  # a guess from the driver's figures, good only for ranking cards
    integrated: bool = False  # an AMD or Intel GPU that is part of the processor
    mig_parent: str | None = None  # for a MIG instance, the UUID of the card that holds it
    vram_bytes: int | None = None
    free_bytes: int | None = None
    mode: Mode = Mode.DEFAULT
    temperature_c: int | None = None
    processes: tuple[GpuProcess, ...] | None = None
    hidden_by: str | None = None  # the inherited environment variable that puts it out of bounds
    fault: str | None = None  # why it cannot be used just now, as a clause: "the driver did not answer in 10 s"
    lost: bool = False  # the driver says that it is gone; its last known facts are kept, and `fault` is set


class Inventory(Struct, frozen=True):
    devices: tuple[Device, ...]
    notes: tuple[str, ...] = ()  # one line for each driver that is absent or broken, or device that is not a GPU


class Health(StrEnum):
    OK = "ok"
    BUSY = "busy"  # exclusive or prohibited: it refused a context
    FULL = "full"  # no memory left for a context
    FAILED = "failed"


class Checkup(Struct, frozen=True):
    """What came of opening a context on a card."""

    health: Health
    detail: str = ""


class Machine(Struct, frozen=True):
    cores: int
    ram_bytes: int
    ram_others_bytes: int = 0  # in use, beyond what our tasks have reserved
