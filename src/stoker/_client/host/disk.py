"""How much of the disk the client uses, and how much it may: the least that the three preferences allow."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from stoker._client.context import Context

_GB = 1 << 30  # as the stock client counts


class DiskUsage(Struct, frozen=True, kw_only=True):
    """In bytes."""

    total: float = 0.0
    free: float = 0.0
    ours: float = 0.0  # the whole data directory
    allowed: float = 0.0
    by_project: dict[str, float] = {}  # by key: its folder, and the slots of its tasks

    @property
    def full(self) -> bool:
        return self.total > 0 and self.ours >= self.allowed


class Disk:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.last = self._usage(0.0, {})  # until the first walk

    async def measure(self) -> DiskUsage:
        folder = self._context.folder
        places = {
            key: {project.folder, *(folder.slot(task.slot) for task in project.active.values())}
            for key, project in self._context.state.projects.items()
        }
        self.last = self._usage(*await asyncio.to_thread(_sizes, folder.root, places))
        return self.last

    def _usage(self, ours: float, by_project: dict[str, float]) -> DiskUsage:
        prefs = self._context.prefs
        try:
            total, _, free = shutil.disk_usage(self._context.folder.root)
        except OSError:
            return DiskUsage(ours=ours, by_project=by_project)
        limits = prefs.disk_max_used_gb * _GB, prefs.disk_max_used_pct / 100 * total
        allowed = min([ours + free - prefs.disk_min_free_gb * _GB, *(limit for limit in limits if limit > 0)])
        return DiskUsage(
            total=float(total), free=float(free), ours=ours, allowed=max(allowed, 0.0), by_project=by_project
        )


def _sizes(root: Path, places: Mapping[str, Collection[Path]]) -> tuple[float, dict[str, float]]:
    by_project = {key: float(sum(_size(path, ()) for path in paths)) for key, paths in places.items()}
    counted = {str(path) for paths in places.values() for path in paths}
    return float(_size(root, counted) + sum(by_project.values())), by_project


def _size(top: Path, left_out: Collection[str]) -> int:
    """Links below the top are not followed, and what vanishes or cannot be read counts for nothing."""
    total, folders = 0, [str(top)]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if not entry.is_dir(follow_symlinks=False):
                        total += entry.stat(follow_symlinks=False).st_size
                    elif entry.path not in left_out:
                        folders.append(entry.path)
    return total
