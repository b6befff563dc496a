"""A batch as a project serves it to other machines. These are stored as JSON, so they are part of the format."""

from msgspec import Struct

from stoker._model.blobs import Blob as Blob
from stoker._model.blobs import Function as Function
from stoker._model.plans import PlanClass
from stoker._model.units import DAY_S
from stoker._model.work import VariantId


class Shipped(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A file that a host gets."""

    name: str  # in the task's folder
    blob: Blob
    copy: bool = False  # the app needs the file itself there, not BOINC's link to it
    executable: bool = False
    main: bool = False
    signature: str = ""  # of an app version's file, under the project's code-signing key


class Version(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One variant on one platform: a BOINC app version."""

    variant: VariantId
    platform: str
    plan_class: PlanClass
    files: tuple[Shipped, ...]
    api_version: str | None = None  # as it is served
    arguments: tuple[str, ...] = ()  # of a native app, with placeholders
    time_limit_s: float | None = None


class Tolerance(Struct, frozen=True, tag=True):
    relative: float = 0.0
    absolute: float = 0.0


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    quorum: int = 1  # results from different accounts that must agree
    adaptive: bool = False  # a host with a good record is checked only now and then
    compare: Tolerance | Function | None = None  # None is byte for byte
    check: Function | None = None  # judges one result by itself
    on_accept: Function | None = None
    retries: int = 3  # failures and time-outs that a job survives
    deadline_s: float = 7.0 * DAY_S
    estimate_s: float | None = None  # on one ordinary core, until results say better
    priority: int = 0  # higher goes first
    disk_bytes: int = 10 << 30  # that a task may use
    output_bytes: int = 1 << 30  # of each file that it uploads


class Release(Struct, frozen=True, kw_only=True):
    launched: bool  # its commands run through stoker's launcher; otherwise they are native BOINC apps
    versions: tuple[Version, ...]
    policy: Policy
    outputs: tuple[str, ...] = ()  # the logical names of a native app's, with placeholders
