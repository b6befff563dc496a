"""An app for as long as it has a process: what it tells us, and what we watch it for."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from stoker._abi import channels as c
from stoker._abi.channels import Channel, Channels, Report
from stoker._abi.markup import parse
from stoker._client.apps import mail
from stoker._client.apps.endings import STOPPED, Ending, hopeless
from stoker._client.apps.meter import Meter, write_task_state
from stoker._client.apps.outputs import disk_usage, outputs
from stoker._client.apps.slot import FINISHED, Slot
from stoker._client.apps.steering import Steering
from stoker._client.apps.task import Listener, Task
from stoker._runner import Handle
from stoker._system.processes import Process
from stoker._wire.records import Status

FINISH_LIMIT_S = 300.0  # for which an app may stay after it has written its finish file
_FIRST_INSPECTION_S = 2.0
_INSPECTION_S = 30.0


class Running:
    def __init__(self, task: Task, slot: Slot, meter: Meter, handle: Handle, listener: Listener, beat: str) -> None:
        self.graphics = {"web_graphics_url": "", "remote_desktop_addr": ""}
        self.verdict: Ending | None = None  # if it was we who decided to end it
        self._task = task
        self._slot = slot
        self._meter = meter
        self._handle = handle
        self._listener = listener
        self._disk_bound = task.workunit.rsc_disk_bound
        self._news = {c.NEW_TRICKLE_DOWN} if slot.names(mail.TRICKLE_DOWN) else set()
        self._news |= {c.UPLOAD_ENDED} if slot.names(mail.UPLOAD_STATUS) else set()
        self._chores: dict[str, asyncio.Task[None]] = {}
        self._uploads_asked = False
        self._began_at = time.monotonic()
        self._inspect_at = self._began_at + _FIRST_INSPECTION_S
        self._finished_at: float | None = None
        self._channels = Channels.create(slot.path)
        self.steering = Steering(handle, self._channels, beat)

    def poll(self, living: Sequence[Process], network_suspended: bool, ram_limit_bytes: int) -> None:
        with contextlib.suppress(OSError):  # all of it is tried again in a second
            self._listen()
        self._meter.count(living)
        with contextlib.suppress(OSError):
            beat = c.heartbeat(self._meter.ram_bytes, ram_limit_bytes, network_suspended)
            self.steering.beat(beat, heard=self._meter.report is not None)
        self.announce()
        if self._uploads_asked and self._idle("upload"):
            self._uploads_asked = False
            self._chores["upload"] = asyncio.create_task(self._start_uploads())
        if time.monotonic() >= self._inspect_at and self._idle("inspect") and self._task.current:
            self._chores["inspect"] = asyncio.create_task(self._inspect())

    def announce(self, *news: str) -> None:
        self._news.update(news)
        with contextlib.suppress(OSError):
            if self._news and self._channels.send(Channel.TRICKLE_DOWN, "".join(sorted(self._news))):
                self._news.clear()

    async def wind_up(self, orderly: bool) -> None:
        """Hears the app's last words. Unless it ended in an orderly way, a file that it wrote may not be whole."""
        with contextlib.suppress(OSError):
            self._listen()
        self._meter.count([])
        self._meter.count_cpu(self._handle.cpu_s)
        if orderly:
            mail.collect_trickle(self._task, self._slot, self._listener)
        if inspection := self._chores.get("inspect"):
            inspection.cancel()
        if upload := self._chores.get("upload"):
            await upload
        if not self._slot.file(FINISHED):  # a finished task's outputs go anyway
            await self._start_uploads()

    def close(self) -> None:
        for chore in self._chores.values():
            chore.cancel()
        self.steering.close()
        self._channels.close()

    def _listen(self) -> None:
        news = self._channels.receive(Channel.TRICKLE_UP) or ""
        self._uploads_asked |= c.NEW_UPLOAD in news
        if c.NEW_TRICKLE_UP in news:
            mail.collect_trickle(self._task, self._slot, self._listener)
        if text := self._channels.receive(Channel.GRAPHICS):
            message = parse(text)
            self.graphics = {tag: message.get(tag, old) for tag, old in self.graphics.items()}
        if (text := self._channels.receive(Channel.STATUS)) and self._meter.hear(Report.read(text)):
            self._task.save(self._meter.active)
            write_task_state(self._task, self._slot, self._meter.active)

    def _idle(self, chore: str) -> bool:
        return chore not in self._chores or self._chores[chore].done()

    async def _start_uploads(self) -> None:
        with contextlib.suppress(OSError):  # the output then goes at the end, with the others
            if self._slot.names(mail.UPLOAD_REQUEST):
                await mail.start_uploads(self._task, self._slot, self._listener)
                self.announce(c.UPLOAD_ENDED)

    async def _inspect(self) -> None:
        """Often at first, and then every half minute."""
        now, active = time.monotonic(), self._meter.active
        self._inspect_at = now + min(now - self._began_at, _INSPECTION_S)
        self._finished_at = (self._finished_at or now) if self._slot.file(FINISHED) else None  # a step may leave one
        if self._finished_at:
            if now - self._finished_at >= FINISH_LIMIT_S and not self.verdict:
                self._task.say("has finished but does not exit, and so is ended.")
                self.verdict = STOPPED
                self._handle.stop()
        elif self._task.current:
            used = await asyncio.to_thread(disk_usage, self._slot, outputs(self._task, self._slot))
            active.peak_disk_usage = max(active.peak_disk_usage, float(used))
            if 0 < self._disk_bound < used and not self.verdict:
                problem = f"it uses {used:,} bytes of disk, and may use {self._disk_bound:,.0f}"
                self.verdict = hopeless(Status.OVER_DISK, problem)
                self.steering.end(c.ABORT, self._task.context.options.quit_grace_seconds)
