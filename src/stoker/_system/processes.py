"""Reads and signals processes through /proc. Standard library only, since the guardian imports it."""

import contextlib
import os
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    pid: int
    dead: bool  # a zombie holds nothing
    parent: int
    group: int
    session: int
    born: int  # tells it from a later process with the same pid
    resident_bytes: int


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def read(pid: int) -> Process | None:
    stat = _contents(pid, "stat")
    if not stat:
        return None
    fields = stat[stat.rindex(b")") + 2 :].split()  # the name before it may hold spaces and brackets
    # A process whose first thread has ended shows as a zombie while its other threads still run.
    dead = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1
    parent, group, session = map(int, fields[1:4])
    return Process(pid, dead, parent, group, session, int(fields[19]), int(fields[21]) * _PAGE_BYTES)


def variable(pid: int, name: str) -> str | None:
    """A variable of the environment that the process started with."""
    prefix = name.encode() + b"="
    entries = _contents(pid, "environ").split(b"\0")
    return next((os.fsdecode(entry[len(prefix) :]) for entry in entries if entry.startswith(prefix)), None)


def _contents(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:  # it is gone, or another user's
        return b""


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def send_group(group: int, number: int) -> None:
    send(-group, number)


def reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies, so that none leaves our tree."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
