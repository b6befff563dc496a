"""What the commands report of a batch. `--json` prints these records as they are, so their fields are public."""

import time
from enum import StrEnum

from msgspec import Struct, field

from stoker._station.views import CardView, RunningJob, WaitingJob, Why
from stoker._store import Counts


class ServerView(Struct, frozen=True, kw_only=True):
    running: bool
    url: str | None  # as of its last start
    hosts: int


class HostCards(Struct, frozen=True):
    model: str
    count: int
    memory_bytes: int | None


class HostView(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    account: int
    account_name: str
    address: str
    platform: str
    cores: int
    cards: tuple[HostCards, ...]
    created_at: float
    called_at: float
    tasks: int  # that it has yet to report
    credit: float
    recent_credit: float  # a day
    blocked: bool = False  # its account is
    refusals: tuple[str, ...]  # when it last asked for work
    advice: str = ""


class Status(Struct, frozen=True, kw_only=True):
    batch: str  # empty for a server that has none yet
    active: bool  # a `stoker run` is working on it, or a server is serving it
    jobs: Counts
    eta_s: float | None = None
    running: tuple[RunningJob, ...] = ()
    waiting: tuple[WaitingJob, ...] = ()  # one job for each different cause
    devices: tuple[CardView, ...] = ()
    other_batches: tuple[str, ...] = ()
    server: ServerView | None = None
    hosts: tuple[HostView, ...] = ()  # those that called last


class AttemptView(Struct, frozen=True, kw_only=True):
    number: int
    variant: str
    place: str
    cards: tuple[str, ...]
    started_at: float
    ended_at: float | None
    outcome: str
    exit_status: int | None
    detail: str | None
    host: int | None  # None on this machine


class JobView(Struct, frozen=True, kw_only=True):
    job: str
    number: int
    batch: str
    state: str
    command: str
    parameters: dict[str, str]
    why: Why
    attempts: tuple[AttemptView, ...]


class JobRow(Struct, frozen=True):
    job: str
    number: int
    state: str
    parameters: dict[str, str]
    line: str | None
    failure: str | None


class Failure(Struct, frozen=True):
    job: str
    line: str | None
    text: str
    stderr: tuple[str, ...]  # its last lines
    folder: str | None  # that it failed in


class Summary(Struct, frozen=True, kw_only=True):
    batch: str
    jobs: Counts
    skipped: int  # as done by an earlier run
    failed_earlier: int  # and not tried again
    seconds: float
    interrupted: bool
    error: str | None  # why the batch could not run
    failures: tuple[Failure, ...]  # the first of them
    outputs: str | None
    dir: str


class Kind(StrEnum):
    START = "start"
    DONE = "done"
    RETRY = "retry"
    FAILED = "failed"
    STOPPED = "stopped"
    WAIT = "wait"
    CARD = "card"
    NOTE = "note"

    @property
    def level(self) -> str:
        return "error" if self is Kind.FAILED else "warning" if self in (Kind.RETRY, Kind.CARD) else "info"


class News(Struct, frozen=True):
    """One line of a run's progress."""

    kind: Kind
    text: str
    ended: int = 0
    total: int = 0
    at: float = field(default_factory=time.time)
