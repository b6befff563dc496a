"""One start of a task. It can be suspended or ended at any moment, also before it has a process."""

import asyncio
import contextlib
import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stoker._abi import channels as c
from stoker._abi.channels import Report
from stoker._client.apps import endings, mail, preparation
from stoker._client.apps.endings import STOPPED, Ending
from stoker._client.apps.init_data import init_data
from stoker._client.apps.launch import launch
from stoker._client.apps.meter import Meter
from stoker._client.apps.running import Running
from stoker._client.apps.slot import FINISHED, INIT_DATA, Slot
from stoker._client.apps.task import Listener, Task
from stoker._client.controls import Live
from stoker._client.host import HostFacts
from stoker._model.devices import Device
from stoker._model.errors import StateError
from stoker._model.work import Progress, TaskId
from stoker._runner import Launch, Runner
from stoker._system.processes import Process
from stoker._wire.records import ActiveTask, AppVersion, File, Status


@dataclass(slots=True)
class Shared:
    """By all apps."""

    runner: Runner
    host: HostFacts
    listener: Listener
    free_slot: Callable[[], int]
    environment: dict[str, str]  # a copy, since os.environ decodes each value at each reading
    ram_limit_bytes: int = 0
    network_suspended: bool = False


class App:
    def __init__(
        self, shared: Shared, id: TaskId, task: Task, version: AppVersion, cards: Sequence[Device], afresh: bool
    ) -> None:
        self.id, self.task = id, task
        self.over = False
        self.slot_number: int | None = None
        self._shared = shared
        self._version = version
        self._cards = cards
        self._afresh = afresh
        self._handle = shared.runner.prepare(id)
        self._meter = Meter((None if afresh else task.active) or ActiveTask(result_name=task.result.name, slot=-1))
        self._running: Running | None = None
        self._suspended = self._throttled = False
        self._told: str | None = None  # the message with which it was ended
        self._trickles: list[str] = []  # that came before its slot was ready

    async def run(self) -> Ending:
        """Returns when all its processes are gone. If it is cancelled, they are killed."""
        try:
            return await self._attempt()
        except (OSError, StateError) as error:
            doing = f"set up a task in {self.task.context.folder.slots}"
            return endings.of_error(self.task, error, doing) if self.task.current else STOPPED
        finally:
            self.over = True
            self._leave_trickles()

    def suspend(self) -> None:
        self._suspended = True
        self._steer()

    def resume(self) -> None:
        self._suspended = False
        self._steer()

    def throttle(self, held: bool) -> None:
        app = self.task.project.apps.get(self._version.app_name)
        light = self.task.project.facts.non_cpu_intensive or (app and app.non_cpu_intensive)
        self._throttled = held and not (self._cards or self._version.dont_throttle or light)
        self._steer()

    def quit(self) -> None:
        self._end(c.QUIT)

    def abort(self) -> None:
        self._end(c.ABORT)

    def kill(self) -> None:
        self._told = self._told or c.QUIT
        self._handle.kill()

    def trickle_down(self, text: str) -> None:
        self._trickles.append(text)
        if self._running or self.over:
            self._leave_trickles()

    def upload_done(self, file: File, status: int) -> None:
        if slot := self.task.slot:
            mail.leave_upload_status(self.task, slot, file, status)
        if self._running:
            self._running.announce(c.UPLOAD_ENDED)

    def reread(self) -> None:
        if self._running and (slot := self.task.slot):
            with contextlib.suppress(OSError):  # it carries on with what it has
                self._write_init_data(slot)
                self._running.steering.tell(c.REREAD)

    @property
    def progress(self) -> Progress:
        return self._meter.progress

    @property
    def measured_cpu_s(self) -> float:
        return self._meter.measured_cpu_s

    def live(self) -> Live | None:
        if not (self._running and self._handle.leader):
            return None
        report = self._meter.report or Report()
        return Live(
            pid=self._handle.leader.pid,
            progress=self.progress,
            checkpoint_cpu_s=self._meter.active.checkpoint_cpu_time,
            virtual_bytes=self._meter.virtual_bytes,
            suspended=self._suspended and not self._told,
            quitting=self._told == c.QUIT,
            aborting=self._told == c.ABORT,
            bytes_sent=report.bytes_sent,
            bytes_received=report.bytes_received,
            **self._running.graphics,
        )

    def poll(self, living: Sequence[Process]) -> None:
        if self._running:
            self._running.poll(living, self._shared.network_suspended, self._shared.ram_limit_bytes)

    @property
    def _wanted(self) -> bool:
        return self.task.current and not self._told

    async def _attempt(self) -> Ending:
        task, shared = self.task, self._shared
        if self._wanted and (ending := await preparation.check_files(task, self._version, shared.listener)):
            return ending
        if self._wanted and self._afresh:
            await preparation.start_over(task)
        if not self._wanted:
            return STOPPED
        active = preparation.claim_slot(task, self._cards, shared.free_slot)
        self._meter, self.slot_number = Meter(active), active.slot
        slot = Slot(task.context.folder.slot(active.slot))
        await preparation.store_claim(task)
        if self._wanted:
            await preparation.furnish(task, slot, self._version)
        if not self._wanted:
            return STOPPED
        self._write_init_data(slot)
        program = preparation.main_program(self._version)
        command = launch(task, slot, self._version, self._cards, program, shared.environment)
        code, verdict = await self._execute(slot, command)
        if not task.current:
            return STOPPED
        if error := self._handle.start_error:
            return self._not_started(error)
        return self._judge(slot, code, verdict or (STOPPED if self._told else None))

    async def _execute(self, slot: Slot, command: Launch) -> tuple[int, Ending | None]:
        shared = self._shared
        beat = c.heartbeat(0, shared.ram_limit_bytes, shared.network_suspended)
        with contextlib.closing(Running(self.task, slot, self._meter, self._handle, shared.listener, beat)) as running:
            self._running = running
            self._leave_trickles()
            self._steer()
            try:
                exit = await asyncio.shield(shared.runner.run(self._handle, command))
            except asyncio.CancelledError:
                self._handle.kill()
                raise
            finally:
                self._running = None
                self._meter.clock(running=False)
            await running.wind_up(orderly=exit.status >= 0)
        return exit.status, running.verdict

    def _not_started(self, error: OSError) -> Ending:
        program = preparation.main_program(self._version)
        if error.errno == errno.ENOENT:  # it was there a moment ago
            problem = f"{program} could not be started: it needs an interpreter or a loader that this machine lacks"
            return endings.hopeless(Status.COULD_NOT_START, problem)
        return endings.of_error(self.task, error, f"start {self.task.project.folder / program}")

    def _judge(self, slot: Slot, code: int, asked: Ending | None) -> Ending:
        task, active, progress = self.task, self._meter.active, self.progress
        task.context.log.settle(endings.MACHINE_TOPIC, task.project)
        ending = endings.of_exit(task, slot, active, code, asked)
        task.result.final_cpu_time, task.result.final_elapsed_time = progress.cpu_s, progress.elapsed_s
        task.save(active, task.result)
        if not ending.exit.ok:
            with contextlib.suppress(OSError):
                slot.remove(FINISHED)  # or the next client would take the task for finished
        return ending

    def _write_init_data(self, slot: Slot) -> None:
        text = init_data(self.task, self._meter.began, self._version, self._cards, self._shared.host)
        slot.write(INIT_DATA, text, mode=0o600)  # it holds the account's key

    def _end(self, message: str) -> None:
        if self._told not in (message, c.ABORT):
            self._told = message
            self._steer()
            if self._running:
                self._running.steering.end(message, self.task.context.options.quit_grace_seconds)

    def _steer(self) -> None:
        if self._running:
            paused = (self._suspended or self._throttled) and not (self._told or self._running.verdict)
            self._running.steering.pause(paused)
            self._meter.clock(running=not paused)

    def _leave_trickles(self) -> None:
        texts, self._trickles = self._trickles, []
        if texts and (slot := self.task.slot):
            for text in texts:
                mail.leave_trickle(self.task, slot, text)
            if self._running:
                self._running.announce(c.NEW_TRICKLE_DOWN)
