"""What the shell tells the core."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.devices import Checkup, Device, DeviceId, Machine
from stoker._model.work import Exit, Share, Task, TaskId


class Order(StrEnum):
    PAUSE = "pause"
    DRAIN = "drain"
    RESUME = "resume"


class Preferences(Struct, frozen=True):
    max_cpus: Share | None = None  # a hard limit, which GPU tasks obey too
    max_temperature_c: int | None = None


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


class TasksArrived(Event, frozen=True):
    tasks: tuple[Task, ...]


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
