"""What happened when. Times are in seconds from the start, and projects go by their names."""

from msgspec import Struct

from stoker._model.devices import DeviceId
from stoker._model.reasons import Reason
from stoker._model.work import TaskId


class Span(Struct, frozen=True, kw_only=True):
    """One task running without a break."""

    task: TaskId
    project: str
    app: str
    start_s: float
    end_s: float
    cpus: float
    cards: tuple[DeviceId, ...]  # none on the CPU
    share: float  # of each card
    ended_by: Reason | None  # None if it finished, or the run ended
    fractions: tuple[float, float] = (0.0, 0.0)  # done at start and end; above 1 by what the last step had to spare


class Call(Struct, frozen=True, kw_only=True):
    at_s: float
    project: str
    failed: bool = False
    reported: int = 0
    received: int = 0


class Timeline(Struct):
    duration_s: float
    spans: list[Span] = []
    calls: list[Call] = []
    off: list[tuple[float, float]] = []  # when computing was not allowed
    cards_off: dict[DeviceId, list[tuple[float, float]]] = {}  # when it was, but a card was paused or out of order
    missed: set[TaskId] = set()  # reported late, given up, or overdue at the end
