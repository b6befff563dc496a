"""Projects as the scheduler sees them: what they may run here, what they are asked for, and how they stand."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.devices import DeviceId
from stoker._model.work import ProjectId, Share, Variant

Resource = str  # CPU, or a kind of device
CPU: Resource = "cpu"


class CardRule(Struct, frozen=True, kw_only=True):
    """The user's say about a project's tasks on one card. Of two rules that set the same field, the later wins."""

    device: DeviceId
    app: str | None = None  # None is every app
    share: Share | None = None  # in place of the variant's own
    most_tasks: int | None = None  # 0 keeps them off the card


class Bar(StrEnum):
    """Why a project is not asked for one resource's work."""

    NO_APPS = "no_apps"
    PREFERENCES = "preferences"


class Project(Struct, frozen=True, kw_only=True):
    id: ProjectId
    share: float = 100.0  # 0 is a backup, asked only for devices that would otherwise idle
    variants: dict[str, tuple[Variant, ...]] = {}  # by app: those known so far, with the user's settings applied
    own_apps: bool = False  # the user supplies them, so there will be no other variants
    suspended: bool = False
    no_new_work: bool = False
    barred: dict[Resource, Bar] = {}
    most_running: int | None = None
    most_running_by_app: dict[str, int] = {}
    card_rules: tuple[CardRule, ...] = ()


class Ask(Struct, frozen=True, kw_only=True):
    """Work wanted for one resource. A server adds jobs until both figures are used up."""

    seconds: float = 0.0  # summed over its devices, by the server's estimates
    instances: float = 0.0  # devices that are idle
    delay_s: float = 0.0  # until a new task could start
    card: DeviceId | None = None  # the one to describe to a server that hears of only one


class Errand(StrEnum):
    """Why a project is called."""

    USER = "user"
    ATTACH = "attach"
    TRICKLE = "trickle"
    PROJECT = "project"  # it asked to be called
    REPORT = "report"
    WORK = "work"


class Backoff(Struct, frozen=True):
    until: float = 0.0
    interval_s: float = 0.0


class Standing(Struct, frozen=True, kw_only=True):
    """What is remembered of a project from one run to the next."""

    usage: float = 0.0  # recent use of this machine, in peak operations a second
    usage_at: float = 0.0
    failures: int = 0  # of calls, in a row
    not_before: float = 0.0  # the server's delay, or the back-off after a failure
    call_at: float | None = None  # when the server asked to be called
    errand: Errand | None = None  # a call that is owed
    backoffs: dict[Resource, Backoff] = {}
