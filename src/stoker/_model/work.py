"""Tasks, and what they need. A task is one job as the scheduler of one machine sees it."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.devices import Capability, DeviceId

TaskId = str
VariantId = str
ProjectId = str
Share = int  # of a core or a card; an integer, so that thirds add up the same way every time

WHOLE: Share = 10_000
SLIVER: Share = 1  # what a task takes of a card when it is packed by memory alone


class Demand(Struct, frozen=True, kw_only=True):
    cpus: Share = WHOLE
    ram_bytes: int = 0
    cards: int = 0
    share: Share = 0  # of each card
    vram_bytes: int = 0  # on each card
    min_capability: Capability | None = None
    kind: str | None = None  # a vendor or a declared accelerator; None is any GPU
    api: str | None = None
    only_cards: tuple[DeviceId, ...] = ()  # if its project has judged each card, those that it suits


class Variant(Struct, frozen=True):
    """One way to run a task."""

    id: VariantId
    demand: Demand
    time_limit_s: float | None = None


class Progress(Struct, frozen=True, kw_only=True):
    """How far a task has got, over all its attempts. Time spent suspended does not count."""

    fraction: float = 0.0  # 0 if it has not said
    elapsed_s: float = 0.0
    cpu_s: float = 0.0
    saved_s: float = 0.0  # its elapsed time at the last checkpoint, to which a restart goes back
    saved_fraction: float = 0.0
    ram_bytes: int = 0
    silent_s: float = 0.0  # how long it has shown no sign of life while it should be running


class Assignment(Struct, frozen=True, kw_only=True):
    """What a project says of a task. Such a task has one variant, whose RAM is the project's bound."""

    project: ProjectId
    app: str
    deadline: float
    flop_estimate: float
    flop_bound: float
    flops: float  # the project's guess at the variant's speed here
    exact_progress: bool = False  # its fraction can be trusted from the start
    light: bool = False  # it mostly sleeps, so it always runs and takes no core


class Hold(StrEnum):
    """Why a task that is held may not run yet. Its work still counts as queued."""

    DOWNLOADING = "downloading"
    USER = "user"
    NETWORK = "network"
    PROGRAM = "program"  # the user's own program for it is missing


class Task(Struct, frozen=True):
    id: TaskId
    variants: tuple[Variant, ...]  # those with cards are tried first; otherwise in this order
    last_cards: tuple[DeviceId, ...] = ()  # where it ran before it was interrupted
    last_model: str | None = None  # of those cards, which may be gone
    assignment: Assignment | None = None  # None in a batch
    progress: Progress | None = None  # from before the core knew it
    hold: Hold | None = None


class Exit(Struct, frozen=True, omit_defaults=True):
    """How the processes of a task ended."""

    status: int = 0  # negative for a signal
    problem: str | None = None  # what went wrong around the program: it did not start, or left no output
    stopped: bool = False  # we signalled it first, so its status says nothing about the work
    retry_after_s: float | None = None  # it neither finished nor failed, and wants to be started again

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.problem is None and not self.stopped and self.retry_after_s is None


class Outcome(StrEnum):
    """What one attempt at a task came to."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    EXCUSED = "excused"  # it failed, but its card was at fault
    STOPPED = "stopped"


def whole_cores(cpus: Share) -> int:
    """Cores that a share touches: a part counts as one."""
    return -(-cpus // WHOLE)
