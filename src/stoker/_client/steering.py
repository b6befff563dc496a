"""The client's side of `Controls`."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence

from stoker._client.client import Client
from stoker._client.controls import Activities, ModeView, OldResult, ProjectOrder, ResultOrder, TaskView
from stoker._client.state import Project
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.errors import InputError
from stoker._model.projects import Errand, Standing
from stoker._model.work import Hold, TaskId
from stoker._wire.records import File, Result, ResultState, RunMode, Status, resource_of

_FLAGS = {
    ProjectOrder.SUSPEND: ("suspended by the user", {"suspended_via_gui": True}),
    ProjectOrder.RESUME: ("resumed by the user", {"suspended_via_gui": False}),
    ProjectOrder.NO_MORE_WORK: ("no new tasks are wanted", {"dont_request_more_work": True}),
    ProjectOrder.ALLOW_MORE_WORK: ("new tasks are allowed", {"dont_request_more_work": False}),
    ProjectOrder.DETACH_WHEN_DONE: (
        "to be detached when its tasks are done",
        {"detach_when_done": True, "dont_request_more_work": True},
    ),
    ProjectOrder.DONT_DETACH_WHEN_DONE: (
        "to stay attached",
        {"detach_when_done": False, "dont_request_more_work": False},
    ),
}
_ORDINARY = (
    *(r.Placed, r.InUse, r.NeedsCpus, r.HeldFor, r.Capped, r.BeingChecked, r.ForDeadline, r.ForShare, r.ForGpuTasks),
    *(r.OverLimit, r.AllPaused, r.ProjectSuspended, r.ShuttingDown, r.Withdrawn),
)


class Steering:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._context = client.context
        self._results = client.results
        self._core = client.station.host

    @property
    def activity(self) -> e.Activity:
        return self._client.watcher.activity

    @property
    def old_results(self) -> Sequence[OldResult]:
        return self._results.reported

    async def settled(self) -> None:
        self._client.inbox.post(e.Woke())
        await self._client.inbox.caught_up()
        for _ in range(100):  # a task that was aborted is shown so by the next request
            if not self._results.closing.under_way:
                return
            await asyncio.sleep(0.01)

    def views(self, project: Project, results: Iterable[Result]) -> Iterator[TaskView]:
        """Thousands of tasks wait in a few lanes, each of which is explained once."""
        core, task_id, last_to_run = self._core, self._results.roll.id, int(ResultState.READY)
        lanes: dict[object, tuple[TaskView, float | None]] = {}  # the last view in each, and its job's size
        for result in results:
            lane, workunit = core.lane(task := task_id(project, result)), project.workunits.get(result.wu_name)
            if lane is None or workunit is None or result.state > last_to_run or result.name in project.active:
                yield self._view(project, result, task)
                continue
            view, size = lanes.get(lane) or (self._view(project, result, task), None)
            if size != workunit.rsc_fpops_est or view.urgent != core.urgent(task):
                view = view._replace(remaining_s=core.remaining_s(task), urgent=core.urgent(task))
                lanes[lane] = view, workunit.rsc_fpops_est
            yield view

    def _view(self, project: Project, result: Result, task: TaskId) -> TaskView:
        version = self._results.shaper.version(project, result)
        reason = self._core.explain(task) if result.state <= ResultState.READY else None
        run = self._results.runs.running.get(task)
        if reason is None:
            return TaskView(version, live=run.app.live() if run else None)
        devices = self._context.devices
        kind = resource_of(version.coproc.type) if version and version.coproc and not run else None
        return TaskView(
            version,
            self._core.remaining_s(task),
            run.app.live() if run else None,
            tuple(self._context.numbers.of(devices[card]) for card in run.start.cards) if run else (),
            None if isinstance(reason, r.Placed) else self._client.station.words(reason),
            kind is not None and not any(card.kind == kind and not card.lost for card in devices.values()),
            self._core.urgent(task),
            _is_postponed(reason),
        )

    def standing(self, project: Project) -> tuple[Standing, float]:
        return self._client.standing(project), self._core.priority(project.key)

    def calling(self, project: Project) -> bool:
        return project in self._client.calls.under_way

    def mode(self, of: Activities) -> ModeView:
        return self._client.watcher.conditions.mode(of)

    def set_mode(self, of: Activities, mode: RunMode | None, duration_s: float) -> None:
        self._client.watcher.conditions.set_mode(of, mode, duration_s)
        self._client.look()

    def attach(self, url: str, authenticator: str, name: str) -> Project:
        if self._context.options.disallow_attach:
            raise InputError("Attaching is switched off by <disallow_attach> in cc_config.xml.")
        return self._client.attach(url, authenticator, name)

    def order_project(self, project: Project, order: ProjectOrder) -> None:
        if order is ProjectOrder.UPDATE:
            self._results.files.trust(project)
            self._client.inbox.post(e.ContactAsked(project.key, Errand.USER))
        elif order is ProjectOrder.RESET:
            self._client.reset(project)
        elif order is ProjectOrder.DETACH:
            self._client.detach(project)
        else:
            words, flags = _FLAGS[order]
            for name, value in flags.items():
                setattr(project.facts, name, value)
            project.save(project.facts)
            self._context.log.say(f"Project: {words}", project)
            self._results.reshape(project)
            self._client.detach_if_done(project)

    def order_result(self, project: Project, result: Result, order: ResultOrder) -> None:
        if order is ResultOrder.ABORT:
            self._results.end(project, result, Status.ABORTED_BY_USER, "the user aborted it")
            return
        result.suspended_via_gui = order is ResultOrder.SUSPEND
        project.save(result)
        self._context.log.say(f"Task {result.name} {'suspended' if result.suspended_via_gui else 'resumed'}", project)
        self._results.advance(project, [result])

    def retry_transfer(self, project: Project, file: File) -> None:
        self._results.files.transfers.retry(project, file)

    def abort_transfer(self, project: Project, file: File) -> None:
        self._results.files.transfers.give_up(project, file)

    def reread_config(self) -> None:
        config = self._client.config
        self._context.log.say("Reading cc_config.xml, and each app_config.xml and app_info.xml")
        config.read_options()
        config.check_exclusions()
        for project in self._context.state.projects.values():
            config.read_project(project, self._client.host.platforms[0])
        self._client.apply_settings()

    def reread_prefs(self) -> None:
        self._context.log.say("Reading the preferences")
        self._client.config.read_prefs()
        self._client.apply_settings()

    def network_available(self) -> None:
        self._client.end_waits()

    def run_benchmarks(self) -> None:
        if not self._client.watcher.conditions.benchmarking:
            self._client.watcher.conditions.benchmarking = True
            self._client.look()
            self._client.inbox.spawn(self._benchmark())

    def quit(self) -> None:
        self._client.departure.quit()

    async def _benchmark(self) -> None:
        with contextlib.suppress(OSError):
            await self._client.host.benchmark()
        self._client.watcher.conditions.benchmarking = False
        self._client.apply_settings()


def _is_postponed(reason: r.Reason) -> bool:
    """Whether it waits for more than its turn, and for nothing that the tools show by themselves."""
    match reason:
        case r.Waiting():
            return all(map(_is_postponed, reason.variants.values()))
        case r.NoDevice():
            return all(map(_is_postponed, reason.refusals.values()))
        case r.Held():
            return reason.hold is Hold.PROGRAM
    return not isinstance(reason, _ORDINARY)
