"""What the commands report of a client. `--json` prints these records as they are, so their fields are public."""

from msgspec import Struct

from stoker._station.views import CardView, RunningJob, WaitingJob, Why


class TaskCounts(Struct, kw_only=True):
    downloading: int = 0
    waiting: int = 0
    running: int = 0
    uploading: int = 0
    to_report: int = 0


class ProjectView(Struct, frozen=True, kw_only=True):
    name: str
    url: str
    share: float
    tasks: TaskCounts
    done: int  # since it was attached
    failed: int
    fetch: dict[str, Why] = {}  # by resource: why it is or is not asked for work


class ClientStatus(Struct, frozen=True, kw_only=True):
    active: bool  # a `stoker client` is running
    projects: tuple[ProjectView, ...]
    running: tuple[RunningJob, ...] = ()
    waiting: tuple[WaitingJob, ...] = ()  # one task for each different cause
    devices: tuple[CardView, ...] = ()
    problems: tuple[str, ...] = ()  # the client's own notices, and what is wrong in the user's files


class TaskRow(Struct, frozen=True, kw_only=True):
    job: str
    project: str
    state: str  # a field of TaskCounts
    deadline: float
    fraction_done: float  # at its last checkpoint
    why: Why | None = None
