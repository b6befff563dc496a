"""Probe processes: starting them, talking to them under a time limit, and ending them."""

import asyncio
import contextlib
import functools
import importlib.util
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

T = TypeVar("T")

# The paths go last, so that nothing in them can stand in for the standard library.
_BOOT = "import sys; sys.path += sys.argv[3:]; from _probe.main import main; main(sys.argv[1], int(sys.argv[2]))"
_EXIT_WAIT_S = 2.0


class ProbeError(Exception):
    """A probe gave no answer. The message is a clause for the user."""


class Refused(ProbeError):
    """The driver reported an error, and the probe can take another question."""


class NotInstalled(Refused):
    pass


class TimedOut(ProbeError):
    pass


class _Reply(msgspec.Struct):
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None
    absent: bool = False


class Child:
    """One probe. It talks over a socket of its own, since drivers print to the standard streams."""

    def __init__(self, backend: str, environ: Mapping[str, str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _BOOT, backend, str(theirs.fileno()), *_import_paths()],
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    process_group=0,
                )
            except OSError:
                self._socket.close()
                raise
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._news = asyncio.Event()
        self.is_open = True
        self.keys: list[str] = []
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._take_data)

    def send(self, verb: str, keys: Sequence[str]) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a dead child
            self._socket.sendall("".join(f"{verb} {key}\n" for key in keys).encode())

    async def receive(self, shape: type[T], limit_s: float) -> T:
        """The next answer. After any error but `Refused`, the child has been ended."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limit_s):
                while self.is_open and not self._lines:
                    self._news.clear()
                    await self._news.wait()
        if self.is_open and not self._lines:
            self._take_data()  # if it was this process that stood still, the answer is waiting
        if self._lines:
            return _decode(self._lines.popleft(), shape)
        if self.is_open:
            self.end()
            raise TimedOut(f"the driver did not answer in {limit_s:.3g} s")
        await self.gone()
        status = self._process.returncode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ProbeError(f"the driver crashed its probe ({cause})")

    def end(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self._news.set()
        with contextlib.suppress(ProcessLookupError):  # not yet reaped, so the group's number is still ours
            os.killpg(self._process.pid, signal.SIGKILL)
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def is_gone(self) -> bool:
        return not self.is_open and self._process.poll() is not None

    async def gone(self) -> None:
        """Wait for an ended child, but not for ever: one that is stuck in the kernel outlives SIGKILL."""
        deadline, pause_s = self._loop.time() + _EXIT_WAIT_S, 0.001
        while not self.is_gone() and self._loop.time() < deadline:
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, 0.1)

    def _take_data(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.end()
            return
        *lines, self._partial = (self._partial + data).split(b"\n")
        self._lines.extend(lines)
        self._news.set()


def _decode(line: bytes, shape: type[T]) -> T:
    try:
        reply = msgspec.json.decode(line, type=_Reply)
        if reply.error is None:
            return msgspec.json.decode(reply.value, type=shape)
    except msgspec.DecodeError as error:
        raise Refused(f"the driver's answer made no sense ({error})") from error
    raise (NotInstalled if reply.absent else Refused)(reply.error)


@functools.cache
def _import_paths() -> list[str]:
    bindings = importlib.util.find_spec("pynvml")
    if bindings is None or bindings.origin is None:
        return [os.path.dirname(__file__)]
    folder = os.path.dirname(bindings.origin)
    return [os.path.dirname(__file__), os.path.dirname(folder) if bindings.submodule_search_locations else folder]
