"""What the core tells the shell: changes to store, then commands to perform."""

from msgspec import Struct

from stoker._model.devices import DeviceId
from stoker._model.lessons import Lesson
from stoker._model.projects import Ask, Errand, Resource, Standing
from stoker._model.reasons import Reason
from stoker._model.work import Outcome, ProjectId, TaskId, Variant


class Command(Struct, frozen=True, kw_only=True, tag=True, tag_field="command"):
    reason: Reason


class StartTask(Command, frozen=True):
    task: TaskId
    variant: Variant
    cards: tuple[DeviceId, ...]
    afresh: bool = False  # its checkpoint was made on another model, and is to be thrown away


class SuspendTask(Command, frozen=True):
    task: TaskId


class ResumeTask(Command, frozen=True):
    task: TaskId


class StopTask(Command, frozen=True):
    """Its capacity stays taken until TaskExited."""

    task: TaskId


class CheckDevice(Command, frozen=True):
    """Answered by DeviceChecked."""

    device: DeviceId


class ReadDevices(Command, frozen=True):
    """Answered by DevicesChanged."""


class ContactProject(Command, frozen=True):
    """Report all that is ready, and ask for work. Answered by ReplyReceived."""

    project: ProjectId
    errand: Errand
    asks: dict[Resource, Ask]


class Change(Struct, frozen=True, tag=True, tag_field="change"):
    pass


class AttemptEnded(Change, frozen=True):
    """Unless it succeeded or TaskFailed follows, the task is back in the queue."""

    task: TaskId
    outcome: Outcome
    reason: Reason


class TaskFailed(Change, frozen=True):
    task: TaskId
    reason: Reason


class TaskStrayed(Change, frozen=True):
    """The driver lists a process of the task on a card that it was not given."""

    task: TaskId
    device: DeviceId


class CardChanged(Change, frozen=True):
    """A card went out of use, or came back."""

    device: DeviceId
    reason: Reason


class VariantKeptOff(Change, frozen=True):
    reason: Reason


class TaskStalled(Change, frozen=True):
    """A running task has stopped showing signs of life."""

    task: TaskId
    reason: Reason


class Learnt(Change, frozen=True):
    lesson: Lesson


class StandingChanged(Change, frozen=True):
    project: ProjectId
    standing: Standing


class Step(Struct, frozen=True):
    changes: tuple[Change, ...]
    commands: tuple[Command, ...]
    wake_at: float | None  # the only timer
