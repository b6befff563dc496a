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


class CudaFacts(Struct, frozen=True, kw_only=True):
    """What CUDA says of a card, for projects that choose a program by it. 0 means that it did not say."""

    cuda_version: int = 0  # 12.4 is 12040
    clock_khz: int = 0
    multiprocessors: int = 0
    warp_size: int = 0
    threads_per_block: int = 0
    registers_per_block: int = 0
    shared_bytes_per_block: int = 0
    constant_bytes: int = 0
    pitch_bytes: int = 0
    texture_alignment: int = 0
    overlap: int = 0
    largest_block: tuple[int, int, int] = (0, 0, 0)
    largest_grid: tuple[int, int, int] = (0, 0, 0)


class OpenClFacts(Struct, frozen=True, kw_only=True):
    """The same from OpenCL, by the names of its queries."""

    vendor: str = ""
    vendor_id: int = 0
    half_fp_config: int = 0
    single_fp_config: int = 0
    double_fp_config: int = 0
    endian_little: int = 0
    execution_capabilities: int = 0
    extensions: str = ""
    global_mem_size: int = 0
    local_mem_size: int = 0
    max_clock_frequency: int = 0
    max_compute_units: int = 0
    amd_simd_per_compute_unit: int = 0
    amd_simd_width: int = 0
    amd_simd_instruction_width: int = 0
    opencl_platform_version: str = ""
    opencl_device_version: str = ""
    opencl_driver_version: str = ""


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
    driver_version: tuple[int, int] | None = None  # NVIDIA's
    cuda: CudaFacts | None = None
    opencl: OpenClFacts | None = None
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
    core_flops: float = 5e9  # by which the use of a core is weighed against that of a card
