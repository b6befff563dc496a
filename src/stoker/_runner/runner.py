"""Runs each task in a session and process group of its own, and says when all its processes are gone.

Exits are heard through SIGCHLD, which unlike a pidfd works on the kernels and Python builds of older GPU servers.
"""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from stoker._model.work import Exit, TaskId
from stoker._runner.family import Family, Other
from stoker._system import processes
from stoker._system.orphans import GRACE_S, MARK, Guardian
from stoker._system.processes import Priority, Process

LINGER_S = 0.25  # for what a task leaves behind, such as a `tee`, to finish by itself
RECHECK_S = 0.5


class Launch(Struct, frozen=True):
    argv: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    stdout: Path
    stderr: Path
    append: bool = False  # to the two files
    priority: Priority | None = None


class Handle:
    """One attempt's processes. It can be stopped or suspended before it has started."""

    def __init__(self, task: TaskId, mark: str, family: Family) -> None:
        self.task = task
        self.mark = mark
        self.leader: subprocess.Popen[bytes] | None = None
        self.gone = asyncio.Event()
        self.stopped = False
        self.suspended = False
        self.start_error: OSError | None = None
        self.cpu_s = 0.0  # once the leader has exited: its CPU time, with that of the children it waited for
        self._family = family
        self._timer: asyncio.TimerHandle | None = None
        self._terminating = False

    def suspend(self) -> None:
        self.suspended = True
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.suspended = False
        self._signal(signal.SIGCONT)

    def stop(self) -> None:
        """SIGTERM now, and SIGKILL for whatever is left after the grace period."""
        self._note_stop()
        self._terminate()

    def kill(self) -> None:
        self._note_stop()
        self._terminating = True
        self._signal(signal.SIGKILL)
        self._after(RECHECK_S, self.kill)

    def exited(self) -> bool:
        """Whether the leader has."""
        if self.leader is None:
            return False
        if self.leader.returncode is None:
            before = processes.reaped_cpu_s()
            if self.leader.poll() is None:
                return False
            self.cpu_s = processes.reaped_cpu_s() - before
        return True

    def catch_up(self) -> None:
        """Called when the leader has started, to carry out what was asked before."""
        if self.stopped:
            self.kill()
        elif self.suspended:
            self.suspend()

    def settle(self) -> None:
        """Called when the leader has exited, and again until nothing of the task is left."""
        if not self._family.living(self.mark):
            self.gone.set()
            if self._timer:
                self._timer.cancel()
        elif self._timer is None:
            self._after(LINGER_S, self._terminate)

    def _note_stop(self) -> None:
        if not self.exited():  # work that has just ended by itself still counts
            self.stopped = True

    def _terminate(self) -> None:
        if not self._terminating:
            self._terminating = True
            self._signal(signal.SIGTERM, signal.SIGCONT)
            self._after(GRACE_S, self.kill)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        if self.leader and not self.gone.is_set():
            self._timer = asyncio.get_running_loop().call_later(seconds, action)

    def _signal(self, *numbers: int) -> None:
        if self.leader is None or self.gone.is_set():
            return
        self._family.refresh()
        living = self._family.living(self.mark)
        group = self.leader.pid
        for number in numbers:
            if any(process.group == group for process in living):
                processes.send_group(group, number)
            for process in living:
                if process.group != group:
                    processes.send(process.pid, number)
        if not living and self.exited():
            self.settle()


class Runner:
    """Use it from the main thread's event loop."""

    def __init__(self, mark: str) -> None:
        self.mark = f"{mark}{os.urandom(4).hex()}:"
        self._guardian = Guardian(self.mark)
        self._family = Family(self._guardian.pid)
        self._running: dict[str, Handle] = {}
        self._starters: dict[Priority, ThreadPoolExecutor] = {}
        self._count = 0
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._child_exited)

    def prepare(self, task: TaskId) -> Handle:
        self._count += 1
        return Handle(task, f"{self.mark}{self._count}", self._family)

    async def run(self, handle: Handle, launch: Launch) -> Exit:
        """Raises OSError if the log files cannot be made."""
        if handle.stopped:
            return Exit(stopped=True)
        mode = "ab" if launch.append else "wb"
        with launch.stdout.open(mode, buffering=0) as stdout, launch.stderr.open(mode, buffering=0) as stderr:

            def start() -> subprocess.Popen[bytes]:
                return subprocess.Popen(
                    launch.argv,
                    cwd=launch.cwd,
                    env={**launch.environment, MARK: handle.mark},
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )

            try:
                leader = handle.leader = await self._start_at(launch.priority, start) if launch.priority else start()
            except OSError as error:
                handle.start_error = error
                return Exit(127, f"could not start {error.filename or launch.argv[0]}: {error.strerror}")
        self._guardian.watch(leader.pid)
        self._family.found(handle.mark, leader.pid)
        self._running[handle.mark] = handle
        handle.catch_up()
        if handle.exited():  # its SIGCHLD may have come before we knew of it
            self._child_exited()
        await handle.gone.wait()
        del self._running[handle.mark]
        self._family.forget(handle.mark, leader.pid)
        self._guardian.forget(leader.pid)
        return Exit(leader.wait(), stopped=handle.stopped)

    def survey(self) -> dict[TaskId, int]:
        """Reap what has died, and return the RAM that each task occupies."""
        return {task: sum(process.resident_bytes for process in living) for task, living in self.census().items()}

    def census(self) -> dict[TaskId, list[Process]]:
        """Reap what has died, and return each task's processes."""
        self._family.glance()
        self._family.living(Other.STRAY)
        return {handle.task: self._family.living(mark) for mark, handle in self._running.items()}

    def owners(self, pids: Iterable[int]) -> dict[int, TaskId | None]:
        """The task of each pid, or None for another program's. Pids that we cannot place are left out."""
        self._family.glance()
        owners: dict[int, TaskId | None] = {}
        for pid in pids:
            owner = self._family.owner(pid)
            if isinstance(owner, str) and owner in self._running:
                owners[pid] = self._running[owner].task
            elif owner in (Other.FOREIGN, Other.STRAY):
                owners[pid] = None
        return owners

    def close(self) -> None:
        """Kill whatever is left."""
        asyncio.get_running_loop().remove_signal_handler(signal.SIGCHLD)
        for handle in self._running.values():
            handle.kill()
        self._family.refresh()
        for process in self._family.living(Other.STRAY):
            processes.send(process.pid, signal.SIGKILL)
        for threads in self._starters.values():
            threads.shutdown(wait=False)
        self._guardian.close()

    async def _start_at(
        self, priority: Priority, start: Callable[[], subprocess.Popen[bytes]]
    ) -> subprocess.Popen[bytes]:
        """A process inherits its priority from the thread that starts it, which cannot take its own back."""
        if priority not in self._starters:
            self._starters[priority] = ThreadPoolExecutor(initializer=self._become_starter, initargs=(priority,))
        self._family.starting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._starters[priority], start)
        finally:
            self._family.starting -= 1

    def _become_starter(self, priority: Priority) -> None:
        self._family.add_starter(threading.get_native_id())
        processes.take_priority(priority)

    def _child_exited(self) -> None:
        ending = [handle for handle in self._running.values() if handle.exited()]
        if ending:
            self._family.after_exit()
        for handle in ending:
            handle.settle()
