"""A scheduler at one moment, as plain data from which another can be made. Bundles hold it."""

from msgspec import Struct

from stoker._model import reasons as r
from stoker._model.devices import Device, DeviceId, Machine
from stoker._model.events import Activity, Order, Preferences
from stoker._model.lessons import Lesson
from stoker._model.projects import Ask, Errand, Project, Resource, Standing
from stoker._model.work import Task, TaskId, VariantId


class Strikes(Struct, frozen=True):
    count: int = 0
    rest_s: float = 0.0
    until: float | None = None


class CardState(Struct, frozen=True, kw_only=True):
    device: Device
    order: Order = Order.RESUME
    evict_at: float = 0.0
    failed_check: r.ProbeFailed | r.HeldByOther | r.CardFull | r.Prohibited | None = None
    checking: bool = False
    hot: r.TooHot | None = None
    strikes: Strikes = Strikes()
    unexplained: int = 0
    slowed_until: float | None = None
    tasks: tuple[TaskId, ...] = ()  # in the order in which they started
    seen_bytes: dict[TaskId, int] = {}
    other_pids: tuple[int, ...] = ()
    others_bytes: int = 0
    listed_bytes: int = 0
    unlisted_bytes: int = 0


class CallState(Struct, frozen=True):
    errand: Errand
    asks: dict[Resource, Ask]
    at: float


class ProjectState(Struct, frozen=True, kw_only=True):
    project: Project
    standing: Standing
    lessons: tuple[Lesson, ...] = ()
    streaks: dict[VariantId, Strikes] = {}
    call: CallState | None = None
    stalled: bool = False
    problem: str = ""
    said: str = ""


class Setback(Struct, frozen=True):
    variant: VariantId
    cards: tuple[DeviceId, ...]
    at: float


class TaskState(Struct, frozen=True, kw_only=True):
    task: Task
    started: bool = False
    running: VariantId | None = None
    cards: tuple[DeviceId, ...] = ()
    failures: tuple[Setback, ...] = ()
    refusals: tuple[Setback, ...] = ()
    retry_s: float = 0.0


class ModelState(Struct, frozen=True):
    variant: VariantId
    model: str | None
    strikes: Strikes


class Snapshot(Struct, frozen=True, kw_only=True):
    now: float
    machine: Machine
    preferences: Preferences
    activity: Activity
    cards: tuple[CardState, ...] = ()
    projects: tuple[ProjectState, ...] = ()
    tasks: tuple[TaskState, ...] = ()  # in order of arrival
    models: tuple[ModelState, ...] = ()
