"""A machine and its projects as they really are. The scheduler is told only what a client could know of them.

The defaults are those of the plain world, in which run times never vary, preemption is free and nothing fails.
"""

from typing import NamedTuple

from msgspec import Struct, field

from stoker._model.devices import Device, DeviceId
from stoker._model.lessons import Lesson
from stoker._model.projects import Standing
from stoker._model.work import VariantId
from stoker._settings.records import AppConfig, Options, Prefs
from stoker._wire.records import AppVersion

STEP_S = 60


class Uptime(Struct, frozen=True):
    """Something that is up for a fraction of the time, in spells of random length."""

    fraction: float = 1.0
    mean_s: float = 3600.0  # of a spell in which it is up


class Card(Struct, frozen=True):
    device: Device
    speed: float = 1.0  # by which an app version's own is multiplied
    present: Uptime = Uptime()  # otherwise the driver says that it is lost
    sound: Uptime = Uptime()  # otherwise tasks fail on it, and only a check shows why


class App(Struct, frozen=True, kw_only=True):
    name: str
    versions: tuple[AppVersion, ...]  # as the project gives them; `flops` is the true speed of a whole job
    latency_s: float  # from a job's arrival to its deadline
    flop: float  # a job's true size, on average
    said_flop: float  # the estimate that server and client see, on average
    said_deviation: float = 0.0
    weight: float = 1.0  # among its project's apps
    spread: float = 0.0  # the standard deviation of the logarithm of true sizes
    tail: float = 0.0  # the part of the jobs whose size has a heavy tail
    checkpoint_s: float = 0.0  # of running time between checkpoints
    ram_bytes: int = 0


class Job(Struct, frozen=True, kw_only=True):
    """One that is here at the start, or that a server sends."""

    version: AppVersion
    flop: float
    said_flop: float
    deadline: float  # in seconds from the start
    fraction_done: float = 0.0
    elapsed_s: float = 0.0


class Project(Struct, frozen=True, kw_only=True):
    url: str
    name: str
    apps: tuple[App, ...]
    share: float = 100.0
    config: AppConfig = AppConfig()
    jobs: tuple[Job, ...] = ()
    standing: Standing | None = None  # with times counted from the start
    lessons: tuple[Lesson, ...] = ()
    reachable: Uptime = Uptime()
    stocked: Uptime = Uptime()  # otherwise it has no work
    answer_s: float = 0.0  # how long a call takes
    no_new_work: bool = False
    unwanted: tuple[str, ...] = ()  # resources that the user's preferences there rule out, by BOINC's names


class Speed(NamedTuple):
    """Of a version on one card, as multiples of its own `flops`."""

    crowded: float  # when the card is full
    alone: float


class Flip(NamedTuple):
    at_s: float
    what: str  # "host", or a project's name
    up: bool


class Scenario(Struct, frozen=True, kw_only=True):
    name: str
    cores: int
    core_flops: float
    ram_bytes: int
    projects: tuple[Project, ...]
    cards: tuple[Card, ...] = ()
    on: Uptime = Uptime()
    active: Uptime = Uptime()  # of the time that it is on
    gpu_active: Uptime = Uptime()  # of the time that it is active
    connected: Uptime = Uptime()  # of the time that it is on
    prefs: Prefs = field(default_factory=Prefs)
    options: Options = field(default_factory=Options)
    histories: dict[int, tuple[Flip, ...]] = {}  # by seed: outages to replay, in place of random ones
    world: str = "corrected"
    numbers: dict[DeviceId, int] = {}  # by which the user's files name cards, if not in order
    speeds: dict[tuple[VariantId, DeviceId | None], Speed] = {}  # if any, for every version and place; None is the CPU
