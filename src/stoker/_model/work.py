"""Tasks, and what they need. A task is one job as the scheduler of one machine sees it."""

from enum import StrEnum

from msgspec import Struct

from stoker._model.devices import Capability, DeviceId

TaskId = str
VariantId = str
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


class Variant(Struct, frozen=True):
    """One way to run a task."""

    id: VariantId
    demand: Demand
    time_limit_s: float | None = None


class Task(Struct, frozen=True):
    id: TaskId
    variants: tuple[Variant, ...]  # those with cards are tried first; otherwise in this order
    last_cards: tuple[DeviceId, ...] = ()  # where it ran before it was interrupted


class Exit(Struct, frozen=True, omit_defaults=True):
    """How the processes of a task ended."""

    status: int = 0  # negative for a signal
    problem: str | None = None  # what went wrong around the program: it did not start, or left no output
    stopped: bool = False  # we signalled it first, so its status says nothing about the work

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.problem is None and not self.stopped


class Outcome(StrEnum):
    """What one attempt at a task came to."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    EXCUSED = "excused"  # it failed, but its card was at fault
    STOPPED = "stopped"


def whole_cores(cpus: Share) -> int:
    """Cores that a share touches: a part counts as one."""
    return -(-cpus // WHOLE)
