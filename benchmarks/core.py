"""Measures the scheduler core alone, in CPU time, on 256 CPUs and 8 GPUs.

The work is that of BOINC's recorded figure: five projects, distant deadlines, three quarters CPU tasks of 1 to 4 hours
and the rest GPU tasks of 10 to 60 minutes.
"""

import random
import time
from collections import Counter, deque
from collections.abc import Iterator
from statistics import fmean, median

from table import Row, show

from stoker._core import Host
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.devices import Checkup, Device, Health, Machine
from stoker._model.projects import Project
from stoker._model.units import DAY_S
from stoker._model.work import WHOLE, Assignment, Demand, Exit, Progress, Task, Variant

CORES, CARDS, PROJECTS = 256, 8, 5
FLOPS = 1e9
BOINC_PASS_MS = 2427.0
PASSES, EXITS = 11, 2000


class Rig:
    """A full machine, with so many more tasks waiting."""

    def __init__(self, queued: int) -> None:
        self.host, self.now, self.queued = Host(), 0.0, queued
        self.running: deque[str] = deque()
        self._random = random.Random(1)
        self._tasks: dict[str, Task] = {}
        facts = {"kind": "nvidia", "model": "card", "capability": (8, 9), "vram_bytes": 1 << 34, "free_bytes": 1 << 34}
        cards = tuple(Device(id=f"GPU-{n}", number=n, apis={"cuda": n}, **facts) for n in range(CARDS))
        self.step(
            e.MachineChanged(Machine(CORES, 1 << 40)),
            e.PreferencesChanged(e.Preferences()),
            e.DevicesChanged(cards, 0.0, {}),
            *(e.ProjectChanged(Project(id=f"p{n}")) for n in range(PROJECTS)),
            *(e.DeviceChecked(card.id, Checkup(Health.OK)) for card in cards),
        )
        self.refill()
        assert len(self.running) >= CORES

    def step(self, *events: e.Event) -> float:
        """Returns its milliseconds. Calls to projects are answered, with no work."""
        began = time.process_time()
        step = self.host.handle(self.now, events)
        spent_ms = (time.process_time() - began) * 1000
        self.running += (each.task for each in step.commands if isinstance(each, c.StartTask))
        if replies := [e.ReplyReceived(each.project) for each in step.commands if isinstance(each, c.ContactProject)]:
            self.step(*replies)
        return spent_ms

    def full_pass(self) -> float:
        """News of a project's transfers outdates the forecast, and so every decision."""
        self.now += 60
        return self.step(e.TransfersChanged("p0", stalled=False))

    def exit(self) -> float:
        """The oldest running task ends, after the time that was estimated."""
        self.now += 1
        task = self._tasks.pop(self.running.popleft())
        whole_s = task.assignment.flop_estimate / FLOPS
        progress = Progress(fraction=1.0, elapsed_s=whole_s, cpu_s=whole_s * task.variants[0].demand.cpus / WHOLE)
        return self.step(e.TaskProgressed(task.id, progress), e.TaskExited(task.id, Exit(0)))

    def refill(self) -> None:
        """Each project's part of the queue is made up again."""
        waiting = Counter(self._tasks[name].variants[0].id for name in self._tasks.keys() - self.running)
        new: list[Task] = []
        for on_gpu, devices, part in (True, CARDS, 0.25), (False, CORES, 0.75):
            for project in range(PROJECTS):
                wanted = part * self.queued / PROJECTS + (0 if waiting else devices / PROJECTS)
                lacking = round(wanted) - waiting[f"p{project}/{'gpu' if on_gpu else 'cpu'}"]
                new += (self._make(project, on_gpu) for _ in range(lacking))
        self.step(e.TasksArrived(tuple(new)))

    def _make(self, project: int, on_gpu: bool) -> Task:
        app = "gpu" if on_gpu else "cpu"
        demand = Demand(cpus=WHOLE // 10, cards=1, share=WHOLE, kind="nvidia") if on_gpu else Demand(cpus=WHOLE)
        flop = FLOPS * (self._random.uniform(600, 3600) if on_gpu else self._random.uniform(3600, 4 * 3600))
        facts = {"deadline": self.now + 365 * DAY_S, "flop_estimate": flop, "flop_bound": 100 * flop, "flops": FLOPS}
        assignment = Assignment(project=f"p{project}", app=app, **facts)
        task = Task(f"t{self._random.getrandbits(64)}", (Variant(f"p{project}/{app}", demand),), assignment=assignment)
        self._tasks[task.id] = task
        return task


def exits(*rigs: Rig) -> list[list[float]]:
    """The rigs take turns. A queue is topped up as it falls by a tenth.

    That, with the forecast that it causes, is a reply's cost and is not counted.
    """
    times: list[list[float]] = [[] for _ in rigs]
    for count in range(1, EXITS + 1):
        for rig, own in zip(rigs, times, strict=True):
            own.append(rig.exit())
            if count % (rig.queued // 10) == 0:
                rig.refill()
    return times


def rows() -> Iterator[Row]:
    rig = Rig(10_000)
    pass_ms = median(rig.full_pass() for _ in range(PASSES))
    work = "A full scheduling and fetch pass: 10,000 tasks, 256 CPUs, 8 GPUs"
    yield Row(work, "ms", pass_ms, "BOINC", BOINC_PASS_MS, True, "A twenty-fifth", pass_ms <= BOINC_PASS_MS / 25)
    few, many = exits(Rig(100), rig)
    for name, average in ("median", median), ("mean", fmean):
        ours, theirs = average(many), average(few)
        work = f"A task's exit there, 10,000 queued: {name}"
        yield Row(
            work, "ms", ours, "stoker, 100 queued", theirs, False, "The same, within a fifth", ours < 1.2 * theirs
        )


if __name__ == "__main__":
    show(rows())
