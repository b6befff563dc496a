"""Speaks the app interface on behalf of a process that need not know of it.

The process that the client started forks twice. It stays behind as the supervisor, which reports to the client and
obeys it. Its child, the keeper, ends the work when it is told to or when the supervisor dies; if the keeper dies, the
supervisor does that. The grandchild does the work, and its exit status is the task's.

The work tells of progress and checkpoints by files in the state folder, and is told to quit by SIGTERM.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from stoker._abi.channels import ABORT, QUIT, RESUME, SUSPEND, Channel, Channels, amount
from stoker._abi.markup import leaves
from stoker._system import processes
from stoker._system.files import Lock, write_whole
from stoker.app._slot import CHECKPOINT, PROGRESS, STATE_VARIABLE, InitData, state_folder
from stoker.app._tree import Tree

_ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_WATCHED = (*_ENDINGS, signal.SIGCHLD)
_POLL_S = 0.1
_REPORT_S = 1.0
_SILENCE_S = 30.0  # after which a client whose pid we were not told is taken for dead
_LOCK_WAIT_S = 15.0  # an earlier start needs 5 s to end
_ABORTED = 194


def supervise(slot: Path, init: InitData, last_words: Callable[[Path], None] | None = None) -> Path:
    """Returns the state folder, in the process that is to do the work. `last_words` gets it too, at the very end."""
    channels = Channels.attach(slot)
    _take_lock(slot)
    state = state_folder(slot)
    supervisor = _Supervisor(slot, state, init, channels)
    os.environ[STATE_VARIABLE] = str(state)
    sys.stdout.flush()
    sys.stderr.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    parent = os.getpid()
    if keeper := os.fork():
        supervisor.run(keeper, last_words)
    channels.close()
    os.setpgid(0, 0)  # not a session, in which the kernel's autogroups would undo the client's low priority
    tree = Tree()
    if worker := os.fork():
        os._exit(_keep(worker, parent, tree))
    os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _WATCHED)
    return state


def exit_status(waited: int) -> int:
    """As a shell gives it."""
    return 128 + os.WTERMSIG(waited) if os.WIFSIGNALED(waited) else os.WEXITSTATUS(waited)


def _take_lock(slot: Path) -> None:
    """The keeper inherits it, so it is held until the work has ended."""
    until = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < until:
        with contextlib.suppress(BlockingIOError):
            Lock(slot / "boinc_lockfile")
            return
    write_whole(slot / "boinc_temporary_exit", b"60\nAn earlier start of this task is still running\n")
    os._exit(0)


class Signals:
    """Lets a process sleep until one of these signals comes."""

    def __init__(self, *numbers: signal.Signals) -> None:
        self._fd, end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(end, warn_on_full_buffer=False)
        for number in numbers:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)

    def wait(self, seconds: float) -> set[int]:
        return set(os.read(self._fd, 4096)) if select.select([self._fd], [], [], seconds)[0] else set()


def reap(child: int) -> int | None:
    """Its status, if it has ended. The orphans that we adopted are reaped too."""
    status = None
    with contextlib.suppress(ChildProcessError):
        while (waited := os.waitpid(-1, os.WNOHANG))[0]:
            if waited[0] == child:
                status = exit_status(waited[1])
    return status


def _keep(worker: int, supervisor: int, tree: Tree) -> int:
    signals = Signals(*_WATCHED)
    while (status := reap(worker)) is None:
        if signals.wait(2 * _POLL_S).intersection(_ENDINGS) or os.getppid() != supervisor:
            tree.end()
            reap(worker)
            return 128 + signal.SIGTERM
    tree.end_leftovers()
    reap(worker)
    return status


class _Supervisor:
    def __init__(self, slot: Path, state: Path, init: InitData, channels: Channels) -> None:
        self._slot, self._state, self._init, self._channels = slot, state, init, channels
        self._tree = Tree()
        self._client = processes.read(init.client_pid) if init.client_pid else None
        self._cpu_s = self._saved_cpu_s = init.cpu_s
        self._checkpoint = self._checkpoint_stamp()
        self._silent_s = 0.0
        self._order: str | None = None  # QUIT or ABORT
        self._signal: int | None = None

    def run(self, keeper: int, last_words: Callable[[Path], None] | None) -> NoReturn:
        status = self._watch(keeper)
        self._tree.end()
        self._report()
        if self._signal is not None:  # a client starts a task again that was ended from outside
            signal.signal(self._signal, signal.SIG_DFL)
            signal.raise_signal(self._signal)
        if self._order == QUIT:
            os._exit(0)
        if last_words:
            last_words(self._state)
        if self._order == ABORT:
            os._exit(_ABORTED)
        write_whole(self._slot / "boinc_finish_called", b"%d\n" % status, durable=False)
        os._exit(status)

    def _watch(self, keeper: int) -> int:
        signals, report_at, told = Signals(*_WATCHED), 0.0, False
        while True:
            self._signal = next(iter(signals.wait(_POLL_S).intersection(_ENDINGS)), self._signal)
            if (status := reap(keeper)) is not None:
                return status
            self._obey(self._channels.receive(Channel.CONTROL) or "", keeper)
            if not self._order and self._client_is_gone():
                print("stoker: the client has gone, so the task stops", file=sys.stderr, flush=True)
                self._order = QUIT
            if (self._order or self._signal) and not told:
                told = True
                processes.send(keeper, signal.SIGTERM)
                processes.send(keeper, signal.SIGCONT)
            if time.monotonic() >= report_at:
                report_at = time.monotonic() + _REPORT_S
                self._report()

    def _obey(self, message: str, keeper: int) -> None:
        if ABORT in message or (QUIT in message and not self._order):
            self._order = ABORT if ABORT in message else QUIT
        elif RESUME in message:
            self._tree.signal_all(signal.SIGCONT, but=[keeper])
        elif SUSPEND in message and not (self._order or self._signal):
            self._tree.signal_all(signal.SIGSTOP, but=[keeper])

    def _client_is_gone(self) -> bool:
        """Silence is counted in polls, since the clock runs on while we are stopped."""
        self._silent_s = 0.0 if self._channels.receive(Channel.HEARTBEAT) else self._silent_s + _POLL_S
        if self._client is None:
            return self._silent_s > _SILENCE_S
        now = processes.read(self._client.pid)
        return now is None or now.dead or now.born != self._client.born

    def _report(self) -> None:
        self._cpu_s = max(self._cpu_s, self._init.cpu_s + self._tree.cpu_s())
        if (stamp := self._checkpoint_stamp()) not in (self._checkpoint, None):
            self._checkpoint = stamp
            # A client learns of a checkpoint only by a change in this figure.
            self._cpu_s = self._saved_cpu_s = max(self._cpu_s, self._saved_cpu_s + 0.001)
        fraction = 0.0
        with contextlib.suppress(OSError):
            fraction = amount((self._state / PROGRESS).read_text(errors="replace"))
        self._channels.receive(Channel.STATUS)  # one that was never read is out of date
        report = leaves(current_cpu_time=self._cpu_s, checkpoint_cpu_time=self._saved_cpu_s, fraction_done=fraction)
        self._channels.send(Channel.STATUS, report)

    def _checkpoint_stamp(self) -> tuple[int, int] | None:
        try:
            facts = (self._state / CHECKPOINT).stat()
        except OSError:
            return None
        return facts.st_ino, facts.st_mtime_ns
