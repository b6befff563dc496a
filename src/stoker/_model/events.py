"""What the shell tells the core."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.devices import Checkup, Device, DeviceId, Machine
from stoker._model.lessons import Lesson
from stoker._model.projects import Errand, Project, Standing
from stoker._model.work import Exit, Progress, ProjectId, Share, Task, TaskId


class Order(StrEnum):
    PAUSE = "pause"
    DRAIN = "drain"
    RESUME = "resume"


class Preferences(Struct, frozen=True):
    max_cpus: Share | None = None  # a hard limit, which GPU tasks obey too
    max_temperature_c: int | None = None
    max_ram_bytes: int | None = None  # for all tasks together
    least_buffer_s: float = 0.0  # work is fetched when a resource has less than this
    extra_buffer_s: float = 0.0  # and then up to this much more
    time_slice_s: float = 3600.0
    keep_in_memory: bool = False  # a CPU task that makes way is suspended, not stopped
    minimal_work: bool = False  # one task for each device, and no buffer
    fetch_on_update: bool = False  # a call that the user asked for fetches even if the project's turn has not come
    frozen_s: float = 120.0  # a task that is silent for this long is started again
    disk_full: bool = False  # the user's limit is reached, so nothing is fetched
    ignored: frozenset[DeviceId] = frozenset()  # cards that the user keeps out of use
    reserved: dict[DeviceId, str] = {}  # of those, the ones that are left to a running program, and its name
    card_temperatures_c: dict[DeviceId, int] = {}  # in place of max_temperature_c
    ram_ceiling_bytes: int | None = None  # the most that max_ram_bytes gets, if it varies; a task below it only waits
    cpu_ceiling: Share | None = None  # the same for max_cpus


class Cause(StrEnum):
    """Why all work of one kind stands still."""

    USER = "user"
    BATTERY = "battery"
    USER_ACTIVE = "user_active"
    NO_RECENT_INPUT = "no_recent_input"
    TIME_OF_DAY = "time_of_day"
    EXCLUSIVE_APP = "exclusive_app"
    CPU_BUSY = "cpu_busy"
    CPU_HOT = "cpu_hot"
    START_DELAY = "start_delay"
    BENCHMARK = "benchmark"
    DISK = "disk"
    QUOTA = "quota"


class Pause(Struct, frozen=True):
    cause: Cause
    endless: bool = False  # only the user can end it, so no work is fetched for what it stops


class Activity(Struct, frozen=True, kw_only=True):
    tasks: Pause | None = None  # every task
    gpu_tasks: Pause | None = None
    network: Pause | None = None
    cpu_fraction: float = 1.0  # of the calendar in which CPU tasks have been able to run, throttling included
    gpu_fraction: float = 1.0


class Event(Struct, frozen=True, tag=True, tag_field="event"):
    pass


class MachineChanged(Event, frozen=True):
    machine: Machine


class PreferencesChanged(Event, frozen=True):
    preferences: Preferences


class DevicesChanged(Event, frozen=True):
    devices: tuple[Device, ...]
    as_of: float  # when the reading began
    owners: dict[int, TaskId | None] = {}  # by pid; None is another program, and a pid we cannot see is left out


class DeviceChecked(Event, frozen=True):
    device: DeviceId
    checkup: Checkup


class ActivityChanged(Event, frozen=True):
    activity: Activity


class ProjectChanged(Event, frozen=True):
    """It comes before the project's tasks. The first one may bring what was remembered."""

    project: Project
    standing: Standing | None = None
    lessons: tuple[Lesson, ...] = ()


class ProjectRemoved(Event, frozen=True):
    """Its tasks are withdrawn with it."""

    project: ProjectId


class ContactAsked(Event, frozen=True):
    project: ProjectId
    errand: Errand


class ReportReady(Event, frozen=True):
    """A task has ended and its outputs are with the project, which has yet to hear of it."""

    project: ProjectId
    task: TaskId
    deadline: float
    urgent: bool = False


class ReplyReceived(Event, frozen=True):
    """The end of a ContactProject. The tasks that it brought arrive just before it."""

    project: ProjectId
    problem: str | None = None  # the call failed, or its reply was refused
    acknowledged: tuple[TaskId, ...] = ()
    delay_s: float = 0.0  # the server wants no call before this has passed
    call_back_s: float | None = None
    too_recent: bool = False  # it sent no work only because it was asked too soon
    said: str = ""  # its messages to the user


class TransfersChanged(Event, frozen=True):
    """A project whose files do not move is asked for no more work."""

    project: ProjectId
    stalled: bool


class TasksArrived(Event, frozen=True):
    """A task that is already here takes on the new variants, assignment and hold, and keeps its history."""

    tasks: tuple[Task, ...]


class TasksWithdrawn(Event, frozen=True):
    """They are stopped if they run, and forgotten. Those that are not here are skipped."""

    tasks: tuple[TaskId, ...]


class TaskProgressed(Event, frozen=True):
    task: TaskId
    progress: Progress


class TaskExited(Event, frozen=True):
    """Every process of the task is gone."""

    task: TaskId
    exit: Exit


class UserAsked(Event, frozen=True):
    device: DeviceId
    order: Order
    keep_s: float = 0.0  # how long a pause keeps the card's tasks suspended before it stops them


class ShutdownAsked(Event, frozen=True):
    pass


class Woke(Event, frozen=True):
    pass
