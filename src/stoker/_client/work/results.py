"""Moves each result on: download, wait for the core, run, upload, report.

What comes next for a result follows from its record and those of its files alone, so after a crash at any point the
same call takes it up again.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable

from stoker._client.apps import Apps
from stoker._client.context import Context
from stoker._client.controls import OldResult
from stoker._client.host import HostFacts
from stoker._client.net.web import Web
from stoker._client.state import Project
from stoker._client.work import versions
from stoker._client.work.closing import Closing
from stoker._client.work.files import Files
from stoker._client.work.roll import Roll
from stoker._client.work.runs import Runs
from stoker._client.work.shaping import Shaper
from stoker._model import events as e
from stoker._model import projects as p
from stoker._model.commands import StartTask
from stoker._runner import Runner
from stoker._station.inbox import Inbox
from stoker._wire.records import AppVersion, File, Result, ResultState, Status, needs_container

_TO_RUN = (ResultState.NEW, ResultState.DOWNLOADING, ResultState.READY)
_MOST_OLD_RESULTS = 2000


class Results:
    def __init__(
        self, context: Context, inbox: Inbox, host: HostFacts, web: Web, runner: Runner, concluded: Callable[[], None]
    ) -> None:
        self.roll = Roll(context.state)
        self.shaper = Shaper(context, host)
        self.files = Files(context, web, inbox, self._moved)
        self.apps = Apps(context, runner, host, self)
        self.closing = Closing(context, inbox, self.roll, self.shaper, self.files, self.apps, self._closed)
        self.runs = Runs(context, inbox, self.apps, self.roll, self.closing.close)
        self.reported: deque[OldResult] = deque(maxlen=_MOST_OLD_RESULTS)
        self._context = context
        self._inbox = inbox
        self._concluded = concluded
        self._shapes: dict[str, tuple[p.Project, list[AppVersion]]] = {}

    @property
    def busy(self) -> bool:
        """With something that the core does not know of."""
        states = (result.state for _, result in self._context.state.results())
        return bool(self.closing.under_way) or ResultState.UPLOADING in states

    def take_up(self) -> None:
        """All that was under way when the last client stopped."""
        for project, result, ending in self.apps.recover():
            self.closing.close(project, result, ending.status, ending.message)
        for project in self._context.state.projects.values():
            self.introduce(project)

    def introduce(self, project: Project) -> None:
        shape = self._shape(project)
        standing = self._context.clock.for_core(project.standing)
        self._inbox.post(e.ProjectChanged(shape, standing, tuple(project.lessons.values())))
        self.files.resume(project)
        self.advance(project, list(project.results.values()))

    def reshape(self, project: Project, *, tasks_too: bool = False) -> None:
        """After any change to the project's record, its versions, or the user's settings."""
        if project.key not in self._shapes:  # the client is starting, and has yet to introduce it
            return
        before, usable = self._shapes[project.key]
        if (shape := self._shape(project)) != before:
            self._inbox.post(e.ProjectChanged(shape))
        if tasks_too or shape.variants != before.variants or self._shapes[project.key][1] != usable:
            self.advance(project, [result for result in project.results.values() if result.state in _TO_RUN])

    def restate(self, project: Project, standing: p.Standing) -> None:
        project.save(self._context.clock.by_calendar(standing))
        self._inbox.post(e.ProjectChanged(self._shapes[project.key][0], standing))

    def advance(self, project: Project, results: Iterable[Result]) -> None:
        tasks = []
        for result in results:
            task = self.roll.id(project, result)
            if task in self.closing.under_way or self.runs.is_doomed(task):
                continue
            if result.ready_to_report or result.state not in (*_TO_RUN, ResultState.UPLOADING):
                self._report(project, result)
            elif result.state == ResultState.UPLOADING:
                self._deliver(project, result)
            elif result.exit_status:
                self.end(project, result, result.exit_status, "it had been given up when the client last stopped")
            elif self._prepare(project, result):
                tasks.append(self.shaper.task(task, project, result))
        if tasks:
            self._inbox.post(e.TasksArrived(tuple(tasks)))

    def start(self, command: StartTask, place: str) -> None:
        found = self.roll.find(command.task)
        version = found and self.shaper.version(*found)
        assert found and version, "the core starts only what it was last told is ready"
        self.runs.start(command, *found, version, place)

    def end(self, project: Project, result: Result, status: int, message: str) -> None:
        """Give a result up, whatever it is doing."""
        task = self.roll.id(project, result)
        if result.ready_to_report or task in self.closing.under_way:
            return
        if result.state == ResultState.UPLOADING:  # it has been concluded and counted already
            self._stop_delivery(project, result, ResultState.ABORTED, status, f"was aborted: {message}")
        else:
            self._inbox.post(e.TasksWithdrawn((task,)))
            if self.runs.doom(task, status, message):
                result.exit_status = result.exit_status or status  # in case we are killed before the app has gone
                project.save(result)
            else:
                self.closing.close(project, result, status, message)

    def acknowledge(self, project: Project, result: Result) -> None:
        workunit = project.workunits.get(result.wu_name)
        result.stderr_out = ""
        self.reported.append(OldResult(project.url, workunit.app_name if workunit else "", result, time.time()))
        self.roll.forget(project, result)
        project.drop(result)

    def discard(self, project: Project) -> None:
        """Forget all the project's results, unreported. The core forgets the project."""
        self._inbox.post(e.ProjectRemoved(project.key))
        self.files.forget(project)
        for result in list(project.results.values()):
            active = project.active.get(result.name)
            if not self.runs.discard(self.roll.id(project, result)) and active:
                self.apps.clear_slot(active.slot)
            self.roll.forget(project, result)
        project.drop(*project.results.values(), *project.active.values())

    def trickled_up(self, project: Project) -> None:
        if project.attached:
            self._inbox.post(e.ContactAsked(project.key, p.Errand.TRICKLE))

    def upload_wanted(self, project: Project, result: Result, file: File) -> None:
        self.files.send_early(project, result, file)

    def file_damaged(self, project: Project, file: File) -> None:
        if project.attached:
            if not file.users_own:
                self.files.reset(project, file)
            self.reshape(project, tasks_too=True)

    def _shape(self, project: Project) -> p.Project:
        shape = self.shaper.project(project)
        self._shapes[project.key] = shape, list(self.shaper.offered(project).values())
        return shape

    def _prepare(self, project: Project, result: Result) -> bool:
        """Returns whether it is still to be run."""
        workunit, version = project.workunits.get(result.wu_name), self.shaper.version(project, result)
        if workunit is None:
            self.end(project, result, Status.COULD_NOT_START, f"its workunit {result.wu_name} is missing")
            return False
        if version and needs_container(version):
            self.end(project, result, Status.ABORTED_BY_CLIENT, "stoker runs no VirtualBox or container apps")
            return False
        inputs = [*workunit.files, *(version.files if version else ())]
        missing = self.files.fetch(project, result, inputs, again=result.state == ResultState.NEW)
        if lost := next((file for file in missing if file.status < 0), None):
            self.end(project, result, Status.DOWNLOAD_FAILED, f"could not download {lost.name}: {lost.error_msg}")
            return False
        if result.state != (state := ResultState.DOWNLOADING if missing else ResultState.READY):
            result.state = state
            project.save(result)
        if not (version and versions.only_moves_files(version)):
            return True
        if not missing:
            self._pass_on(project, result)
        return False

    def _pass_on(self, project: Project, result: Result) -> None:
        """The files that the project asks for, even if it has had them before."""
        for file in filter(None, (project.files.get(ref.file_name) for ref in result.files)):
            file.uploaded = False
            project.save(file)
        result.state = ResultState.UPLOADING
        project.facts.njobs_success += 1
        project.save(result, project.facts)
        self._deliver(project, result)

    def _deliver(self, project: Project, result: Result) -> None:
        owed = self.files.send(project, result)
        if lost := next((file for file in owed if file.status < 0), None):
            words = f"failed: could not upload {lost.name}: {lost.error_msg}"
            self._stop_delivery(project, result, ResultState.UPLOAD_FAILED, Status.UPLOAD_FAILED, words)
        elif not owed:
            result.state = ResultState.UPLOADED
            self._report(project, result)

    def _stop_delivery(self, project: Project, result: Result, state: ResultState, status: int, words: str) -> None:
        self.files.stop_sending(project, result)
        result.state, result.exit_status = state, status
        project.facts.njobs_success = max(0, project.facts.njobs_success - 1)
        project.facts.njobs_error += 1
        project.save(project.facts)
        self._context.log.say(f"Task {result.name} {words}", project)
        self._report(project, result)

    def _report(self, project: Project, result: Result) -> None:
        if not result.ready_to_report:
            result.ready_to_report, result.completed_time = True, time.time()
            project.save(result)
        workunit, config = project.workunits.get(result.wu_name), project.config
        urgent = (
            result.report_immediately
            or self.shaper.last_call
            or self._context.options.exit_when_idle
            or self._context.options.report_results_immediately
            or config.report_results_immediately
            or bool(workunit and versions.app_rule(config, workunit.app_name).report_results_immediately)
        )
        deadline = result.report_deadline - self._context.clock.skew_s
        self._inbox.post(e.ReportReady(project.key, self.roll.id(project, result), deadline, urgent))

    def _moved(self, project: Project, file: File, waiting: list[Result]) -> None:
        for result in waiting:
            if file.upload_urls and (app := self.runs.app(self.roll.id(project, result))):
                app.upload_done(file, min(file.status, 0))
        self.advance(project, [result for result in waiting if not result.ready_to_report])

    def _closed(self, project: Project, results: list[Result]) -> None:
        self.advance(project, results)
        self._concluded()
