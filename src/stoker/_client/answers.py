"""A running client's answers on the control socket."""

import socket

from msgspec.structs import replace

from stoker._client import sights as records
from stoker._client.client import Client
from stoker._client.controls import Activities, ProjectOrder, ResultOrder
from stoker._client.inquiry import project_view
from stoker._client.state import Project
from stoker._client.steering import Steering
from stoker._client.views import ClientStatus, ProjectView
from stoker._model import reasons as r
from stoker._model.errors import InputError
from stoker._station import sights
from stoker._station.answers import Answers
from stoker._station.views import RunningJob, Why
from stoker._wire.records import File, Result, ResultState, RunMode

_PROJECT_ORDERS = {
    "pause": ([ProjectOrder.SUSPEND], "Paused {}."),
    "drain": ([ProjectOrder.NO_MORE_WORK], "No new tasks are fetched from {}."),
    "resume": ([ProjectOrder.RESUME, ProjectOrder.ALLOW_MORE_WORK], "Resumed {}."),
    "retry": ([ProjectOrder.UPDATE], "Calling {}."),
}
_TASK_ORDERS = {
    "pause": (ResultOrder.SUSPEND, "Paused {}."),
    "resume": (ResultOrder.RESUME, "Resumed {}."),
    "cancel": (ResultOrder.ABORT, "Cancelled {}."),
}


class ClientAnswers(Answers):
    def __init__(self, client: Client, steering: Steering) -> None:
        super().__init__(client.station, client.inbox)
        self._steering = steering
        self._context = client.context
        self._state = client.context.state
        self._roll = client.results.roll
        self._running = client.results.runs.running

    def status(self) -> ClientStatus:
        station = self._station
        running = tuple(
            RunningJob(
                station.names(task),
                station.names(run.start.variant.id),
                tuple(station.numbers[card] for card in run.start.cards),
                round(run.app.progress.elapsed_s, 3),
                station.why(station.host.explain(task) or r.Withdrawn()),
            )
            for task, run in self._running.items()
        )
        return ClientStatus(
            active=True,
            projects=tuple(map(self._project, self._state.projects.values())),
            running=running,
            waiting=station.waiting(),
            devices=station.cards(),
            problems=tuple(self._context.log.problems()),
        )

    def why(self, job: str) -> Why:
        try:
            project, result = records.find(self._state, job)
        except InputError:
            return Why("reported", "it has been reported")
        if reason := self._station.host.explain(self._roll.id(project, result)):
            return self._station.why(reason)
        if not result.ready_to_report:
            return Why("uploading", "its outputs are being uploaded")
        succeeded = result.state == ResultState.UPLOADED
        outcome = "it succeeded" if succeeded else f"it ended with status {result.exit_status}"
        return Why("to_report", f"{outcome}, and is reported with the next call to the project")

    def overview(self) -> sights.Overview:
        station, pause = self._station, self._steering.activity.tasks
        usage = {key: station.host.standing(key).usage for key in self._state.projects}
        shares = records.shares(self._state, self._runs, usage)
        return sights.Overview(
            role="client",
            name=socket.gethostname(),
            active=True,
            counts=records.counts(shares),
            halted=station.why(r.AllPaused(pause)) if pause else None,
            verbs=("resume",) if self._is_paused() else ("pause",),
            at_risk=sum(self._at_risk(*each) for each in self._state.results()),
            cores=station.cores,
            cards=station.cards(),
            usage=self.usage(),
            running=tuple(self._row(*found) for task in self._running if (found := self._roll.find(task))),
            waiting=station.waiting(),
            projects=tuple(replace(share, fetch=self._fetch(share.id)) for share in shares),
            problems=tuple(self._context.log.problems()),
        )

    def jobs(self, wanted: sights.Filter) -> sights.Jobs:
        return records.page(self._state, wanted, self._runs, self._at_risk, self._row)

    def job(self, id: str) -> sights.JobDetail | None:
        try:
            project, result = records.find(self._state, id)
        except InputError:
            return None
        return records.detail(self._context.folder, project, result, self._row(project, result))

    def log(self) -> list[sights.Line]:
        return [sights.Line(m.time, m.priority.level, m.project, m.text) for m in self._context.log.messages]

    def obey(self, order: sights.Order) -> str:
        if order.of == "machine" and order.verb in ("pause", "resume"):
            return self._pause_all() if order.verb == "pause" else self._resume_all()
        if order.of == "job":
            return self._order_task(*records.find(self._state, order.id), order.verb)
        if order.of == "project" and order.verb in _PROJECT_ORDERS and (project := self._state.projects.get(order.id)):
            orders, words = _PROJECT_ORDERS[order.verb]
            for each in orders:
                self._steering.order_project(project, each)
            return words.format(project.name)
        raise InputError(f"There is nothing here to {order.verb}.")

    def _pause_all(self) -> str:
        self._steering.set_mode(Activities.TASKS, RunMode.NEVER, 0.0)
        return "Paused all tasks."

    def _resume_all(self) -> str:
        """In the mode from before the pause, if that is known."""
        for mode in (None, RunMode.AUTO):
            if self._is_paused():
                self._steering.set_mode(Activities.TASKS, mode, 0.0)
        return "Resumed."

    def _is_paused(self) -> bool:
        return self._steering.mode(Activities.TASKS).current is RunMode.NEVER

    def _order_task(self, project: Project, result: Result, verb: sights.Verb) -> str:
        if verb not in _verbs(project, result):
            raise InputError(f"Cannot {verb} {result.name} as it is now.")
        if verb == "retry":
            for file in _transfers(project, result):
                self._steering.retry_transfer(project, file)
            return f"Trying the files of {result.name} again."
        order, words = _TASK_ORDERS[verb]
        self._steering.order_result(project, result, order)
        return words.format(result.name)

    def _row(self, project: Project, result: Result) -> sights.Job:
        task = self._roll.id(project, result)
        job = records.row(project, result, task in self._running, self._at_risk(project, result))
        job.why, job.verbs = self.why(job.id), _verbs(project, result)
        job.remaining_s = self._station.host.remaining_s(task) or None
        if run := self._running.get(task):
            self.place(job, run.start)
            job.elapsed_s, job.fraction = run.app.progress.elapsed_s, run.app.progress.fraction
        return job

    def _runs(self, project: Project, result: Result) -> bool:
        return self._roll.id(project, result) in self._running

    def _at_risk(self, project: Project, result: Result) -> bool:
        return records.is_late(project, result) or self._station.host.urgent(self._roll.id(project, result))

    def _project(self, project: Project) -> ProjectView:
        return replace(
            project_view(project, lambda result: self._runs(project, result)), fetch=self._fetch(project.key)
        )

    def _fetch(self, project: str) -> dict[str, Why]:
        reasons = self._station.host.explain_fetch(project, self._station.clock())
        return {resource: self._station.why(reason) for resource, reason in reasons.items()}


def _verbs(project: Project, result: Result) -> tuple[sights.Verb, ...]:
    verbs: dict[sights.Verb, bool] = {
        "retry": bool(_transfers(project, result)),
        "resume" if result.suspended_via_gui else "pause": result.state <= ResultState.READY,
        "cancel": not result.ready_to_report,
    }
    return tuple(verb for verb, offered in verbs.items() if offered)


def _transfers(project: Project, result: Result) -> list[File]:
    """That the task is waiting for."""
    if result.state >= ResultState.READY:
        refs = result.files
    else:
        versions = (version for version in project.versions.values() if version.version_num == result.version_num)
        workunit = project.workunits.get(result.wu_name)
        refs = [*(workunit.files if workunit else ()), *(ref for version in versions for ref in version.files)]
    return [file for ref in refs if (file := project.files.get(ref.file_name)) and file.transfer]
