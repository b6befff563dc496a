"""One run of a scenario.

Time moves in steps of a minute. In each, jobs are credited with the step before, things go up and down, the client
schedules, and at most one of its calls is answered. Jobs that the answer brings can start at once. Steps in which
nothing happens are taken together, and a job that can be stopped at no cost tells its progress only every tenth step.
"""

import time
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from stoker._emulator.client import Client, Stored
from stoker._emulator.figures import Figures, Meter
from stoker._emulator.jobs import Work
from stoker._emulator.machine import Machine
from stoker._emulator.outages import ACTIVE, CONNECTED, GPU_ACTIVE, ON, Outages
from stoker._emulator.scenario import STEP_S, Job, Project, Scenario
from stoker._emulator.server import Server
from stoker._emulator.shaping import Shapes
from stoker._emulator.timeline import Call, Timeline
from stoker._model import devices
from stoker._model import events as e
from stoker._model.commands import ContactProject
from stoker._model.units import DAY_S
from stoker._model.work import Task

TELL_EVERY = 10  # steps


class Outcome(NamedTuple):
    figures: Figures
    timeline: Timeline
    used: dict[str, float]  # each project's part of all use


def simulate(scenario: Scenario, days: float, seed: int) -> Outcome:
    with TemporaryDirectory() as scratch:
        shapes = Shapes(scenario, Path(scratch))
    return _World(scenario, shapes, max(1, round(days * DAY_S / STEP_S)), seed).run()


class _World:
    def __init__(self, scenario: Scenario, shapes: Shapes, steps: int, seed: int) -> None:
        self._scenario = scenario
        self._shapes = shapes
        self._steps = steps
        self._outages = Outages(scenario, seed, steps)
        self._meter = Meter(scenario)
        self._timeline = Timeline(steps * STEP_S)
        self._machine = Machine(scenario, self._outages, self._meter, self._timeline)
        self._client = Client(self._machine, self._meter, {})
        self._servers: dict[str, tuple[Project, Server]] = {}
        self._answered: set[str] = set()
        self._jobs = 0
        for project in scenario.projects:
            shaped, lessons = shapes.project(project, answered=False), {each.key: each for each in project.lessons}
            self._client.projects[shaped.id] = Stored(shaped, project.standing, lessons, [])
            self._servers[shaped.id] = project, Server(project, scenario, seed)
            for job in project.jobs:
                self._receive(0.0, project, job)

    def run(self) -> Outcome:
        began, step, meter, end = time.thread_time(), 0, self._meter, self._steps * STEP_S
        while step < self._steps:
            self._step(step)
            steps = self._machine.run(step * STEP_S, self._next_news(step) - step)
            meter.hold(steps, self._client.held)
            step += steps
        for work in list(self._machine.running.values()):
            self._machine.halt(end, work, None)
        here = [*self._client.tasks.values(), *(work for each in self._client.projects.values() for work in each.ended)]
        self._timeline.missed.update(work.task.id for work in here if work.given_up)
        overdue = [work.task.id for work in here if end > work.assignment.deadline and not work.given_up]
        self._timeline.missed.update(overdue)
        meter.counts["overdue_at_end"] = len(overdue)
        total = sum(meter.used.values()) or 1.0
        used = {project: part / total for project, part in meter.used.items()}
        return Outcome(meter.figures(end, time.thread_time() - began), self._timeline, used)

    def _step(self, step: int) -> None:
        now, client, scenario = float(step * STEP_S), self._client, self._scenario
        news = client.exits(now)
        if self._outages.move_to(step) or not client.up:
            news += [e.DevicesChanged(tuple(self._machine.devices()), now), e.ActivityChanged(self._activity())]
        if ON in self._outages.down:
            client.stop(now, news)
            return
        if not client.up:
            machine = devices.Machine(scenario.cores, scenario.ram_bytes, core_flops=scenario.core_flops)
            client.start(now, [e.MachineChanged(machine), e.PreferencesChanged(self._shapes.preferences()), *news])
        else:
            running, all_tell = self._machine.running.items(), step % TELL_EVERY == 0
            told = [e.TaskProgressed(name, work.progress()) for name, work in running if all_tell or work.checkpoint_s]
            woke = client.wake_at is not None and now >= client.wake_at
            client.tell(now, [*told, *news, *([e.Woke()] if woke else [])])
        for call in client.calls if CONNECTED not in self._outages.down else ():
            if now >= call[0] + self._servers[call[1].project][0].answer_s:
                client.calls.remove(call)
                client.tell(now, self._answer(now, call[1]))
                break

    def _next_news(self, step: int) -> int:
        client, steps = self._client, [self._outages.next_step]
        if client.up:
            steps.append(step + 1 if client.calls else (step // TELL_EVERY + 1) * TELL_EVERY)
        if client.wake_at is not None:
            steps.append(ceil(min(client.wake_at / STEP_S, self._steps)))
        return min(self._steps, max(step + 1, min(steps)))

    def _activity(self) -> e.Activity:
        scenario, down = self._scenario, self._outages.down
        fraction = scenario.on.fraction * scenario.active.fraction
        return e.Activity(
            tasks=e.Pause(e.Cause.USER_ACTIVE) if ACTIVE in down else None,
            gpu_tasks=e.Pause(e.Cause.USER_ACTIVE) if GPU_ACTIVE in down else None,
            network=e.Pause(e.Cause.TIME_OF_DAY) if CONNECTED in down else None,
            cpu_fraction=fraction,
            gpu_fraction=fraction * scenario.gpu_active.fraction,
        )

    def _answer(self, now: float, call: ContactProject) -> list[e.Event]:
        (project, server), stored = self._servers[call.project], self._client.projects[call.project]
        counts, down, events = self._meter.counts, self._outages.down, list[e.Event]()
        if ("reachable", project.name) in down:
            counts["rpcs_failed"] += 1
            self._timeline.calls.append(Call(at_s=now, project=project.name, failed=True))
            return [e.ReplyReceived(call.project, "it does not answer")]
        if call.project not in self._answered:
            self._answered.add(call.project)
            stored.project = self._shapes.project(project, answered=True)
            events.append(e.ProjectChanged(stored.project))
        reported, stored.ended = stored.ended, []
        self._timeline.missed.update([work.task.id for work in reported if self._meter.report(now, work)])
        jobs = () if ("stocked", project.name) in down else server.send(now, call.asks)
        if tasks := tuple(self._receive(now, project, job) for job in jobs):
            events.append(e.TasksArrived(tasks))
        counts.update(rpcs=1, jobs_fetched=len(tasks))
        self._timeline.calls.append(Call(at_s=now, project=project.name, reported=len(reported), received=len(tasks)))
        return [*events, e.ReplyReceived(call.project, acknowledged=tuple(work.task.id for work in reported))]

    def _receive(self, now: float, project: Project, job: Job) -> Task:
        self._jobs += 1
        app = next(app for app in project.apps if app.name == job.version.app_name)
        task = self._shapes.task(f"{app.name}_{self._jobs}", project, job.version, job.said_flop, job.deadline)
        work = self._client.tasks[task.id] = Work(task, project.name, job.flop, app.checkpoint_s, now)
        work.saved_flop, work.saved_s = job.fraction_done * job.flop, job.elapsed_s
        return task
