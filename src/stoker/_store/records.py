"""Rows of the project store."""

from msgspec import Struct

from stoker._model.batch import Batch, JobState, Work
from stoker._model.devices import DeviceId
from stoker._model.work import Outcome


class StoredBatch(Struct, frozen=True):
    id: int
    spec: Batch


class Job(Struct, frozen=True):
    id: int
    number: int
    name: str
    work: Work
    state: JobState
    verdict: str | None


class Attempt(Struct, frozen=True):
    id: int
    variant: str
    cards: tuple[DeviceId, ...]
    place: str
    started_at: float
    ended_at: float | None
    outcome: Outcome | None
    exit_status: int | None
    detail: str | None
    host: int | None = None
    accepted: bool = False  # of a task on a host: its outputs are the job's


class Counts(Struct, kw_only=True):
    total: int = 0
    waiting: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
