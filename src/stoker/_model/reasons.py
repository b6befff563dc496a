"""Why the scheduler did, or did not do, something. Reasons are data; `_wording` puts them into words."""

from __future__ import annotations

from msgspec import Struct

from stoker._model.devices import Capability, DeviceId
from stoker._model.events import Pause
from stoker._model.projects import Bar, Errand
from stoker._model.work import Exit, Hold, ProjectId, Share, TaskId, VariantId


class Reason(Struct, frozen=True, tag=True, tag_field="reason"):
    pass


# A card can never run this variant.


class Hidden(Reason, frozen=True):
    variable: str


class WrongKind(Reason, frozen=True):
    need: str | None
    have: str


class NotSuited(Reason, frozen=True):
    pass


class LacksApi(Reason, frozen=True):
    api: str


class NeedsCapability(Reason, frozen=True):
    need: Capability
    have: Capability | None


class CardTooSmall(Reason, frozen=True):
    need_bytes: int
    total_bytes: int | None


class Integrated(Reason, frozen=True):
    pass


class MigRunsAlone(Reason, frozen=True):
    pass


# A card takes no task just now.


class Faulty(Reason, frozen=True):
    detail: str


class ProbeFailed(Reason, frozen=True):
    detail: str


class FailsTasks(Reason, frozen=True):
    count: int
    rest_s: float


class Prohibited(Reason, frozen=True):
    pass


class HeldByOther(Reason, frozen=True):
    pids: tuple[int, ...] = ()


class CardFull(Reason, frozen=True):
    pass


class Paused(Reason, frozen=True):
    pass


class Draining(Reason, frozen=True):
    pass


class TooHot(Reason, frozen=True):
    limit_c: int
    resume_c: int


class Slowed(Reason, frozen=True):
    failures: int


class BeingChecked(Reason, frozen=True):
    pass


# A card does not take this task just now.


class InUse(Reason, frozen=True):
    by: tuple[TaskId, ...]
    exclusive: bool = False


class NeedsVram(Reason, frozen=True):
    need_bytes: int
    free_bytes: int
    others_bytes: int


class HeldFor(Reason, frozen=True):
    task: TaskId


class KeptOff(Reason, frozen=True):
    variant: VariantId
    model: str | None  # None is the CPU
    rest_s: float


class AlreadyFailed(Reason, frozen=True):
    pass


# A variant does not start.


class NoDevice(Reason, frozen=True):
    need: int
    refusals: dict[DeviceId, Reason]  # cards that would do are left out


class NeedsCpus(Reason, frozen=True):
    need: Share
    free: Share
    total: Share
    limited: bool  # the total is the user's limit, not the machine's size


class NeedsRam(Reason, frozen=True):
    need_bytes: int
    free_bytes: int
    total_bytes: int
    limited: bool = False


class SoonerOnGpu(Reason, frozen=True):
    pass


# The state of a task or a card.


class Waiting(Reason, frozen=True):
    variants: dict[VariantId, Reason]


class Placed(Reason, frozen=True):
    variant: VariantId
    cards: tuple[DeviceId, ...]


class CardTrouble(Reason, frozen=True):
    device: DeviceId
    trouble: Reason


class NoWork(Reason, frozen=True):
    pass


class Restored(Reason, frozen=True):
    pass


class Exited(Reason, frozen=True):
    exit: Exit


class TimedOut(Reason, frozen=True):
    limit_s: float


class ShuttingDown(Reason, frozen=True):
    pass


class Unverified(Reason, frozen=True):
    """A driver's figures are older than something that happened on the card."""


class FailedEverywhere(Reason, frozen=True):
    pass


class TooManyExcuses(Reason, frozen=True):
    pass


class MissedDeadline(Reason, frozen=True):
    started: bool
    no_card: bool = False  # the card that it needs never came back


class OverRam(Reason, frozen=True):
    used_bytes: int
    limit_bytes: int


class Withdrawn(Reason, frozen=True):
    pass


# A project's task waits, or leaves.


class Ignored(Reason, frozen=True):
    pass


class Reserved(Reason, frozen=True):
    program: str


class Excluded(Reason, frozen=True):
    pass


class Capped(Reason, frozen=True):
    most: int
    app: str | None  # None is the whole project
    per_card: bool = False


class Held(Reason, frozen=True):
    hold: Hold


class AllPaused(Reason, frozen=True):
    pause: Pause
    gpus_only: bool = False


class ProjectSuspended(Reason, frozen=True):
    pass


class KeepsFailing(Reason, frozen=True):
    variant: VariantId
    failures: int
    rest_s: float


class AskedToWait(Reason, frozen=True):
    wait_s: float


class SavedElsewhere(Reason, frozen=True):
    model: str
    saved_s: float


class TooSlow(Reason, frozen=True):
    """It would miss its deadline there."""


class ForDeadline(Reason, frozen=True):
    task: TaskId


class ForShare(Reason, frozen=True):
    project: ProjectId


class ForGpuTasks(Reason, frozen=True):
    pass


class OverLimit(Reason, frozen=True):
    of: str  # "cpus", "ram" or "card"


class Silent(Reason, frozen=True):
    seconds: float


class StandsStill(Reason, frozen=True):
    seconds: float


# Whether a project is called, or asked for a resource's work.


class Calling(Reason, frozen=True):
    errand: Errand


class Asking(Reason, frozen=True):
    tasks: int
    idle: float


class Deferred(Reason, frozen=True):
    wait_s: float
    failures: int  # with none, the server asked for the delay
    problem: str = ""  # of the last call


class BackedOff(Reason, frozen=True):
    wait_s: float
    said: str = ""  # by the project, when it sent nothing


class NetworkPaused(Reason, frozen=True):
    pause: Pause


class NoNewWork(Reason, frozen=True):
    pass


class Barred(Reason, frozen=True):
    bar: Bar


class TransfersStalled(Reason, frozen=True):
    pass


class DiskFull(Reason, frozen=True):
    pass


class Backup(Reason, frozen=True):
    pass


class BufferFull(Reason, frozen=True):
    pass


class NotItsTurn(Reason, frozen=True):
    pass


class DeadlinesFull(Reason, frozen=True):
    pass


class Untested(Reason, frozen=True):
    pass


class TooManyTasks(Reason, frozen=True):
    most: int


class FeedsGpus(Reason, frozen=True):
    """GPU tasks take every core, or are about to."""


class Trace(Struct, frozen=True):
    """What a card is doing, and what lies behind that."""

    device: DeviceId
    reason: Reason
    tasks: dict[TaskId, Reason] = {}  # those that are on it
    projects: dict[ProjectId, Reason] = {}  # why each is or is not asked for its kind of work
