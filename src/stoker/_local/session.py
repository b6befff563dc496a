"""The event loop of a run: tells the core what happened, stores its changes, and performs its commands."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from stoker._local.answers import BatchAnswers
from stoker._local.attempts import Attempt, Performer
from stoker._local.books import Books
from stoker._local.views import Kind, News, Status
from stoker._local.waits import Waits
from stoker._model import commands as c
from stoker._model import events as e
from stoker._model.devices import DeviceId
from stoker._model.errors import StateError
from stoker._model.work import Exit, TaskId
from stoker._runner import Handle, Runner
from stoker._station import control
from stoker._station.inbox import Inbox, catch_signals, wait_for
from stoker._station.station import Station
from stoker._store import Layout

if TYPE_CHECKING:
    from stoker._local.guests import SharedFeeder

READ_EVERY_S = 1.0
SHOW_EVERY_S = 0.25
TELL_EVERY_S = 0.02  # at most; jobs that end so close together share a sync
GUESTS_EVERY_S = 0.5
_AFTER_KILL_S = 2.0
_TOLD_TO_END = (-signal.SIGTERM, -signal.SIGHUP, 128 + signal.SIGTERM)


class Display(Protocol):
    live: bool  # it wants `show`

    def tell(self, news: list[News]) -> None: ...

    def show(self, status: Status) -> None: ...


class Session:
    def __init__(self, books: Books, station: Station, layout: Layout, runner: Runner, display: Display) -> None:
        self.interrupted = False
        self._books = books
        self._feeder = books.feeder
        self._station = station
        self._layout = layout
        self._runner = runner
        self._display = display
        self._batch = books.batch.spec
        self._performer = Performer(self._batch, layout, runner, station.cores)
        self._waits = Waits(station, books)
        self._handles: dict[TaskId, Handle] = {}
        self._inbox = Inbox()
        self._answers = BatchAnswers(station, self._inbox, books)
        self._uses_cards = self._answers.uses_cards
        self._wake_at: float | None = None
        self._read_now = asyncio.Event()
        self._stepped = asyncio.Event()
        self._leave_at: float | None = None

    async def run(self, preferences: e.Preferences) -> str | None:
        """Returns why no job could run, if so."""
        self._inbox.post(self._station.read_machine(), e.PreferencesChanged(preferences))
        if self._uses_cards:
            self._inbox.post(*await self._station.discover())
        else:
            await self._station.learn_what_to_hide()
        self._step()
        self._tell()
        refusal = self._station.host.could_never_run(self._batch.variants)
        if refusal and not self._feeder.leave_to_others():
            return "; ".join([self._station.words(refusal), *self._station.notes])
        for variant in self._batch.variants:
            if refusal := self._station.host.could_never_run([variant]):
                self._books.say(Kind.NOTE, f"Variant {variant.id} is not used: {self._station.words(refusal)}.")
        catch_signals(self._interrupt)
        self._inbox.spawn(self._watch())
        self._inbox.spawn(self._keep_telling())
        if self._display.live:
            self._inbox.spawn(self._show())
        try:
            async with control.serving(self._layout.socket, self._answers, lambda w: self._books.say(Kind.NOTE, w)):
                await self._loop()
            self._tell()
        finally:
            await self._end_all()
        self._answers.leave_keepsake(self._layout)
        return None

    def follow_guests(self, feeder: "SharedFeeder", check_server: Callable[[], None]) -> None:
        async def follow() -> None:
            while True:
                await asyncio.sleep(GUESTS_EVERY_S)
                await self._inbox.caught_up()
                check_server()
                news = list(feeder.news())
                self._books.recount()
                for kind, words in news:
                    self._books.say(kind, words)
                self._inbox.post(feeder.catch_up(self._books.attempts))

        self._inbox.spawn(follow())

    async def _loop(self) -> None:
        while True:
            if not self.interrupted:
                self._inbox.post(*self._feeder.feed())
            self._step()
            if self._books.finished or (self.interrupted and not self._books.attempts):
                return
            if self._leave_at and time.monotonic() >= self._leave_at:
                return
            if self._feeder.hungry and not self.interrupted:
                self._inbox.post()
            wake_at = self._leave_at or self._wake_at
            await self._inbox.wait(None if wake_at is None else wake_at - time.monotonic())

    def _step(self) -> None:
        step = self._station.handle(self._inbox.take())
        self._wake_at = step.wake_at
        self._books.record(step)
        for command in step.commands:
            self._perform(command)
        if not self.interrupted:
            self._waits.announce()
        self._stepped.set()

    def _perform(self, command: c.Command) -> None:
        match command:
            case c.StartTask() if command.task not in self._books.attempts:  # another machine was quicker
                self._inbox.post(e.TasksWithdrawn((command.task,)), e.TaskExited(command.task, Exit(stopped=True)))
            case c.StartTask():
                handle = self._handles[command.task] = self._runner.prepare(command.task)
                self._inbox.spawn(self._attempt(self._books.attempts[command.task], handle))
            case c.StopTask() if command.task in self._handles:
                self._handles[command.task].stop()
            case c.SuspendTask():
                self._handles[command.task].suspend()
            case c.ResumeTask():
                self._handles[command.task].resume()
            case c.CheckDevice():
                self._inbox.spawn(self._check(command.device))
            case c.ReadDevices():
                self._read_now.set()

    async def _attempt(self, attempt: Attempt, handle: Handle) -> None:
        try:
            attempt.exit = await self._performer.perform(attempt, handle, self._station.devices)
            attempt.seconds, attempt.ended_at = time.monotonic() - attempt.started_at, time.time()
            if attempt.exit.status in _TOLD_TO_END and not attempt.exit.stopped:
                await asyncio.sleep(1)  # a service manager signals every process, and ours may be about to arrive
        finally:
            del self._handles[handle.task]
        self._inbox.post(e.TaskExited(handle.task, attempt.exit))

    async def _check(self, device: DeviceId) -> None:
        self._inbox.post(await self._station.check(device))

    async def _watch(self) -> None:
        """Drivers and /proc send no word of a change, so they are read every second."""
        due_at = time.monotonic() + READ_EVERY_S
        while True:
            await wait_for(self._read_now, due_at - time.monotonic())
            if time.monotonic() >= due_at:
                due_at = time.monotonic() + READ_EVERY_S
                self._layout.check_present()
                self._inbox.post(self._station.read_machine(self._reserved_ram_in_use()))
            self._read_now.clear()
            if self._uses_cards:
                self._inbox.post(*await self._station.read_devices(self._runner.owners))

    def _reserved_ram_in_use(self) -> int:
        """What a task uses beyond its reservation counts as another program's."""
        attempts = self._books.attempts
        return sum(
            min(used, attempts[task].start.variant.demand.ram_bytes) for task, used in self._runner.survey().items()
        )

    def _tell(self) -> None:
        self._stepped.clear()
        self._display.tell(self._books.take_news())

    async def _keep_telling(self) -> None:
        while await self._stepped.wait():
            self._tell()
            await asyncio.sleep(TELL_EVERY_S)

    async def _show(self) -> None:
        while True:
            await asyncio.sleep(SHOW_EVERY_S)
            await self._inbox.caught_up()
            self._tell()
            self._display.show(self._answers.status())

    def _interrupt(self, number: int) -> None:
        if not self.interrupted:
            self.interrupted = True
            self._books.say(Kind.NOTE, "Stopping the running jobs. Press Ctrl-C again to kill them at once.")
            self._inbox.post(e.ShutdownAsked())
        elif number == signal.SIGINT:
            for handle in self._handles.values():
                handle.kill()
            self._leave_at = self._leave_at or time.monotonic() + _AFTER_KILL_S
            self._inbox.post()

    async def _end_all(self) -> None:
        """After an error, tasks are still running. They get their grace period."""
        for handle in self._handles.values():
            handle.stop()
        with contextlib.suppress(StateError):
            self._tell()
        while self._handles and not self._leave_at:
            await asyncio.sleep(0.05)
        await self._inbox.close()
