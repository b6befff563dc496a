"""What a host is told about one job, and how its uploads become the job's outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from stoker._model.batch import Work
from stoker._model.release import Release, Version


class Input(NamedTuple):
    name: str  # logical
    sha256: str
    copy: bool = False


class Sheet(NamedTuple):
    command_line: str  # to be sent as it is: it holds nothing that markup would change
    inputs: tuple[Input, ...]  # two of them may be the same file
    outputs: tuple[str, ...]  # logical names
    copy_outputs: bool = False  # their file_refs need <copy_file/>


class BadUpload(ValueError):
    """What a host has sent cannot be a job's outputs."""


def sheet(release: Release, version: Version, work: Work, job_name: str) -> Sheet:
    raise NotImplementedError


def check_job(release: Release, work: Work, job_name: str) -> None:
    """Raises InputError if the job cannot be sent to a host."""
    raise NotImplementedError


def unpack(release: Release, uploads: Mapping[str, Path], folder: Path) -> None:
    """Puts a task's outputs in `folder` as the job wrote them. Raises BadUpload."""
    raise NotImplementedError
