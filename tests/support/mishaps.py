"""Trouble for one real stoker process: SIGKILL at a chosen step, a disk that fails, a wall clock that jumps.

    mishap = mishaps()
    with mishap.on(stoker):                       # what starts inside is affected, and its children are not
        client = volunteer.start(project)
    mishap.steps()                                # ["commit /.../client.db-wal", "rename /.../out", ...] so far
    mishap.fail(errno.ENOSPC, under=folder)       # or EROFS, or EIO for syncs alone; until mishap.mend()
    mishap.move_clock(-86400)                     # seconds from the true time

    for step, after in kill_points(len(mishap.steps()), sample=6):
        with mishaps(step, after).on(stoker): ...

Steps count from 1, in the order of tests/doubles/mishap.c. A run with fewer steps than the chosen one is not killed.
"""

import contextlib
import os
import random
import struct
from pathlib import Path

import pytest

from tests.doubles.build import build_mishap

_KILL, _ERROR, _CLOCK, _UNDER, _END = 0, 16, 24, 32, 32 + 4096  # in `struct orders`


class Mishap:
    def __init__(self, library: Path, folder: Path, step: int = 0, after: bool = False) -> None:
        self._folder = folder
        self.env = {"LD_PRELOAD": str(library), "MISHAP": str(folder)}
        (folder / "orders").write_bytes(bytes(_END))
        self.kill_at(step, after)

    @contextlib.contextmanager
    def on(self, stoker):
        stoker.env |= self.env
        try:
            yield self
        finally:
            for name in self.env:
                del stoker.env[name]

    def steps(self) -> list[str]:
        """Of the process that started last."""
        path = self._folder / "steps"
        return path.read_text().splitlines() if path.exists() else []

    def kill_at(self, step: int, after: bool = False) -> None:
        self._order(_KILL, struct.pack("qq", step, after))

    def fail(self, error: int, under: Path) -> None:
        self._order(_UNDER, bytes(under.resolve()) + b"\0")
        self._order(_ERROR, struct.pack("q", error))

    def mend(self) -> None:
        self._order(_ERROR, struct.pack("q", 0))

    def move_clock(self, seconds: int) -> None:
        self._order(_CLOCK, struct.pack("q", seconds))

    def _order(self, at: int, data: bytes) -> None:
        with (self._folder / "orders").open("r+b", buffering=0) as file:
            os.pwrite(file.fileno(), data, at)


def kill_points(steps: int, sample: int) -> list[tuple[int, bool]]:
    """A seeded sample of (step, after). CRASH_POINTS=all takes every one, and CRASH_SEED another sample."""
    points = [(step, after) for step in range(1, steps + 1) for after in (False, True)]
    if os.environ.get("CRASH_POINTS") == "all":
        return points
    return sorted(seeded().sample(points, min(sample, len(points))))


def seeded() -> random.Random:
    return random.Random(int(os.environ.get("CRASH_SEED", "1")))


@pytest.fixture(scope="session")
def mishap_library(tmp_path_factory) -> Path:
    return build_mishap(tmp_path_factory.mktemp("mishap-library"))


@pytest.fixture
def mishaps(mishap_library, tmp_path_factory):
    """Makes a Mishap: `mishaps()` kills nothing, and `mishaps(3, after=True)` kills just after the third step."""
    return lambda step=0, after=False: Mishap(mishap_library, tmp_path_factory.mktemp("mishap"), step, after)
