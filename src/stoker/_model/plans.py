"""Plan classes: which hosts get an app version, and what it uses there. They are stored with a release."""

from msgspec import Struct

from stoker._model.blobs import Function
from stoker._model.projects import CPU, Resource

Number = tuple[int, ...]  # of a version or a capability. As a limit, 12 covers every 12.x


class PlanClass(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A field at its default sets no limit."""

    name: str = ""  # empty for a plain version that uses one core

    min_client: Number = ()
    max_client: Number = ()
    os_pattern: str = ""
    min_os: Number = ()
    max_os: Number = ()
    min_android: Number = ()
    max_android: Number = ()
    min_libc: Number = ()
    is_64_bit: bool = False

    cpu_features: tuple[str, ...] = ()
    cpu_vendor_pattern: str = ""
    cpu_model_pattern: str = ""
    min_cores: int = 0
    cpus: float | None = None  # reserved for a task
    max_threads: int = 0  # a task takes as many cores as there are, up to this
    pass_threads: bool = False  # with --nthreads N
    ram_bytes: int = 0
    thread_ram_bytes: int = 0  # for each thread, on top of that
    speed_scale: float = 1.0

    gpu_type: str | None = None  # a vendor, or the name of a declared accelerator
    api: str | None = None
    gpus: float = 1.0  # for a task; 0 is as much of a card as `vram_bytes` comes to
    vram_bytes: int = 0  # that a task uses
    min_vram_bytes: int = 0  # that the card has
    gpu_model_pattern: str = ""
    min_gpu_flops: float = 0.0
    max_gpu_flops: float = 0.0
    min_capability: Number = ()
    max_capability: Number = ()
    min_driver: Number = ()
    max_driver: Number = ()
    min_cuda: Number = ()
    max_cuda: Number = ()
    min_opencl: Number = ()
    max_opencl: Number = ()
    min_opencl_driver: Number = ()
    max_opencl_driver: Number = ()
    min_metal: Number = ()
    double_precision: bool = False
    without_opencl: bool = False
    gpu_efficiency: float = 0.2  # the part of a card's peak speed that it is thought to reach
    cpu_fraction: float | None = None  # the part of its arithmetic that is left to the CPU

    virtualbox: bool = False
    min_virtualbox: Number = ()
    max_virtualbox: Number = ()
    bad_virtualbox: tuple[Number, ...] = ()
    vm_acceleration: bool = False
    docker: bool = False
    wsl: bool = False

    hook: Function | None = None

    @property
    def resource(self) -> Resource:
        return self.gpu_type or CPU


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one task of a version takes on one host."""

    resource: Resource = CPU
    cpus: float = 1.0
    gpus: float = 0.0
    ram_bytes: int = 0
    vram_bytes: int = 0
    flops: float  # its speed as rated from the hardware alone, against which results are measured
    peak_flops: float  # of what it takes, for credit
    arguments: tuple[str, ...] = ()  # for the app version's command line
    cards: tuple[str, ...] = ()  # those that it suits, if the host described each

    @property
    def devices(self) -> float:
        """How much it takes of its own resource."""
        return self.cpus if self.resource == CPU else self.gpus
