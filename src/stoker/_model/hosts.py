"""A volunteer's host and its request for work, as a server sees them. Every figure is within sane bounds."""

from msgspec import Struct

from stoker._model.plans import Number
from stoker._model.projects import Resource

ORDINARY_CORE_FLOPS = 5e9
ORDINARY_GPU_FLOPS = 1e11


class Gpu(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Cards that are alike, or accelerators. A stock client describes one for each vendor, and counts them all."""

    kind: Resource
    model: str = ""
    count: int = 1
    ids: tuple[str, ...] = ()  # if the host described each
    short: bool = True  # of work, if the host asks for any of this kind
    vram_bytes: int | None = None
    peak_flops: float = ORDINARY_GPU_FLOPS
    apis: tuple[str, ...] = ()
    capability: Number = ()
    driver: Number = ()
    cuda: Number = ()
    opencl: Number = ()
    opencl_driver: Number = ()
    metal: Number = ()
    double_precision: bool = False


class HostFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """None, and an empty text or number, mean that the host did not say."""

    name: str = ""
    client: Number = ()
    platforms: tuple[str, ...] = ()  # the main one first
    os_name: str = ""
    os_version: str = ""
    os: Number = ()  # of the kernel, or of Windows
    android: Number = ()
    libc: Number = ()
    cpu_vendor: str = ""
    cpu_model: str = ""
    cpu_features: tuple[str, ...] = ()
    cores: int = 1  # that its preferences allow
    core_flops: float = ORDINARY_CORE_FLOPS
    ram_bytes: int | None = None  # that its preferences allow
    gpus: tuple[Gpu, ...] = ()
    cpu_opencl: Number = ()
    virtualbox: Number = ()
    vm_acceleration: bool = False
    docker: bool = False
    wsl: bool = False

    @property
    def anonymous(self) -> bool:
        """Whether it runs only programs that its owner supplies."""
        return self.platforms[:1] == ("anonymous",)


class Want(Struct, frozen=True, kw_only=True):
    seconds: float  # summed over the devices
    instances: float = 0.0  # devices that are idle
    delay_s: float = 0.0  # until a new task could start


class HeldVersion(Struct, frozen=True, kw_only=True):
    """An app version that the host has: its owner's on the anonymous platform, and otherwise the project's."""

    app: str
    number: int = 0
    platform: str = ""
    plan_class: str = ""
    resource: Resource
    cpus: float = 1.0
    gpus: float = 0.0
    flops: float = 0.0  # 0 if it did not say


class WorkRequest(Struct, frozen=True, kw_only=True):
    host: HostFacts
    wants: dict[Resource, Want] = {}  # only those that it asks for
    versions: tuple[HeldVersion, ...] = ()
    disk_bytes: int | None = None  # that the project may still take
    availability: float = 1.0  # the part of the time in which it computes
    gpu_availability: float = 1.0
