"""The folder that a job with files of its own runs in."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from stoker._system.files import LARGE_FILE_BYTES, sync


class Slot:
    def __init__(self, path: Path, shared: Mapping[str, Path], own: Mapping[str, Path]) -> None:
        self.path = path
        self.sources = {**shared, **own}
        self._own = own
        self._stamps: dict[str, tuple[int, int]] = {}
        self._linked: dict[str, tuple[int, int]] = {}

    def fill(self) -> None:
        """Copy the job's files in. A large one that every job gets is linked to instead."""
        self.path.mkdir(parents=True)
        for name, source in self.sources.items():
            target = self.path / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if name not in self._own and source.stat().st_size >= LARGE_FILE_BYTES:
                target.symlink_to(source)
                self._linked[name] = _stamp(source.resolve())
            else:
                shutil.copy(source, target)
            self._stamps[name] = _stamp(target)

    def missing(self, outputs: Sequence[str]) -> list[str]:
        return [pattern for pattern in outputs if not self._matches(pattern)]

    def changed_originals(self) -> list[str]:
        return [name for name, stamp in self._linked.items() if _stamp(self.sources[name].resolve()) != stamp]

    def set_aside(self, folder: Path) -> None:
        """Keep the folder for a post-mortem, with a link in place of a large input."""
        for name, source in self._own.items():
            if name in self._stamps and not self._written(name) and self._stamps[name][0] >= LARGE_FILE_BYTES:
                (self.path / name).unlink()
                (self.path / name).symlink_to(source)
        folder.parent.mkdir(parents=True, exist_ok=True)
        self.path.rename(folder)

    def keep(self, outputs: Sequence[str] | None, folder: Path) -> None:
        """Move the outputs to an empty folder, and onto the disk. With none named, keep all that the job wrote."""
        if outputs is None:
            names = [name for name in self._files_in(".") if self._written(name)]
        else:
            names = [name for pattern in outputs for match in self._matches(pattern) for name in self._files_in(match)]
        moves = []
        for name in dict.fromkeys(names):
            source, target = self.path / name, folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.resolve() == self.path.resolve() / name:
                moves.append((source, target))
            else:  # reached through a link: the file is not ours to take, and the link would dangle
                sync(Path(shutil.copy(source, target)))
        for source, _ in moves:  # first, so that one that cannot be read leaves them all in place
            sync(source)
        for source, target in moves:
            source.rename(target)
        for path in (*(path for path in folder.rglob("*") if path.is_dir()), folder, folder.parent):
            sync(path)

    def _matches(self, pattern: str) -> list[str]:
        if os.path.isabs(pattern) or ".." in Path(pattern).parts:  # a parameter's value cannot lead out of the folder
            return []
        if os.path.exists(self.path / pattern):
            return [pattern]
        top = os.path.join(self.path, "")
        found = glob.glob(glob.escape(top) + pattern, recursive=True)
        return [path[len(top) :] for path in found if path != top and os.path.exists(path)]

    def _files_in(self, name: str) -> list[str]:
        top = self.path / name
        paths = [Path(root, file) for root, _, files in os.walk(top) for file in files] if top.is_dir() else [top]
        return [str(path.relative_to(self.path)) for path in paths if path.is_file()]

    def _written(self, name: str) -> bool:
        return "__pycache__" not in Path(name).parts and self._stamps.get(name) != _stamp(self.path / name)


def _stamp(path: Path) -> tuple[int, int]:
    try:
        stat = path.lstat()
    except OSError:
        return -1, -1
    return stat.st_size, stat.st_mtime_ns
