"""What the user's tools can see of a running client beyond its records, and what they can tell it."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from msgspec import Struct

from stoker._client.state import Project
from stoker._model.events import Activity
from stoker._model.projects import Standing
from stoker._model.work import Progress
from stoker._wire.records import AppVersion, File, Result, RunMode


class Live(Struct, frozen=True, kw_only=True):
    """An app that has a process."""

    pid: int
    progress: Progress
    checkpoint_cpu_s: float
    virtual_bytes: int = 0
    suspended: bool = False
    quitting: bool = False
    aborting: bool = False
    bytes_sent: float = 0.0
    bytes_received: float = 0.0
    web_graphics_url: str = ""
    remote_desktop_addr: str = ""


class TaskView(NamedTuple):
    version: AppVersion | None  # with the user's settings applied; None if the user's own program for it is missing
    remaining_s: float = 0.0
    live: Live | None = None
    device_nums: tuple[int, ...] = ()  # of its cards while it runs, counted within their vendor
    wait_reason: str | None = None  # why it is not running, or not running well
    card_missing: bool = False
    urgent: bool = False
    postponed: bool = False  # it waits for more than its turn, so the Manager should show the reason as its status


class OldResult(NamedTuple):
    project_url: str
    app_name: str
    result: Result
    reported_at: float


class Activities(StrEnum):
    TASKS = "run"
    GPU_TASKS = "gpu"
    NETWORK = "network"


class ModeView(NamedTuple):
    current: RunMode
    permanent: RunMode
    left_s: float  # until the permanent one is back


class ProjectOrder(StrEnum):
    SUSPEND = "suspend"
    RESUME = "resume"
    UPDATE = "update"
    RESET = "reset"
    DETACH = "detach"
    NO_MORE_WORK = "nomorework"
    ALLOW_MORE_WORK = "allowmorework"
    DETACH_WHEN_DONE = "detach_when_done"
    DONT_DETACH_WHEN_DONE = "dont_detach_when_done"


class ResultOrder(StrEnum):
    SUSPEND = "suspend"
    RESUME = "resume"
    ABORT = "abort"


class Controls(Protocol):
    """An order that cannot be obeyed raises InputError."""

    @property
    def activity(self) -> Activity: ...

    @property
    def old_results(self) -> Sequence[OldResult]: ...

    async def settled(self) -> None:
        """Returns when the scheduler has acted on all orders so far, and they are stored."""

    def views(self, project: Project, results: Iterable[Result]) -> Iterator[TaskView]: ...

    def standing(self, project: Project) -> tuple[Standing, float]:
        """As of now, with its scheduling priority."""

    def calling(self, project: Project) -> bool: ...

    def mode(self, of: Activities) -> ModeView: ...

    def set_mode(self, of: Activities, mode: RunMode | None, duration_s: float) -> None:
        """None restores the mode from before. A duration of 0 is for good."""

    def attach(self, url: str, authenticator: str, name: str) -> Project: ...

    def order_project(self, project: Project, order: ProjectOrder) -> None: ...

    def order_result(self, project: Project, result: Result, order: ResultOrder) -> None: ...

    def retry_transfer(self, project: Project, file: File) -> None: ...

    def abort_transfer(self, project: Project, file: File) -> None: ...

    def reread_config(self) -> None:
        """cc_config.xml, and every app_config.xml and app_info.xml."""

    def reread_prefs(self) -> None: ...

    def network_available(self) -> None: ...

    def run_benchmarks(self) -> None: ...

    def quit(self) -> None: ...
