"""Suspends, resumes and ends a running app.

An app that has shown that it reads the shared memory is sent messages, which it can put off until a safe moment. Any
other gets signals. One that is told to end has its grace period, then SIGTERM, and then SIGKILL.
"""

import asyncio
import contextlib
import time

from stoker._abi.channels import FILE_NAME, RESUME, SUSPEND, Channel, Channels
from stoker._runner import Handle
from stoker._system import processes

_RETRY_S = 0.05
_DEAF_S = 10.0  # an app that takes no message for this long is suspended by a signal
_OPPOSITES = {SUSPEND: RESUME, RESUME: SUSPEND}


class Steering:
    def __init__(self, handle: Handle, channels: Channels, first_heartbeat: str) -> None:
        channels.send(Channel.HEARTBEAT, first_heartbeat)  # when that is gone, we know that the app listens
        self._handle = handle
        self._channels = channels
        self._attached = False
        self._told_to_suspend = False
        self._queue: list[str] = []
        self._sent_at = 0.0
        self._broken = False  # the last message could not be written
        self._retry: asyncio.TimerHandle | None = None
        self._grace: asyncio.TimerHandle | None = None

    def beat(self, message: str, heard: bool) -> None:
        self._attached |= self._channels.send(Channel.HEARTBEAT, message) or heard
        if self._told_to_suspend and self._deaf() and not self._handle.suspended:
            self._handle.suspend()
        self._flush()

    def pause(self, wanted: bool) -> None:
        if wanted == (self._told_to_suspend or self._handle.suspended):
            return
        if self._handle.suspended:
            self._handle.resume()
        elif wanted and not self._listens():
            self._handle.suspend()
            return
        if wanted != self._told_to_suspend:
            self._told_to_suspend = wanted
            self.tell(SUSPEND if wanted else RESUME)

    def end(self, message: str, grace_s: float) -> None:
        self.pause(False)
        if not self._listens():
            self._handle.stop()
            return
        self._handle.resume()  # in case another program has stopped it
        self.tell(message)
        grace_s = 0 if self._broken else grace_s
        self._grace = self._grace or asyncio.get_running_loop().call_later(grace_s, self._handle.stop)

    def tell(self, message: str) -> None:
        if _OPPOSITES.get(message) in self._queue:
            self._queue.remove(_OPPOSITES[message])
        elif message not in self._queue:
            self._queue.append(message)
        self._flush()

    def close(self) -> None:
        for timer in filter(None, (self._retry, self._grace)):
            timer.cancel()

    def _listens(self) -> bool:
        with contextlib.suppress(OSError):
            self._attached |= not self._channels.full(Channel.HEARTBEAT)
        if not self._attached and (leader := self._handle.leader):  # it may have yet to take its first heartbeat
            self._attached = any(path.endswith(f"/{FILE_NAME}") for path in processes.files_in_use(leader.pid))
        return self._attached

    def _deaf(self) -> bool:
        return self._channels.full(Channel.CONTROL) and time.monotonic() - self._sent_at > _DEAF_S

    def _flush(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._broken = False
        try:
            if self._queue and self._channels.send(Channel.CONTROL, self._queue[0]):
                del self._queue[0]
                self._sent_at = time.monotonic()
            if self._queue and not self._deaf():
                self._retry = asyncio.get_running_loop().call_later(_RETRY_S, self._flush)
        except OSError:  # the next beat tries again
            self._broken = True
