"""Reads the stock client's state file, whole. What follows a `project` belongs to it."""

from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from stoker._abi.markup import VERBATIM, Element, MarkupError, parse
from stoker._client.datadir import canonical, project_key
from stoker._client.takeover.projects import read_standing
from stoker._model.projects import Standing
from stoker._settings.records import Proxy
from stoker._wire import codec
from stoker._wire.files import read_file
from stoker._wire.records import (
    ABSENT,
    PRESENT,
    ActiveTask,
    App,
    AppVersion,
    File,
    Identity,
    Modes,
    NetStats,
    ProjectFacts,
    ProjectFiles,
    Result,
    ResultState,
    RunMode,
    TimeStats,
    Workunit,
)
from stoker._wire.soundness import Checked, record_problem

C = TypeVar("C", bound=Checked)

_HOST_KINDS: dict[str, type[Struct]] = {"time_stats": TimeStats, "net_stats": NetStats, "proxy_info": Proxy}


@dataclass
class StockProject:
    facts: ProjectFacts
    standing: Standing
    records: list[App | File | Workunit] = field(default_factory=list)
    versions: list[AppVersion] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)
    active: dict[str, ActiveTask] = field(default_factory=dict)


@dataclass
class StockState:
    identity: Identity
    host_records: list[Struct]
    projects: dict[str, StockProject]  # by key


def read_state(data: bytes) -> StockState:
    """Raises MarkupError."""
    document = parse(data, VERBATIM | {"cmdline"})
    root = document.root("client_state")
    if document.flaws:
        raise MarkupError(document.flaws[0].element.line, document.flaws[0].problem)
    projects: dict[str, StockProject] = {}
    project = None
    for element in root.children:
        if element.tag == "project":
            project = StockProject(codec.read(element, ProjectFacts), read_standing(element))
            project.facts.master_url = canonical(project.facts.master_url, keep_case=True)
            if projects.setdefault(project_key(project.facts.master_url), project) is not project:
                raise MarkupError(element.line, f"{project.facts.master_url} is listed twice")
        elif element.tag in ("app", "file", "file_info", "app_version", "workunit", "result", "project_files"):
            if project is None:
                raise MarkupError(element.line, f"<{element.tag}> comes before any <project>")
            _add(project, element, root)
    for tasks in root.all("active_task_set"):
        _add_active(projects, tasks.all("active_task"))
    host = root.find("host_info")
    records = [codec.read(part, kind) if (part := root.find(tag)) else kind() for tag, kind in _HOST_KINDS.items()]
    return StockState(codec.read(host, Identity) if host else Identity(), [*records, _modes(root)], projects)


def _add(project: StockProject, element: Element, root: Element) -> None:
    match element.tag:
        case "app":
            project.records.append(codec.read(element, App))
        case "file" | "file_info":
            file = _sound(element, read_file(element, 0.0))
            file.status = ABSENT if file.status > PRESENT else file.status  # it was being checked
            project.records.append(file)
        case "app_version":
            version = _sound(element, codec.read(element, AppVersion))
            version.platform = version.platform or root.get("platform_name")
            project.versions.append(version)
        case "workunit":
            project.records.append(_sound(element, codec.read(element, Workunit)))
        case "project_files":
            project.facts.project_files = _sound(element, codec.read(element, ProjectFiles))
        case "result":
            result = _sound(element, codec.read(element, Result))
            if result.state not in list(ResultState):
                raise MarkupError(element.line, f"{result.name} has the unknown state {result.state}")
            if not ((acknowledged := element.find("got_server_ack")) and codec.flag(acknowledged)):
                project.results[result.name] = result


def _sound(element: Element, record: C) -> C:
    if problem := record_problem(record):
        raise MarkupError(element.line, problem)
    return record


def _add_active(projects: dict[str, StockProject], elements: list[Element]) -> None:
    slots: set[int] = set()
    for element in elements:
        active = codec.read(element, ActiveTask)
        project = projects.get(project_key(element.get("project_master_url")))
        result = project.results.get(active.result_name) if project else None
        if project and result and result.state <= ResultState.READY and not result.ready_to_report:
            if active.slot < 0 or active.slot in slots:
                raise MarkupError(element.line, f"{result.name} cannot have slot {active.slot}")
            slots.add(active.slot)
            project.active[result.name] = active


def _modes(root: Element) -> Modes:
    return Modes(**{name: mode for name, mode in asdict(codec.read(root, Modes)).items() if mode in list(RunMode)})
