"""The event loop of the client: tells the core what happened, stores its changes, and performs its commands."""

import asyncio
import itertools
import time

from msgspec.structs import replace

from stoker._client import attachment
from stoker._client.config import Config
from stoker._client.context import Context
from stoker._client.departure import Departure
from stoker._client.host import Disk, HostFacts
from stoker._client.machine import Watcher
from stoker._client.narrator import Narrator
from stoker._client.net.web import Web
from stoker._client.state import Project
from stoker._client.talk import Feeds, Outcome, Scheduler
from stoker._client.work.calls import Calls
from stoker._client.work.results import Results
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.devices import DeviceId
from stoker._model.errors import StateError
from stoker._model.projects import Errand, Standing
from stoker._runner import Runner
from stoker._station.inbox import Inbox, wait_for
from stoker._station.station import Station
from stoker._system.processes import release_memory
from stoker._wording.advice import Reader

_TICK_S = 1.0
_MEASURE_DISK_EVERY_S = 120.0
_TICKS_TO_RELEASE = 30
_ROUTINE = (e.TaskExited, e.TaskProgressed, e.ReportReady)  # what they change can wait for the next commit, or tick
_MAY_LAPSE = (Errand.ATTACH, Errand.USER)  # so that a project that is down does not keep an idle client from exiting


class Client:
    def __init__(
        self, context: Context, config: Config, runner: Runner, orders: dict[DeviceId, e.Order], host: HostFacts
    ) -> None:
        self.context, self.config, self.host = context, config, host
        self.inbox = Inbox()
        self.web, self.disk = Web(context), Disk(context)
        self.results = Results(context, self.inbox, host, self.web, runner, self._concluded)
        self.station = Station({}, orders, context.clock, self.results.roll.name, Reader.VOLUNTEER)
        context.devices = self.station.devices
        self.watcher = Watcher(context, self.inbox, self.station, host, self.disk, runner)
        self.calls = Calls(
            context, self.inbox, Scheduler(context, self.web, host, self.disk), self.results, self._heard
        )
        self.narrator = Narrator(context, self.station, self.results.roll)
        self.departure = Departure(context, self.inbox, self.station.host, self.results, self.calls)
        self._stepped = False  # the core has heard of the projects
        self._feeds = Feeds(context, self.web)
        self._errands_due = asyncio.Event()
        self._store_failed = False

    async def prepare(self) -> None:
        context = self.context
        await asyncio.gather(self.watcher.discover(), self.disk.measure())
        if not (context.state.identity.p_calculated or context.options.skip_cpu_benchmarks):
            await self.host.benchmark()
        for project in context.state.projects.values():
            self.config.read_project(project, self.host.platforms[0])
            if context.options.exit_when_idle:  # or it would sit for hours before it could ask, and then exit
                project.save(replace(project.standing, backoffs={}))
        self.config.check_exclusions()
        self.narrator.introduce(self.host.cores)
        self.look()
        self.results.take_up()
        for project in list(context.state.projects.values()):
            self.detach_if_done(project)

    async def run(self) -> None:
        for chore in self._tick(), self._run_errands(), self.watcher.follow_cards(self._found_cards):
            self.inbox.spawn(chore)
        while True:
            wake_at = self._step()
            if self.departure.is_due():
                return
            await self.inbox.wait(None if wake_at is None else wake_at - self.station.clock())

    async def aclose(self) -> None:
        """After an error, apps are still running. They get their grace period."""
        runs = self.results.runs
        for task in runs.running:
            runs.stop(task)
        while runs.running and not self.departure.deadline:
            self.results.apps.poll(True, self.watcher.ram_limit_bytes)
            await asyncio.sleep(0.1)
        await self.inbox.close()
        await asyncio.gather(self.results.files.transfers.close(), self.station.aclose())
        await self.web.close()
        self.watcher.conditions.close()
        if self._stepped:
            for project in self.context.state.projects.values():
                project.save(self.standing(project))

    def standing(self, project: Project) -> Standing:
        return self.context.clock.by_calendar(self.station.host.standing(project.key))

    def look(self) -> None:
        """At the conditions and the running apps. It is done every second, and when a setting has changed."""
        results, before = self.results, self.watcher.activity
        self.calls.jumps.look()
        self.watcher.conditions.over_quota = results.files.transfers.over_quota
        results.apps.poll(before.network is not None, self.watcher.ram_limit_bytes)
        allowed = self.watcher.look(results.apps.cpu_s, results.runs.tell_progress())
        results.apps.throttle(allowed.cpu_usage_limit)
        self.narrator.tell_activity(before, allowed.activity)
        if (paused := allowed.activity.network is not None) != results.shaper.network_paused:
            results.shaper.network_paused = paused
            results.files.transfers.pause(paused)
            for project in self.context.state.projects.values():
                if any(version.needs_network for version in project.versions.values()):
                    results.reshape(project, tasks_too=True)

    def apply_settings(self) -> None:
        self.look()
        self.watcher.read_now.set()
        self._errands_due.set()
        for project in self.context.state.projects.values():
            self.results.reshape(project, tasks_too=True)
        for run in self.results.runs.running.values():
            run.app.reread()

    def end_waits(self) -> None:
        """Those that failures caused. It is no order to call."""
        self.results.files.transfers.retry_all()
        for project in self.context.state.projects.values():
            if (standing := self.station.host.standing(project.key)).failures:
                not_before = self.calls.delayed_until.get(project.key, 0.0)
                self.results.restate(project, replace(standing, not_before=not_before))

    def reset(self, project: Project) -> None:
        project.save(self.standing(project) if self._stepped else project.standing)
        self._discard(project)
        attachment.reset(self.context, project)
        self.results.introduce(project)

    def attach(self, url: str, authenticator: str, name: str) -> Project:
        project = attachment.attach(self.context, url, authenticator, name)
        self.config.read_project(project, self.host.platforms[0])
        self.config.check_exclusions()
        self.results.introduce(project)
        return project

    def detach(self, project: Project) -> None:
        self._discard(project)
        attachment.detach(self.context, project)

    def detach_if_done(self, project: Project) -> None:
        if project.facts.detach_when_done and not project.results and project not in self.calls.under_way:
            self.detach(project)

    def _discard(self, project: Project) -> None:
        self.calls.cancel(project)
        self.results.discard(project)

    def _step(self) -> float | None:
        self._stepped = True
        step = self.station.handle(events := self.inbox.take())
        for change in step.changes:
            self._record(change)
        if not (events and all(isinstance(event, _ROUTINE) for event in events)):
            self._commit()
        for command in step.commands:
            self._perform(command)
        if not all(isinstance(command, c.ContactProject) for command in step.commands):
            self.watcher.stir()
        return step.wake_at

    def _commit(self) -> None:
        try:
            self.context.state.commit()
        except StateError as error:
            self._store_failed = True
            self.context.log.alert(f"{error} Changes are kept in memory until it can be written.", topic="store")
        else:
            if self._store_failed:
                self._store_failed = False
                self.context.log.settle("store")
                self.context.log.say(f"{self.context.folder.database} can be written again")
                self.end_waits()

    def _concluded(self) -> None:
        if self.departure.begun or self.context.options.exit_after_finish:
            self.inbox.post()

    def _record(self, change: c.Change) -> None:
        projects, results = self.context.state.projects, self.results
        self.narrator.tell(change)
        match change:
            case c.TaskFailed() if found := results.roll.find(change.task):
                results.end(
                    *found, *results.runs.verdict(change.task, change.reason, self.station.words(change.reason))
                )
            case c.Learnt() if project := projects.get(change.lesson.project):
                project.save(change.lesson)
            case c.StandingChanged() if project := projects.get(change.project):
                project.save(self.context.clock.by_calendar(standing := change.standing))
                if self.context.options.exit_when_idle and standing.failures and standing.errand in _MAY_LAPSE:
                    results.restate(project, replace(standing, errand=None))

    def _perform(self, command: c.Command) -> None:
        results = self.results
        self.narrator.tell(command)
        match command:
            case c.StartTask():
                results.start(command, self.station.place(command.cards))
            case c.StopTask():
                results.runs.stop(command.task)
            case c.SuspendTask() if app := results.runs.app(command.task):
                app.suspend()
            case c.ResumeTask() if app := results.runs.app(command.task):
                app.resume()
            case c.ContactProject():
                self.calls.begin(command)
            case c.CheckDevice():
                self.inbox.spawn(self._check(command.device))
            case c.ReadDevices():
                self.watcher.read_now.set()

    def _heard(self, project: Project, outcome: Outcome) -> None:
        self.config.check_app_names(project)
        if outcome.prefs_changed:
            self.config.read_prefs()
            self.apply_settings()
        if (due_at := self._feeds.next_due_at) is not None and due_at <= time.time():
            self._errands_due.set()
        self.detach_if_done(project)

    def _found_cards(self) -> None:
        self.narrator.list_cards()
        self.look()
        for project in self.context.state.projects.values():
            self.results.reshape(project)

    async def _check(self, device: DeviceId) -> None:
        self.inbox.post(await self.station.check(device))

    async def _tick(self) -> None:
        for count in itertools.count():
            await asyncio.sleep(_TICK_S)
            if count % _TICKS_TO_RELEASE == 0:
                release_memory()
            self.look()
            self._commit()
            if self.departure.begun:
                self.inbox.post()

    async def _run_errands(self) -> None:
        while True:
            if not self.watcher.activity.network:
                await self._feeds.poll_due()
            await wait_for(self._errands_due, _MEASURE_DISK_EVERY_S)
            self._errands_due.clear()
            await self.disk.measure()
