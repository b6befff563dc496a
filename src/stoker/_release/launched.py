"""The signed files by which a plain command runs on a volunteer's machine."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stoker._model.batch import Batch, Program, Work

PLATFORMS = ("x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu")
API_VERSION = "7.4.0"  # only below 7.5 does a stock client name every card of a task


class Source(NamedTuple):
    name: str  # in the slot
    content: Path | bytes
    main: bool = False  # and so executable
    copy: bool = False


class Shape(NamedTuple):
    """What all jobs of a batch have in common. It is signed, and a host refuses a job of another shape."""

    parameters: tuple[str, ...] = ()
    file_pattern: str | None = None


def shape_of(works: Iterable[Work]) -> Shape:
    """Of all the jobs of a batch. Raises InputError."""
    raise NotImplementedError


def check_launchable(batch: Batch, shape: Shape) -> None:
    """Raises InputError."""
    raise NotImplementedError


def launcher_files(batch: Batch, program: Program, shape: Shape, platform: str) -> list[Source]:
    """All the files of one app version, the batch's own included."""
    raise NotImplementedError
