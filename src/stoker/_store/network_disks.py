"""Keeps a SQLite database on a network disk to one machine at a time.

Connections find each other's commits through shared memory, so one on a second machine would read stale pages, and
could damage the file. Each connection therefore shares a lock on a file beside it, which names their machine.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from stoker._model.errors import StateError

_MOUNTS = Path("/proc/self/mountinfo")
_BOOT = Path("/proc/sys/kernel/random/boot_id")  # unlike a host's name, it is the same in every container
KINDS = {"nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "fuse.glusterfs"}


@contextlib.contextmanager
def one_machine(database: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # SQLite will say what is wrong with the folder or its locks
            if _is_shared(database.parent):
                fd = os.open(f"{database}-machine", os.O_RDWR | os.O_CREAT, 0o666)
                stack.callback(os.close, fd)
                _join(fd, database)
        yield


def _join(fd: int, database: Path) -> None:
    boot = _BOOT.read_text().strip()
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.pwrite(fd, f"{boot} {os.uname().nodename}".encode().ljust(128), 0)
    fcntl.flock(fd, fcntl.LOCK_SH)
    holder, _, name = os.pread(fd, 128, 0).decode(errors="replace").strip().partition(" ")
    if holder and holder != boot:
        raise StateError(
            f"{database} is on a network disk and in use on the machine {name!a}. SQLite cannot share it between"
            " machines, so run this command there, or when that has ended."
        )


def _is_shared(folder: Path) -> bool:
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.partition(" - ") for line in _MOUNTS.read_text(errors="replace").splitlines())
    return any(mount.split()[2] == number and source.split()[0] in KINDS for mount, _, source in mounts if source)
