"""The folder that an app runs in.

The app may have left anything there. So no link is followed out of it, nothing is read that is not a plain file, and
each file that we write takes the place of whatever had its name.
"""

import errno
import os
import shutil
import stat
from pathlib import Path

from stoker._abi.markup import decode
from stoker._system.files import remove_tree, replacing, unlock_tree

INIT_DATA = "init_data.xml"
STDERR = "stderr.txt"
LOCK = "boinc_lockfile"
FINISHED = "boinc_finish_called"
TEMPORARY_EXIT = "boinc_temporary_exit"
TASK_STATE = "boinc_task_state.xml"


class Slot:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self, prefix: str = "") -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.path) if name.startswith(prefix))
        except OSError:
            return []

    def has(self, name: str) -> bool:
        """Whether anything has this name, if only a broken link."""
        return os.path.lexists(f"{self.path}/{name}")

    def file(self, name: str) -> Path | None:
        """The plain file in the slot that this name leads to."""
        return Path(found) if (found := self._find(name)) else None

    def read(self, name: str, last_bytes: int = 4096) -> str | None:
        if (path := self._find(name)) is None:
            return None
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            return decode(os.pread(fd, last_bytes, max(0, os.fstat(fd).st_size - last_bytes)))
        finally:
            os.close(fd)

    def write(self, name: str, text: str, mode: int = 0o666) -> None:
        with replacing(self.place(name), mode, durable=False) as file:
            file.write(text.encode())

    def place(self, name: str) -> Path:
        """Where to make an entry of this name. Its folders are made."""
        if "/" not in name:
            return self.path / name
        folder = self._within(os.path.dirname(name))
        if folder is None:
            raise OSError(errno.ELOOP, "a link leads out of the slot", name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder / os.path.basename(name)

    def remove(self, *names: str) -> None:
        for name in names:
            try:
                os.unlink(f"{self.path}/{name}")
            except FileNotFoundError:
                pass
            except IsADirectoryError:
                remove_tree(self.path / name)

    def empty(self) -> None:
        unlock_tree(self.path)
        self.remove(*self.names())

    def size(self) -> int:
        return sum(size_of(f"{root}/{name}") for root, _, names in os.walk(self.path) for name in names)

    def _find(self, name: str) -> Path | str | None:
        if "/" not in name and is_plain(path := f"{self.path}/{name}"):
            return path
        found = self._within(name) if self.has(name) else None
        return found if found and is_plain(found) else None

    def _within(self, name: str) -> Path | None:
        path = Path(os.path.realpath(self.path / name))
        return path if path.is_relative_to(os.path.realpath(self.path)) else None


def is_plain(path: Path | str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def size_of(path: Path | str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0


def copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target, source.stat().st_mode & 0o777 | 0o600) as file:
        shutil.copyfileobj(original, file)


def move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, target)
        source.unlink()
