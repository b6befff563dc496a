"""All the apps that run, and the slots that they run in."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Sequence

from stoker._client.apps import mail, recovery
from stoker._client.apps.app import App, Shared
from stoker._client.apps.conclusion import conclude
from stoker._client.apps.endings import Ending
from stoker._client.apps.slot import Slot
from stoker._client.apps.stock_orphans import end_stock_orphans
from stoker._client.apps.task import Listener, Task
from stoker._client.context import Context
from stoker._client.host import HostFacts
from stoker._client.state import Project
from stoker._model.devices import Device
from stoker._model.work import TaskId
from stoker._runner import Runner
from stoker._wire.records import AppVersion, Result

_LONGEST_POLL_S = 2.0


class Apps:
    def __init__(self, context: Context, runner: Runner, host: HostFacts, listener: Listener) -> None:
        self._context = context
        self._shared = Shared(runner, host, listener, self._free_slot, dict(os.environ))
        self._apps: list[App] = []
        self._clearing: set[int] = set()
        self._past_cpu_s = 0.0
        self._allowed = 1.0  # the part of the time in which CPU tasks may run
        self._overrun_s = 0.0
        self._polled_at = time.monotonic()

    @property
    def cpu_s(self) -> float:
        """What all tasks have used since we started."""
        return self._past_cpu_s + sum(app.measured_cpu_s for app in self._apps)

    def recover(self) -> list[tuple[Project, Result, Ending]]:
        """Ends what a stock client left running, and returns the tasks that ended while no client ran."""
        if count := end_stock_orphans(self._context.folder):
            self._context.log.say(f"Ended what the last client left running: {count} process{'es' * (count > 1)}")
        ended = []
        for project, result in self._context.state.results():
            with contextlib.suppress(OSError):  # its start will say what is wrong with its slot
                if ending := recovery.examine(Task(self._context, project, result), self._shared.listener):
                    ended.append((project, result, ending))
        recovery.empty_unowned(self._context)
        recovery.remove_parts(self._context)
        return ended

    def start(
        self, id: TaskId, project: Project, result: Result, version: AppVersion, cards: Sequence[Device], afresh: bool
    ) -> App:
        """Nothing happens until the app is run. The id is the one by which the core knows its processes."""
        self._apps.append(app := App(self._shared, id, Task(self._context, project, result), version, cards, afresh))
        return app

    def poll(self, network_suspended: bool, ram_limit_bytes: int) -> None:
        """To be called once a second."""
        self._shared.network_suspended, self._shared.ram_limit_bytes = network_suspended, ram_limit_bytes
        self._past_cpu_s += sum(app.measured_cpu_s for app in self._apps if app.over)
        self._apps = [app for app in self._apps if not app.over]
        held = self._take_turn()
        census = self._shared.runner.census() if self._apps else {}
        for app in self._apps:
            app.throttle(held)
            app.poll(census.get(app.id, ()))

    def throttle(self, percent: float) -> None:
        """0 is no limit, as 100 is."""
        self._allowed = percent / 100 if 0 < percent < 100 else 1.0

    def trickle_down(self, project: Project, result: Result, text: str) -> None:
        task = Task(self._context, project, result)
        if app := next((app for app in self._apps if app.task.result is result and not app.over), None):
            app.trickle_down(text)
        elif slot := task.slot:
            mail.leave_trickle(task, slot, text)

    async def conclude(self, project: Project, result: Result, status: int, message: str | None) -> None:
        """Fills in the result's times, peaks and stderr, and for a success makes its outputs ready to upload.

        It waits while the disk is full. An output that can never be made ready is given a negative status.
        """
        await conclude(Task(self._context, project, result), status, message)

    def clear_slot(self, number: int) -> None:
        self._clearing.add(number)
        work = asyncio.get_running_loop().run_in_executor(None, recovery.empty, Slot(self._context.folder.slot(number)))
        work.add_done_callback(lambda _: self._clearing.discard(number))

    def _free_slot(self) -> int:
        taken = {*recovery.owned_slots(self._context), *self._clearing}
        taken |= {app.slot_number for app in self._apps if app.slot_number is not None and not app.over}
        return next(n for n in itertools.count() if n not in taken and not Slot(self._context.folder.slot(n)).names())

    def _take_turn(self) -> bool:
        """Whether throttled tasks must rest until the next poll, having run for more than their part of the time."""
        now = time.monotonic()
        passed_s, self._polled_at = min(now - self._polled_at, _LONGEST_POLL_S), now
        ran_s = 0.0 if self._overrun_s > 0 else passed_s
        self._overrun_s = self._overrun_s + ran_s - passed_s * self._allowed if self._allowed < 1 else 0.0
        return self._overrun_s > 0
