"""Why a host gets no work of some version. Reasons are data; `_wording.refusals` puts them into words."""

from enum import StrEnum, auto

from msgspec import Struct

from stoker._model.plans import Number
from stoker._model.projects import Resource


class Reason(Struct, frozen=True, tag=True, tag_field="reason"):
    pass


class Fact(StrEnum):
    """Something about a host that a version may need."""

    CLIENT = auto()
    OS = auto()
    ANDROID = auto()
    LIBC = auto()
    CPU_VENDOR = auto()
    CPU_MODEL = auto()
    CORES = auto()
    RAM = auto()
    DISK = auto()
    GPUS = auto()
    GPU_MODEL = auto()
    GPU_FLOPS = auto()
    VRAM = auto()
    CAPABILITY = auto()
    DRIVER = auto()
    CUDA = auto()
    OPENCL = auto()
    OPENCL_DRIVER = auto()
    METAL = auto()
    VIRTUALBOX = auto()
    BITS_64 = auto()
    DOUBLE_PRECISION = auto()
    NO_OPENCL = auto()
    CPU_OPENCL = auto()
    VM_ACCELERATION = auto()
    DOCKER = auto()
    WSL = auto()


# The version does not suit the host.


class WrongPlatform(Reason, frozen=True):
    need: tuple[str, ...]
    have: tuple[str, ...]


class WrongNumber(Reason, frozen=True):
    fact: Fact
    least: Number
    most: Number
    have: Number


class BadVirtualBox(Reason, frozen=True):
    have: Number


class TooLittle(Reason, frozen=True):
    fact: Fact
    need: float
    have: float | None


class GpuTooFast(Reason, frozen=True):
    most_flops: float
    have_flops: float


class NoMatch(Reason, frozen=True):
    fact: Fact
    pattern: str
    have: str


class Lacks(Reason, frozen=True):
    fact: Fact


class LacksFeatures(Reason, frozen=True):
    features: tuple[str, ...]
    cpu_model: str


class LacksApi(Reason, frozen=True):
    need: str
    have: tuple[str, ...]


class NoGpu(Reason, frozen=True):
    need: tuple[Resource, ...]  # any one of them
    have: tuple[str, ...]  # models


class OnCard(Reason, frozen=True):
    model: str
    why: Reason


class NotListed(Reason, frozen=True):
    """The host runs only its owner's apps."""

    app: str
    have: tuple[str, ...]


class HookRefused(Reason, frozen=True):
    words: str


class HookFailed(Reason, frozen=True):
    """The error is for the project's log, not for the volunteer."""

    hook: str
    error: str


# It suits the host, which gets none of it, or no more, just now.


class NoJobs(Reason, frozen=True):
    pass


class NotAsked(Reason, frozen=True):
    resource: Resource
    model: str = ""  # if the host asked only for other cards of that kind


class TooLate(Reason, frozen=True):
    need_s: float  # until the host would finish one
    deadline_s: float


class OverQuota(Reason, frozen=True):
    most: int
    failures: int
    held: int
    wait_s: float


class HoldsTheMost(Reason, frozen=True):
    most: int


class SizeUnknown(Reason, frozen=True):
    held: int


class HasItsShare(Reason, frozen=True):
    held: int
    waiting: int
