"""Which task each process on the machine belongs to.

A process belongs to the task whose session it is in, else to its parent's. One that has left both behind is adopted
by us, and is known by the mark in its environment. Ownership never changes, so each process is read only once.
"""

import os
import time
from enum import Enum, auto

from stoker._system import processes
from stoker._system.orphans import MARK
from stoker._system.processes import Process

_TRUSTED_S = 5


class Other(Enum):
    FOREIGN = auto()
    HELPER = auto()  # ours, but no task's
    STRAY = auto()  # some task's, but it has shed every sign of whose


Owner = str | Other  # a task's mark


class Family:
    def __init__(self, helper: int) -> None:
        self._adopts = processes.adopt_orphans()
        self._pid = os.getpid()
        self._session = os.getsid(0)
        self._sessions: dict[int, str] = {}
        self._owners: dict[int, Owner] = {self._pid: Other.HELPER, helper: Other.HELPER}
        self._members: dict[Owner, dict[int, int]] = {}  # pids, and when each was born
        self._glanced: object = None
        self._adopters = [self._pid]  # the threads to which an orphan may fall
        self.starting = 0  # leaders that another thread is starting; until they are found, they pass for strays

    def add_starter(self, thread: int) -> None:
        """An orphan falls to our first thread, or under Linux 3 perhaps to the one that started its task."""
        if os.uname().release.startswith("3."):
            self._adopters.append(thread)

    def found(self, mark: str, leader: int) -> None:
        self._sessions[leader] = mark
        self._owners.pop(leader, None)

    def forget(self, mark: str, leader: int) -> None:
        del self._sessions[leader]
        self._members.pop(mark, None)

    def owner(self, pid: int) -> Owner | None:
        return self._owners.get(pid)

    def refresh(self) -> None:
        for pid in self._members.pop(Other.STRAY, {}):  # its environment cannot be read while it execs
            self._owners.pop(pid, None)
        for _ in range(4):  # a process may fork and end while the list is read
            present = processes.pids()
            for pid in self._owners.keys() - present:
                del self._owners[pid]
            new = {self._resolve(pid) for pid in present - self._owners.keys()}
            if new <= {Other.FOREIGN, Other.HELPER}:
                return

    def glance(self) -> None:
        """A refresh, unless no pid has been given out since the last. Some sandboxes do not say, hence the limit."""
        sign = processes.last_pid(), time.monotonic() // _TRUSTED_S
        if sign != self._glanced or self._members.get(Other.STRAY):
            self._glanced = sign
            self.refresh()

    def after_exit(self) -> None:
        """A refresh, unless nothing can be left of the leaders that were reaped: it would have fallen to us."""
        children = processes.children(self._adopters) if self._adopts else None
        if children is None or any(
            self._owners.get(pid) is not Other.HELPER for pid in children - self._sessions.keys()
        ):
            self.refresh()

    def living(self, owner: Owner) -> list[Process]:
        """The owner's processes as of the last refresh. Those that have died as our children are reaped."""
        members = self._members.get(owner, {})
        living = []
        for pid, born in list(members.items()):
            process = processes.read(pid)
            if process is None or process.born != born:
                del members[pid]
                self._owners.pop(pid, None)
            elif not process.dead:
                living.append(process)
            elif process.parent == self._pid and not self._may_lead(pid, owner):  # a leader's status is its Popen's
                processes.reap(pid)
        return living

    def _may_lead(self, pid: int, owner: Owner) -> bool:
        return pid in self._sessions or (owner is Other.STRAY and self.starting > 0)

    def _resolve(self, pid: int) -> Owner | None:
        if pid in self._owners:
            return self._owners[pid]
        process = processes.read(pid)
        owner = self._owner_of(process) if process else None
        if process and owner:
            self._owners[pid] = owner
            if owner not in (Other.FOREIGN, Other.HELPER):
                self._members.setdefault(owner, {})[pid] = process.born
        return owner

    def _owner_of(self, process: Process) -> Owner | None:
        if process.session in self._sessions:
            return self._sessions[process.session]
        if process.parent != self._pid:
            inherited = self._resolve(process.parent) if process.parent else Other.FOREIGN
            # With a parent that has just died, it is read again; with one that /proc hides from us, it is foreign.
            return inherited or (None if processes.read(process.pid) != process else Other.FOREIGN)
        if process.session == self._session:
            return Other.STRAY if self.starting else Other.HELPER
        mark = processes.variable(process.pid, MARK)
        return mark if mark is not None and mark in self._sessions.values() else Other.STRAY
