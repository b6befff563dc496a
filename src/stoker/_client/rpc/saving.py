"""Replaces a file of the user's, keeping its mode, its owner and any link that leads to it."""

import errno
import os
import stat
from pathlib import Path

from stoker._system.files import write_whole


def save(path: Path, data: bytes, new_mode: int = 0o644) -> None:
    """In one step where that can be done. Debian lets the client write to its files in /etc, but not replace them."""
    target = Path(os.path.realpath(path))
    try:
        old = target.stat()
    except FileNotFoundError:
        write_whole(target, data, new_mode)
        return
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    if (old.st_uid, old.st_gid) == (os.geteuid(), os.getegid()) and os.access(target.parent, os.W_OK):
        write_whole(target, data, stat.S_IMODE(old.st_mode))
        target.chmod(stat.S_IMODE(old.st_mode))  # the umask has had its say
        return
    with target.open("r+b", buffering=0) as file:
        os.posix_fallocate(file.fileno(), 0, len(data))  # so that a full disk fails before anything is changed
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())
