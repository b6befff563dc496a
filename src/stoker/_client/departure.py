"""When the client exits: when it is told to or an option says so, and then once its apps are gone."""

import asyncio
import time

from stoker._client.context import Context
from stoker._client.work.calls import Calls
from stoker._client.work.results import Results
from stoker._core import Host
from stoker._model import events as e
from stoker._model.projects import Errand
from stoker._station.inbox import Inbox
from stoker._wire.records import ResultState, Status

_LAST_REPORTS_S = 60.0
_LAST_CHORES_S = 3.0
_AFTER_KILL_S = 2.0


class Departure:
    def __init__(self, context: Context, inbox: Inbox, core: Host, results: Results, calls: Calls) -> None:
        self.begun = False
        self.deadline: float | None = None  # once no app is waited for
        self._context, self._inbox, self._core, self._results, self._calls = context, inbox, core, results, calls
        self._abandoning = False

    def quit(self) -> None:
        if self._context.options.abort_jobs_on_exit and not self._abandoning:
            self._abandon()
        elif not self.begun:
            self.begun = True
            self._context.log.say("Exiting")
            self._inbox.post(e.ShutdownAsked())

    def quit_at_once(self) -> None:
        self._abandoning = True
        self.quit()
        self._results.runs.kill_all()
        self.deadline = self.deadline or time.monotonic() + _AFTER_KILL_S

    def is_due(self) -> bool:
        """Asked after each step. It also begins the exit, if an option calls for one."""
        options, results = self._context.options, self._results
        if self.begun:
            return self._may_leave()
        if self._abandoning:
            finished = not any(self._context.state.results())
        elif options.exit_when_idle and self._context.state.projects:
            finished = self._core.idle() and not (results.busy or self._calls.none_answered)
        else:
            finished = False
        if finished or (options.exit_after_finish and results.closing.count):
            self.quit()
        return False

    def _may_leave(self) -> bool:
        """A reply that is on its way gets a moment. So does a task's conclusion, which the next start can repeat."""
        running = self._results.runs.running
        if not running:
            self.deadline = self.deadline or time.monotonic() + _LAST_CHORES_S
        busy = running or self._results.closing.under_way or self._calls.under_way
        return not busy or time.monotonic() > (self.deadline or float("inf"))

    def _abandon(self) -> None:
        """Abort every task, and stay a while to say so."""
        self._abandoning = self._results.shaper.last_call = True
        self._context.log.say("Aborting all tasks before exiting")
        for project in self._context.state.projects.values():
            self._results.reshape(project)
            for result in [result for result in project.results.values() if result.state <= ResultState.READY]:
                self._results.end(project, result, Status.ABORTED_BY_CLIENT, "the client is exiting")
            if any(result.ready_to_report for result in project.results.values()):
                self._inbox.post(e.ContactAsked(project.key, Errand.USER))
        self._inbox.post()
        asyncio.get_running_loop().call_later(_LAST_REPORTS_S, self.quit)
