"""The shell around the core on the simulated machine. It does at once whatever the core says.

When the host goes off the client ends, and the next one knows only what a real one would have stored.
"""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from stoker._core import Host
from stoker._emulator.figures import Meter
from stoker._emulator.jobs import Work
from stoker._emulator.machine import Machine
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.devices import Checkup, Health
from stoker._model.lessons import Lesson
from stoker._model.projects import Project, Standing
from stoker._model.work import Exit, ProjectId, Task, TaskId

_NO_CHOICE = (r.AllPaused, r.ShuttingDown, r.CardTrouble)  # a task that leaves for these is not preempted


@dataclass(slots=True)
class Stored:
    project: Project
    standing: Standing | None
    lessons: dict[str, Lesson]
    ended: list[Work]  # and not yet reported


class Client:
    def __init__(self, machine: Machine, meter: Meter, projects: dict[ProjectId, Stored]) -> None:
        self.projects = projects
        self.tasks: dict[TaskId, Work] = {}
        self.calls: list[tuple[float, c.ContactProject]] = []  # under way, and since when
        self.wake_at: float | None = None
        self._machine = machine
        self._meter = meter
        self._host: Host | None = None
        self._interrupted: set[TaskId] = set()  # not by the scheduler's choice, so going on is no new start

    @property
    def up(self) -> bool:
        return self._host is not None

    @property
    def held(self) -> int:
        return len(self.tasks) + sum(len(stored.ended) for stored in self.projects.values())

    def start(self, now: float, news: list[e.Event]) -> None:
        self._host = Host()
        projects = self.projects.values()
        news += [e.ProjectChanged(each.project, each.standing, tuple(each.lessons.values())) for each in projects]
        news.append(e.TasksArrived(tuple(map(_as_stored, self.tasks.values()))))
        self.tell(now, news + [_ready(work) for stored in projects for work in stored.ended])

    def stop(self, now: float, news: list[e.Event]) -> None:
        self.tell(now, [*news, e.ShutdownAsked()])
        self._host, self.wake_at = None, None
        self.calls.clear()

    def exits(self, now: float) -> list[e.Event]:
        """Of the tasks that have finished, and those whose cards have failed them."""
        machine, events = self._machine, list[e.Event]()
        for work in machine.finished():
            machine.halt(now, work, None)
            events += [e.TaskProgressed(work.task.id, work.progress()), e.TaskExited(work.task.id, Exit())]
            events.append(self._end(work))
        for work in machine.broken():
            events += self._kill(now, work, r.Exited(Exit(1)), Exit(1))
        return events

    def tell(self, now: float, events: list[e.Event]) -> None:
        while events and self._host:
            began = time.thread_time()
            step = self._host.handle(now, events)
            self._meter.sched_cpu_s += time.thread_time() - began
            self.wake_at, events = step.wake_at, []
            for change in step.changes:
                events += self._store(change)
            for command in step.commands:
                events += self._perform(now, command)

    def _store(self, change: c.Change) -> list[e.Event]:
        match change:
            case c.Learnt():
                self.projects[change.lesson.project].lessons[change.lesson.key] = change.lesson
            case c.StandingChanged():
                self.projects[change.project].standing = change.standing
            case c.TaskFailed():
                work = self.tasks[change.task]
                work.given_up = True
                self._meter.miss(work)
                return [self._end(work)]
        return []

    def _perform(self, now: float, command: c.Command) -> list[e.Event]:
        machine = self._machine
        match command:
            case c.StartTask() | c.ResumeTask():
                self._go(now, command)
            case c.SuspendTask():
                self._note_leaving(self.tasks[command.task], command.reason)
                machine.halt(now, self.tasks[command.task], command.reason)
            case c.StopTask():
                self._note_leaving(self.tasks[command.task], command.reason)
                return self._kill(now, self.tasks[command.task], command.reason, Exit(stopped=True))
            case c.CheckDevice():
                health = Health.OK if machine.works(command.device) else Health.FAILED
                return [e.DeviceChecked(command.device, Checkup(health))]
            case c.ReadDevices():
                return [e.DevicesChanged(tuple(machine.devices()), now)]
            case c.ContactProject():
                self.calls.append((now, command))
        return []

    def _go(self, now: float, command: c.StartTask | c.ResumeTask) -> None:
        work = self.tasks[command.task]
        if isinstance(command, c.StartTask):
            work.go_back(to_start=command.afresh)
            self._machine.place(work, command.cards, self.projects[work.assignment.project].project)
        self._meter.counts["task_starts"] += command.task not in self._interrupted
        self._interrupted.discard(command.task)
        self._machine.go(now, work)

    def _note_leaving(self, work: Work, reason: r.Reason) -> None:
        if work.task.id not in self._machine.running:
            return
        if isinstance(reason, _NO_CHOICE):
            self._interrupted.add(work.task.id)
        else:
            self._meter.counts["preempt_gpu" if work.cards else "preempt_cpu"] += 1

    def _kill(self, now: float, work: Work, reason: r.Reason, exit: Exit) -> list[e.Event]:
        self._machine.halt(now, work, reason)
        return [e.TaskProgressed(work.task.id, work.progress()), e.TaskExited(work.task.id, exit)]

    def _end(self, work: Work) -> e.ReportReady:
        del self.tasks[work.task.id]
        self.projects[work.assignment.project].ended.append(work)
        return _ready(work)


def _ready(work: Work) -> e.ReportReady:
    return e.ReportReady(work.assignment.project, work.task.id, work.assignment.deadline)


def _as_stored(work: Work) -> Task:
    work.go_back()
    devices = [card.device for card in work.cards]
    last_model = devices[0].model if devices else None
    return replace(
        work.task, last_cards=tuple(each.id for each in devices), last_model=last_model, progress=work.progress()
    )
