"""Reads and signals processes through /proc. Standard library only, since the guardian imports it."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    dead: bool  # a zombie holds nothing
    parent: int
    group: int
    session: int
    born: int  # tells it from a later process with the same pid
    resident_bytes: int
    virtual_bytes: int
    cpu_s: float  # with that of the children it has waited for


class Priority(NamedTuple):
    nice: int
    idle: bool = False  # it runs only when nothing else wants the core


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def children(threads: Iterable[int]) -> set[int] | None:
    """Those of these threads of ours, zombies included, or None on a kernel that does not list them."""
    try:
        return {int(pid) for thread in threads for pid in _whole(f"/proc/self/task/{thread}/children").split()}
    except OSError:
        return None


def last_pid() -> bytes:
    """It changes whenever a process or a thread is made."""
    return _contents(".", "loadavg").rpartition(b" ")[2]


def read(pid: int) -> Process | None:
    line = _contents(pid, "stat")
    if not line:
        return None
    fields = line[line.rindex(b")") + 2 :].split()  # the name before it may hold spaces and brackets
    # A process whose first thread has ended shows as a zombie while its other threads still run.
    dead = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
    parent, group, session = map(int, fields[1:4])
    born, virtual_bytes, pages = map(int, fields[19:22])
    cpu_s = sum(map(int, fields[11:15])) / _TICKS_A_SECOND
    return Process(pid, dead, parent, group, session, born, pages * _PAGE_BYTES, virtual_bytes, cpu_s)


def variable(pid: int, name: str) -> str | None:
    """A variable of the environment that the process started with."""
    prefix = name.encode() + b"="
    entries = _contents(pid, "environ").split(b"\0")
    return next((os.fsdecode(entry[len(prefix) :]) for entry in entries if entry.startswith(prefix)), None)


def working_folder(pid: int) -> str:
    """Empty unless the process is this user's."""
    try:
        return _link(pid, "cwd") if os.stat(f"/proc/{pid}").st_uid == os.geteuid() else ""
    except OSError:
        return ""


def programs(pid: int) -> list[str]:
    """Its executable, and the script that it was started as, if any. That path may be relative."""
    name = _contents(pid, "comm").removesuffix(b"\n")  # the first 15 bytes of the name of the file that was started
    words = _contents(pid, "cmdline").split(b"\0")[1:3]
    return [_link(pid, "exe"), *(os.fsdecode(word) for word in words if name and os.path.basename(word)[:15] == name)]


def files_in_use(pid: int) -> set[str]:
    """Those that it has mapped, or open for writing."""
    paths = {os.fsdecode(line.split(maxsplit=5)[-1]) for line in _contents(pid, "maps").splitlines()}
    with contextlib.suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.lstat(f"/proc/{pid}/fd/{fd}").st_mode & stat.S_IWUSR:
                    paths.add(_link(pid, f"fd/{fd}"))
    return paths


def _link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def _contents(pid: int | str, name: str) -> bytes:
    try:
        return _whole(f"/proc/{pid}/{name}")
    except OSError:  # it is gone, or another user's
        return b""


def _whole(path: str) -> bytes:
    file, parts = os.open(path, os.O_RDONLY), []
    try:
        while part := os.read(file, 1 << 14):
            parts.append(part)
    finally:
        os.close(file)
    return b"".join(parts)


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def send_group(group: int, number: int) -> None:
    send(-group, number)


def reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def reaped_cpu_s() -> float:
    """Of all the children that we have waited for."""
    times = os.times()
    return times.children_user + times.children_system


def take_priority(priority: Priority) -> None:
    """For this thread alone, and what it starts from now on. What we lack the right to do is left undone."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, priority.nice)
    if priority.idle:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def release_memory() -> None:
    """Give the kernel what has been freed, which glibc would keep."""
    import ctypes

    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def adopt_orphans() -> bool:
    """Become the parent of every descendant whose own parent dies, so that none leaves our tree. It may fail."""
    import ctypes

    return not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
