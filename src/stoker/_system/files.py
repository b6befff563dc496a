"""Locks, hashes, safe reads and writes, removal and socket addresses."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

LARGE_FILE_BYTES = 16 << 20  # from here on a file that every job gets is linked to where it lies, not copied
DRAFT = ".stoker_part_"
_CHUNK_BYTES = 1 << 18


class Lock:
    """Held by one process at a time, and dropped by the kernel when that process dies."""

    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError if another process holds it."""
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            self._acquire()
        except OSError:
            os.close(self._fd)
            raise
        facts = os.fstat(self._fd)
        self.identity = f"{facts.st_dev}.{facts.st_ino}"  # survives a move of the folder, and differs in a copy

    def _acquire(self) -> None:
        for _ in range(10):  # `is_locked` takes the lock for an instant
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
        raise BlockingIOError

    def release(self) -> None:
        os.close(self._fd)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextlib.contextmanager
def folder_lock(path: Path, *, shared: bool) -> Iterator[None]:
    """Raises BlockingIOError at once if it cannot be had. It needs no right to write."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError) or not shared:  # where nobody can lock it, all may share it
                raise
        yield
    finally:
        os.close(fd)


def sync(path: Path) -> None:
    """Put a file's contents, or a folder's entries, on the disk."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def text_of(path: Path) -> str:
    """For the kernel's small files, of which any may be missing. Empty if it cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666, *, durable: bool = True) -> Iterator[BinaryIO]:
    """An error, a crash or a full disk leaves the old file or the new one, never a part.

    Only a crash leaves a draft beside it, whose name begins with DRAFT. Unless `durable`, a power cut may empty it.
    """
    draft = os.path.join(os.path.dirname(path), f"{DRAFT}{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    if durable:
        sync(path.parent)


def write_whole(path: Path, data: bytes, mode: int = 0o644, *, durable: bool = True) -> None:
    with replacing(path, mode, durable=durable) as file:
        file.write(data)
        if os.geteuid() == 0:  # or else a client that runs as the folder's owner could not read it
            with contextlib.suppress(PermissionError):
                os.fchown(file.fileno(), (folder := path.parent.stat()).st_uid, folder.st_gid)


def unlock_tree(path: Path) -> None:
    """Give the owner back the use of folders that a job has made read-only. Links are not followed."""
    with contextlib.suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            if ~mode & stat.S_IRWXU:
                path.chmod(mode | stat.S_IRWXU)
            for entry in list(os.scandir(path)):
                if entry.is_dir(follow_symlinks=False):
                    unlock_tree(Path(entry))


def remove_tree(path: Path) -> None:
    unlock_tree(path)
    shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """An address for the Unix socket at `path` that fits the limit of 108 bytes, however long the path is."""
    fd = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{path.name}"
    finally:
        os.close(fd)
