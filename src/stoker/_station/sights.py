"""What a machine's dashboard shows, and the orders that it gives. Only its own pages read these: they are private."""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from stoker._station.views import CardView, WaitingJob, Why

PAGE = 50

Verb = Literal["pause", "drain", "resume", "retry", "cancel"]


class Filter(Struct, frozen=True):
    state: str = ""
    search: Annotated[str, Meta(max_length=1000)] = ""
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class Order(Struct, frozen=True):
    verb: Verb
    of: Literal["machine", "card", "project", "job", "failed"]  # the last is all jobs that have failed
    id: Annotated[str, Meta(max_length=2000)] = ""


class Receipt(Struct, frozen=True):
    words: str
    obeyed: bool = True


class Job(Struct, kw_only=True, omit_defaults=True):
    id: str
    name: str
    state: str
    verbs: tuple[Verb, ...] = ()  # the orders that it would take now
    note: str = ""  # its command line, or its project
    why: Why | None = None
    cards: tuple[int, ...] = ()
    suspended: bool = False  # its processes are there, but stand still
    cpus: float | None = None
    elapsed_s: float | None = None
    remaining_s: float | None = None
    fraction: float | None = None
    deadline: float | None = None
    at_risk: bool = False


class Jobs(Struct, frozen=True, kw_only=True):
    rows: list[Job]
    counts: dict[str, int]  # by state, of those that the search finds
    total: int
    offset: int
    limit: int = PAGE


class Try(Struct, frozen=True):
    number: int
    place: str
    started_at: float
    ended_at: float | None
    outcome: str
    detail: str | None


class Output(Struct, frozen=True):
    stream: str
    text: str
    skipped_bytes: int = 0


class JobDetail(Struct, frozen=True, kw_only=True):
    job: Job
    command: str
    attempts: tuple[Try, ...] = ()
    attempt: int | None = None  # whose output this is
    output: tuple[Output, ...] = ()


class Share(Struct, frozen=True, kw_only=True):
    """A project, and its part of the machine."""

    id: str
    name: str
    url: str
    share: float
    wanted: float
    received: float | None  # of recent use; None before there has been any
    tasks: dict[str, int]
    done: int
    failed: int
    state: Literal["active", "paused", "draining"]
    fetch: dict[str, Why]


class Usage(Struct, frozen=True):
    """Of a card, since stoker started."""

    busy_s: float
    idle_s: dict[str, float]  # by reason


class Overview(Struct, frozen=True, kw_only=True):
    role: Literal["run", "client"]
    name: str
    active: bool
    counts: dict[str, int]
    halted: Why | None = None  # why the whole machine starts nothing
    verbs: tuple[Verb, ...] = ()
    eta_s: float | None = None
    at_risk: int = 0
    cores: int = 0
    cards: tuple[CardView, ...] = ()
    usage: dict[str, Usage] = {}  # by card
    running: tuple[Job, ...] = ()
    waiting: tuple[WaitingJob, ...] = ()
    projects: tuple[Share, ...] = ()
    problems: tuple[str, ...] = ()


class Bar(Struct, frozen=True, omit_defaults=True):
    """A stretch of a lane: one attempt, several short ones, or idleness."""

    start: float
    end: float
    outcome: str  # running, succeeded, failed, stopped, suspended or idle
    words: str  # the job's name, or the cause of idleness
    row: int = 0
    count: int = 1
    reason: str = ""


class Lane(Struct, frozen=True):
    name: str
    model: str
    since: float  # nothing is known from before
    bars: list[Bar]


class Timeline(Struct, frozen=True):
    start: float
    end: float
    lanes: list[Lane]


class Line(Struct, frozen=True):
    at: float
    level: str
    topic: str  # the kind of event, or the project
    text: str


class Keepsake(Struct, frozen=True):
    """What a run leaves of what it had only in memory."""

    batch: str
    timeline: Timeline
    log: list[Line]


class Source(Protocol):
    """A state directory, whether or not a stoker is running in it. Each call may block, and raise either error."""

    def overview(self) -> Overview: ...

    def jobs(self, wanted: Filter) -> Jobs: ...

    def job(self, id: str, attempt: int | None) -> JobDetail: ...

    def timeline(self, window_s: float) -> Timeline: ...

    def log(self) -> list[Line]:
        """The oldest first."""

    def give(self, order: Order) -> Receipt: ...
