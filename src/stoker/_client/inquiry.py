"""What `status`, `why` and `logs` can learn of a client: from its store, and from itself if it is running."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from stoker._abi.markup import parse
from stoker._client.datadir import DataDir, project_key
from stoker._client.state import Project, State
from stoker._client.views import ClientStatus, ProjectView, TaskCounts, TaskRow
from stoker._model.errors import InputError
from stoker._settings import read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._settings.records import Problem
from stoker._station.requests import AskStatus, AskWhy, ask
from stoker._station.views import Why
from stoker._store import Layout
from stoker._wire.records import Result, ResultState
from stoker._wording.text import listing, printable

_NOT_RUNNING = Why("not_running", "no `stoker client` is running here")


def status(root: Path) -> ClientStatus:
    """The user's files are read afresh, so that an edit can be checked before the client is told of it."""
    if not (found := ask(Layout(root), AskStatus(), ClientStatus)):
        with stored(root) as state:
            projects = tuple(project_view(p, lambda _: False) for p in state.projects.values())
        found = ClientStatus(active=False, projects=projects)
    said = "\n".join(found.problems)
    unsaid = (each for each in _slips(DataDir(root), found) if f"{each.path.name}:{each.line}: {each.text}" not in said)
    return replace(found, problems=(*found.problems, *(printable(str(each)) for each in unsaid)))


def _slips(folder: DataDir, status: ClientStatus) -> Iterator[Problem]:
    yield from read_cc_config(folder.root / "cc_config.xml").problems
    yield from read_prefs(folder.root, "").problems
    for place in (folder.projects / project_key(project.url) for project in status.projects):
        yield from read_app_config(place / "app_config.xml").problems
        if os.path.lexists(place / "app_info.xml"):
            yield from read_app_info(place / "app_info.xml").problems


def task_list(root: Path) -> list[TaskRow]:
    running = {job.job for job in status(root).running}
    with stored(root) as state:
        return [_row(project, result, result.name in running) for project, result in state.results()]


def task(root: Path, text: str) -> TaskRow:
    with stored(root) as state:
        project, result = _find(state, text)
    why = ask(Layout(root), AskWhy(f"{project.key}/{result.name}"), Why) or _NOT_RUNNING
    return replace(_row(project, result, why.reason == "placed"), why=why)


def stderr(root: Path, text: str) -> tuple[str, Path | None, str]:
    """A task's name, and the file that it writes to while it has a slot, or else the text that is to be reported."""
    with stored(root) as state:
        project, result = _find(state, text)
    active = project.active.get(result.name)
    return result.name, DataDir(root).slot(active.slot) / "stderr.txt" if active else None, result.stderr_out


def accounts(root: Path) -> list[tuple[str, str]]:
    """The URL and name of each project, whichever client has used the directory."""
    found = [parse(path.read_bytes()).find("account") for path in sorted(root.glob("account_*.xml"))]
    return [(account.get("master_url"), account.get("project_name")) for account in found if account]


def project_view(project: Project, runs: Callable[[Result], bool]) -> ProjectView:
    facts, counts = project.facts, Counter(task_state(result, runs(result)) for result in project.results.values())
    return ProjectView(
        name=project.name,
        url=project.url,
        share=facts.resource_share,
        tasks=TaskCounts(**counts),
        done=facts.njobs_success,
        failed=facts.njobs_error,
    )


@contextlib.contextmanager
def stored(root: Path) -> Iterator[State]:
    with contextlib.closing(State(DataDir(root), create=False)) as state:
        yield state


def task_state(result: Result, running: bool) -> str:
    if result.state == ResultState.READY:
        return "running" if running else "waiting"
    if result.state < ResultState.READY:
        return "downloading"
    return "uploading" if result.state == ResultState.UPLOADING else "to_report"


def _row(project: Project, result: Result, running: bool) -> TaskRow:
    active = project.active.get(result.name)
    finished = result.state in (ResultState.UPLOADING, ResultState.UPLOADED)
    return TaskRow(
        job=result.name,
        project=project.name,
        state=task_state(result, running),
        deadline=result.report_deadline,
        fraction_done=active.checkpoint_fraction_done if active else float(finished),
    )


def _find(state: State, text: str) -> tuple[Project, Result]:
    """By its name, or a part of it; with its project's name and a slash in front if two projects have one so named."""
    named = {f"{project.name}/{result.name}": (project, result) for project, result in state.results()}
    matches = [name for name in named if text in (name, named[name][1].name)] or [n for n in named if text in n]
    if len(matches) == 1:
        return named[matches[0]]
    if matches:
        raise InputError(f"`{text}` matches several tasks, such as {listing(matches[:3])}. Name one.")
    raise InputError(f"The client has no task `{text}`. `stoker status --jobs` lists those that it has.")
