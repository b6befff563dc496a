"""The descendants of this process. Whoever adopts orphans has in its tree all that it ever started."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Collection

from stoker._system import processes
from stoker._system.orphans import end_all
from stoker._system.processes import Process

_LINGER_S = 0.25


class Tree:
    def __init__(self) -> None:
        processes.adopt_orphans()
        self._foreign: set[int] = set()

    def members(self) -> list[Process]:
        """A foreign process never becomes ours, so it is read only once."""
        present = processes.pids() - {os.getpid()}
        self._foreign &= present
        unknown = {pid: process for pid in present - self._foreign if (process := processes.read(pid))}
        found: dict[int, Process] = {}
        while children := [each for each in unknown.values() if each.parent in found or each.parent == os.getpid()]:
            found.update({child.pid: unknown.pop(child.pid) for child in children})
        # One whose parent died while we read is still in doubt.
        while strangers := {pid for pid, each in unknown.items() if each.parent in self._foreign or not each.parent}:
            self._foreign |= strangers
            unknown = {pid: each for pid, each in unknown.items() if pid not in strangers}
        return list(found.values())

    def living(self) -> set[int]:
        return {process.pid for process in self.members() if not process.dead}

    def cpu_s(self) -> float:
        return processes.reaped_cpu_s() + sum(process.cpu_s for process in self.members())

    def signal_all(self, number: signal.Signals, but: Collection[int]) -> None:
        told = set(but)
        while new := self.living() - told:  # one may have forked meanwhile
            for pid in new:
                processes.send(pid, number)
            told |= new
            if number != signal.SIGSTOP:
                return

    def end(self) -> None:
        """SIGTERM, and SIGKILL 5 s later."""
        end_all(self.living)

    def end_leftovers(self) -> None:
        """What a job leaves behind gets a moment to finish, as a pipe into `tee` needs."""
        until = time.monotonic() + _LINGER_S
        while self.living() and time.monotonic() < until:
            time.sleep(0.01)
        self.end()
