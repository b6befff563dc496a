"""A job's side of the app interface. It shares a state folder with the supervisor, which speaks to the client."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import sys
import threading
import time
from pathlib import Path

from stoker._abi.channels import FILE_NAME, NEW_TRICKLE_UP, Channel, Channels
from stoker._abi.markup import leaf
from stoker._system.files import write_whole
from stoker.app._slot import CHECKPOINT, INIT_DATA, PROGRESS, STATE_VARIABLE, InitData, resolve

_GRACE_S = 5.0


class Task:
    """The job that this process works on. `start` makes it."""

    standalone: bool
    """No client is listening: the job runs under `stoker run`, or by hand."""
    device: int | None
    """The number of its first card, as its GPU library counts them. None if it was given none."""
    threads: int
    """How many cores it may use."""

    def __init__(self, state: Path | None) -> None:
        init = InitData.read(state.parent) if state else InitData()
        self._state = state
        self._native = state is not None and "STOKER_VARIANT" not in os.environ
        chosen = os.environ.get("STOKER_CHECKPOINT")
        self._checkpoint = state / CHECKPOINT if state else Path(chosen).absolute() if chosen else None
        self._period_s = init.checkpoint_period_s
        self._saved_at = time.monotonic()
        self._progress = os.open(state / PROGRESS, os.O_WRONLY | os.O_CREAT, 0o666) if state else None
        self._quit_requested = False
        self.standalone = state is None
        self.device = init.gpu_number if self._native else _first_device()
        self.threads = init.threads if state else int(os.environ.get("STOKER_THREADS") or os.cpu_count() or 1)

    def path(self, name: str) -> Path:
        """Where to read or write the file of this logical name."""
        if self._state is None or not self._native:
            return Path(name)
        return self._state.parent / resolve(self._state.parent / name)

    def progress(self, fraction: float) -> None:
        """Says how much of the job is done, from 0 to 1. It is cheap enough for an inner loop."""
        if self._progress is not None:
            os.pwrite(self._progress, b"%.9f" % min(max(0.0, fraction), 1.0), 0)

    @property
    def checkpoint_due(self) -> bool:
        """Whether to `save` now: the volunteer's interval has passed, or the job is about to be stopped."""
        waited = time.monotonic() - self._saved_at >= self._period_s
        return self._checkpoint is not None and (waited or self._quit_requested)

    def save(self, state: bytes) -> None:
        """Keeps what the job needs to go on from here. A crash leaves the old checkpoint or the new one."""
        if self._checkpoint is not None:
            write_whole(self._checkpoint, state)
        self._saved_at = time.monotonic()

    def load(self) -> bytes | None:
        """What was saved last, or None on a fresh start."""
        return self._checkpoint.read_bytes() if self._checkpoint and self._checkpoint.exists() else None

    @property
    def quit_requested(self) -> bool:
        """Whether the job must stop. It has 5 s to save and exit, and does not count as done, whatever its status."""
        return self._quit_requested

    def trickle_up(self, variety: str, text: str) -> bool:
        """Sends a message to the project. False if no client is listening, or it has yet to take the last one."""
        if self._state is None or (path := self._state.parent / "trickle_up.xml").exists():
            return False
        write_whole(path, f"{leaf('variety', variety)}{text}\n".encode())
        with contextlib.closing(Channels.attach(path.parent)) as channels:
            channels.send(Channel.TRICKLE_UP, NEW_TRICKLE_UP)
        return True

    def trickles_down(self) -> list[str]:
        """The messages that the project has sent since the last call, the oldest first."""
        paths = sorted(self._state.parent.glob("trickle_down_*")) if self._state else []
        messages = [path.read_text("utf-8", "replace") for path in paths]
        for path in paths:
            path.unlink()
        return messages

    def _on_term(self, *_: object) -> None:
        if not self._quit_requested:
            self._quit_requested = True
            atexit.register(_die_of_term)
            timer = threading.Timer(_GRACE_S, os.kill, (os.getpid(), signal.SIGKILL))
            timer.daemon = True
            timer.start()


@functools.lru_cache(maxsize=None)
def start() -> Task:
    """Call it first, in the main thread. In a native app it forks, so no thread or GPU may be in use yet."""
    slot, state = Path.cwd(), os.environ.get(STATE_VARIABLE)
    if not state and (slot / INIT_DATA).exists() and (slot / FILE_NAME).exists():
        from stoker.app._supervisor import supervise

        os.environ.pop("STOKER_VARIANT", None)
        state = str(supervise(slot, InitData.read(slot)))
    task = Task(Path(state) if state else None)
    signal.signal(signal.SIGTERM, task._on_term)
    # A worker that a pool has forked must still die when the pool ends it.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    return task


def _first_device() -> int | None:
    """The other cards are hidden. Declared accelerators cannot be."""
    if numbers := os.environ.get("STOKER_ACCELERATORS"):
        return int(numbers.partition(",")[0])
    return 0 if os.environ.get("STOKER_DEVICES") else None


def _die_of_term() -> None:
    """So that nobody takes an early exit for success."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)
