"""What ran where, and why a card was idle in between.

Each card is a lane, and so is the CPU. A lane keeps a bounded number of stretches, and forgets the oldest. Short
attempts that follow each other and end alike share a stretch, so a thousand jobs a second do not flush it.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.devices import DeviceId
from stoker._model.reasons import Reason
from stoker._model.work import Exit, TaskId
from stoker._wording.reasons import code

CPU = ""
MOST_STRETCHES = 2000
_GRAIN_S = 1.0  # attempts that are shorter are joined, up to five times this
_LEAST_GAP_S = 0.25  # also how often idle lanes are asked for their causes, while one task follows another


class Stretch(Struct, gc=False):
    start: float
    end: float
    outcome: str
    task: TaskId = ""
    row: int = 0  # attempts that overlap have different ones
    count: int = 1
    cause: Reason | None = None  # of idleness


class Track:
    def __init__(self, now: float) -> None:
        self.since = now
        self.busy_s = 0.0
        self.idle_s: dict[str, float] = defaultdict(float)  # by the kind of cause
        self._past: deque[Stretch] = deque()
        self._open: dict[TaskId, Stretch] = {}
        self._last: dict[int, Stretch] = {}  # by row
        self._free_rows: list[int] = []
        self._gap: Stretch | None = Stretch(now, now, "idle")
        self._counted_to = now

    @property
    def is_idle(self) -> bool:
        return self._gap is not None

    def runs(self, task: TaskId) -> bool:
        return task in self._open

    def begin(self, now: float, task: TaskId) -> None:
        self.count(now)
        self._end_gap(now)
        row = heapq.heappop(self._free_rows) if self._free_rows else len(self._open)
        self._open[task] = Stretch(now, now, "running", task, row)

    def end(self, now: float, task: TaskId, outcome: str) -> None:
        if (stretch := self._open.pop(task, None)) is None:
            return
        self.count(now)
        stretch.end, stretch.outcome = now, outcome
        heapq.heappush(self._free_rows, stretch.row)
        if not join(self._last.get(stretch.row), stretch, _GRAIN_S):
            self._last[stretch.row] = stretch
            self._keep(stretch)
        if not self._open:
            self._gap = Stretch(now, now, "idle")

    def blame(self, now: float, cause: Reason) -> None:
        """A new kind of cause begins a new gap."""
        if self._gap and self._gap.cause and type(self._gap.cause) is not type(cause):
            self._end_gap(now)
            self._gap = Stretch(now, now, "idle")
        if self._gap:
            self._gap.cause = cause

    def count(self, now: float) -> None:
        if self._gap is None:
            self.busy_s += now - self._counted_to
        elif self._gap.cause:
            self.idle_s[code(self._gap.cause)] += now - self._counted_to
        else:
            return
        self._counted_to = now

    def stretches(self, start: float, now: float, grain_s: float) -> list[Stretch]:
        """Those that reach past `start`, with the ones that are too short to see joined."""
        current = [replace(each, end=now) for each in (*self._open.values(), self._gap) if each]
        found: list[Stretch] = []
        last: dict[int, Stretch] = {}
        for each in (replace(each) for each in (*self._past, *current) if each.end > start):
            if each.outcome == "idle":
                found += [each] if each.cause else []
            elif not join(last.get(each.row), each, grain_s):
                last[each.row] = each
                found.append(each)
        return found

    def _end_gap(self, now: float) -> None:
        gap, self._gap = self._gap, None
        if gap and gap.cause and now - gap.start >= _LEAST_GAP_S:
            gap.end = now
            self._keep(gap)

    def _keep(self, stretch: Stretch) -> None:
        self._past.append(stretch)
        if len(self._past) > MOST_STRETCHES:
            self.since = self._past.popleft().end


def join(earlier: Stretch | None, later: Stretch, grain_s: float) -> bool:
    """Lengthens the earlier by the later, if they may be one."""
    if earlier is None or earlier.outcome != later.outcome or later.end - later.start >= grain_s:
        return False
    if later.start - earlier.end >= grain_s / 4 or later.end - earlier.start >= 5 * grain_s:
        return False
    earlier.end, earlier.count = later.end, earlier.count + later.count
    return True


class Recorder:
    def __init__(self, explain: Callable[[DeviceId], Reason]) -> None:
        self.tracks: dict[DeviceId, Track] = {}
        self.placed: dict[TaskId, c.StartTask] = {}  # until they exit
        self._explain = explain
        self._ask_at = 0.0

    def record(self, now: float, events: Sequence[e.Event], step: c.Step) -> None:
        exited = False
        for event in events:
            if isinstance(event, e.TaskExited):
                exited = True
                self._end(now, event.task, _outcome(event.exit))
                self.placed.pop(event.task, None)
            elif isinstance(event, e.DevicesChanged):
                self._tracks(now, [device.id for device in event.devices])
        for command in step.commands:
            if isinstance(command, c.StartTask):
                self.placed[command.task] = command
            if isinstance(command, c.StartTask | c.ResumeTask):
                for track in self._tracks(now, self.placed[command.task].cards or [CPU]):
                    track.begin(now, command.task)
            elif isinstance(command, c.SuspendTask):
                self._end(now, command.task, "suspended")
        if now >= self._ask_at or not (exited and step.commands):
            self.catch_up(now)

    def is_suspended(self, task: TaskId) -> bool:
        return task in self.placed and not any(track.runs(task) for track in self.tracks.values())

    def catch_up(self, now: float) -> None:
        self._ask_at = now + _LEAST_GAP_S
        for lane, track in self.tracks.items():
            track.count(now)
            if track.is_idle:
                track.blame(now, self._explain(lane))

    def _end(self, now: float, task: TaskId, outcome: str) -> None:
        if start := self.placed.get(task):
            for lane in start.cards or [CPU]:
                self.tracks[lane].end(now, task, outcome)

    def _tracks(self, now: float, lanes: Iterable[DeviceId]) -> list[Track]:
        return [self.tracks.get(lane) or self.tracks.setdefault(lane, Track(now)) for lane in lanes]


def _outcome(exit: Exit) -> str:
    return "succeeded" if exit.ok else "stopped" if exit.stopped or exit.retry_after_s is not None else "failed"
