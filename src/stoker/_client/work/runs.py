"""The apps that the core has started, and what their endings mean for their results."""

from collections.abc import Callable
from typing import NamedTuple

from stoker._client.apps import App, Apps, Ending
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.work.roll import Roll, version_name
from stoker._model import events as e
from stoker._model import reasons as r
from stoker._model.commands import StartTask
from stoker._model.work import Progress, TaskId
from stoker._station.inbox import Inbox
from stoker._wire.records import AppVersion, Result, Status

Close = Callable[[Project, Result, int, str | None], None]


class Run(NamedTuple):
    app: App
    start: StartTask


class Runs:
    def __init__(self, context: Context, inbox: Inbox, apps: Apps, roll: Roll, close: Close) -> None:
        self.running: dict[TaskId, Run] = {}
        self._context = context
        self._inbox = inbox
        self._apps = apps
        self._roll = roll
        self._close = close
        self._fates: dict[TaskId, tuple[int, str]] = {}  # of running tasks that have been given up
        self._endings: dict[TaskId, Ending] = {}  # the last failure of each task that may be tried again
        self._told: dict[TaskId, Progress] = {}
        self._left_behind: dict[TaskId, int] = {}  # the slots of running tasks whose results are gone

    def app(self, task: TaskId) -> App | None:
        return run.app if (run := self.running.get(task)) else None

    def start(self, start: StartTask, project: Project, result: Result, version: AppVersion, place: str) -> None:
        resumed = result.name in project.active and not start.afresh
        words = f"{'Restarting' if resumed else 'Starting'} task {result.name} with {version_name(version)} on {place}"
        self._context.log.say(words + (", afresh, as it began on another model" if start.afresh else ""), project)
        cards = [self._context.devices[card] for card in start.cards]
        app = self._apps.start(start.task, project, result, version, cards, start.afresh)
        self.running[start.task] = Run(app, start)
        self._inbox.spawn(self._see_through(start.task, app))

    def stop(self, task: TaskId) -> None:
        if (app := self.app(task)) and task not in self._fates and self._roll.find(task):
            app.quit()

    def doom(self, task: TaskId, status: int, message: str) -> bool:
        """Returns whether it runs, and so will be closed when it has exited."""
        self._endings.pop(task, None)
        if (app := self.app(task)) and task not in self._fates:
            self._fates[task] = status, message
            app.abort()
        return app is not None

    def is_doomed(self, task: TaskId) -> bool:
        return task in self._fates

    def discard(self, task: TaskId) -> bool:
        """Returns whether it runs, and so its slot will be cleared when it has exited."""
        self._endings.pop(task, None)
        if (app := self.app(task)) and (found := self._roll.find(task)):
            if active := found[0].active.get(found[1].name):
                self._left_behind[task] = active.slot
            app.kill()
        return app is not None

    def kill_all(self) -> None:
        for run in self.running.values():
            run.app.kill()

    def verdict(self, task: TaskId, reason: r.Reason, words: str) -> tuple[int, str]:
        """The exit status and message for a task that the core has given up."""
        match reason:
            case r.TimedOut():
                return Status.OVER_TIME, words
            case r.OverRam():
                return Status.OVER_RAM, words
            case r.MissedDeadline():
                late = Status.OVERDUE if reason.started else Status.NOT_STARTED
                return Status.GPU_MISSING if reason.no_card else late, words
        if ending := self._endings.get(task):
            return ending.status or Status.ABORTED_BY_CLIENT, ending.message or f"exit status {ending.status}"
        return Status.ABORTED_BY_CLIENT, words

    def tell_progress(self) -> int:
        """Returns the RAM that the tasks occupy."""
        for task, run in self.running.items():
            if (progress := run.app.progress) != self._told.get(task):
                self._told[task] = progress
                self._inbox.post(e.TaskProgressed(task, progress))
        return sum(progress.ram_bytes for progress in self._told.values())

    async def _see_through(self, task: TaskId, app: App) -> None:
        try:
            ending = await app.run()
        finally:
            del self.running[task]
        self._told.pop(task, None)
        fate, found = self._fates.pop(task, None), self._roll.find(task)
        if ending.final and not ending.exit.ok:
            self._inbox.post(e.TasksWithdrawn((task,)))
        self._inbox.post(e.TaskProgressed(task, app.progress), e.TaskExited(task, ending.exit))
        if found is None:
            if task in self._left_behind:
                self._apps.clear_slot(self._left_behind.pop(task))
        elif fate or ending.final or ending.exit.ok:
            self._endings.pop(task, None)
            self._close(*found, *(fate or (ending.status, ending.message)))
        elif not ending.exit.stopped and ending.exit.retry_after_s is None:
            self._endings[task] = ending
