"""Calls a project when the core says so, and acts on the reply."""

import asyncio
from collections.abc import Callable

from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.talk import Outcome, Scheduler
from stoker._client.work.jumps import Jumps
from stoker._client.work.results import Results
from stoker._model.commands import ContactProject
from stoker._model.events import ReplyReceived
from stoker._station.inbox import Inbox
from stoker._wire.records import Result, ResultState, Status


class Calls:
    def __init__(
        self,
        context: Context,
        inbox: Inbox,
        scheduler: Scheduler,
        results: Results,
        replied: Callable[[Project, Outcome], None],
    ) -> None:
        self.under_way: dict[Project, asyncio.Task[None]] = {}
        self.delayed_until: dict[str, float] = {}  # by each project's own word, in the core's time
        self.jumps = Jumps(context)
        self._answers: set[bool] = set()
        self._context = context
        self._inbox = inbox
        self._scheduler = scheduler
        self._results = results
        self._replied = replied

    @property
    def none_answered(self) -> bool:
        """There have been calls, and no scheduler has answered one."""
        return self._answers == {False}

    def begin(self, command: ContactProject) -> None:
        project = self._context.state.projects[command.project]
        self.under_way[project] = self._inbox.spawn(self._call(project, command))

    def cancel(self, project: Project) -> None:
        if call := self.under_way.pop(project, None):
            call.cancel()

    async def _call(self, project: Project, command: ContactProject) -> None:
        results = self._results
        outcome = await self._scheduler.call(project, command.errand, command.asks, results.shaper.offered(project))
        del self.under_way[project]
        self.delayed_until[project.key] = self._context.clock() + outcome.delay_s
        self._answers.add(outcome.answered)
        acknowledged = tuple(results.roll.id(project, result) for result in outcome.acknowledged)
        if not outcome.problem:
            self._apply(project, outcome)
        self._inbox.post(
            ReplyReceived(
                project.key,
                outcome.problem,
                acknowledged,
                outcome.delay_s,
                outcome.call_back_s,
                outcome.too_recent,
                outcome.said,
            )
        )
        self._replied(project, outcome)

    def _apply(self, project: Project, outcome: Outcome) -> None:
        results = self._results
        for result in outcome.acknowledged:
            results.acknowledge(project, result)
        results.reshape(project, tasks_too=self.jumps.settle(project, outcome))
        results.advance(project, [*outcome.arrived, *_to_run(outcome.changed)])
        unstarted = [
            result
            for result in outcome.aborts_if_not_started
            if result.name not in project.active and not results.runs.app(results.roll.id(project, result))
        ]
        for result in _to_run([*outcome.aborts, *unstarted]):
            results.end(project, result, Status.ABORTED_BY_PROJECT, "the project no longer wants it")
        for result, text in outcome.trickles:
            results.apps.trickle_down(project, result, text)
        results.files.fetch_extras(project)
        results.files.sweep(project)


def _to_run(results: list[Result]) -> list[Result]:
    return [result for result in results if result.state <= ResultState.READY]
