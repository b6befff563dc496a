"""A client's tasks and projects as the dashboard shows them, from its records alone."""

import heapq
import time
from collections.abc import Callable, Mapping

from msgspec.structs import asdict

from stoker._client.datadir import DataDir
from stoker._client.inquiry import project_view, task_state
from stoker._client.state import Project, State
from stoker._model.errors import InputError
from stoker._station import output, sights
from stoker._wire.records import Result, ResultState

STATES = ("running", "waiting", "downloading", "uploading", "to_report")
AT_RISK = "at_risk"

Test = Callable[[Project, Result], bool]


def find(state: State, id: str) -> tuple[Project, Result]:
    key, _, name = id.partition("/")
    if (project := state.projects.get(key)) is None or name not in project.results:
        raise gone(id)
    return project, project.results[name]


def gone(id: str) -> InputError:
    return InputError(f"The client no longer has the task {id.rpartition('/')[2]}. It has been reported, or dropped.")


def row(project: Project, result: Result, running: bool, at_risk: bool) -> sights.Job:
    active, finished = project.active.get(result.name), result.state > ResultState.READY
    return sights.Job(
        id=f"{project.key}/{result.name}",
        name=result.name,
        state=task_state(result, running),
        note=project.name,
        elapsed_s=active.checkpoint_elapsed_time if active else result.final_elapsed_time or None,
        fraction=active.checkpoint_fraction_done if active and not finished else None,
        deadline=result.report_deadline,
        at_risk=at_risk,
    )


def is_late(project: Project, result: Result) -> bool:
    return result.report_deadline < time.time()


def page(
    state: State, wanted: sights.Filter, runs: Test, at_risk: Test, show: Callable[[Project, Result], sights.Job]
) -> sights.Jobs:
    """Those that run come first, then those at risk, then the rest by deadline."""
    text, counts = wanted.search.lower(), dict.fromkeys((*STATES, AT_RISK), 0)
    found: list[tuple[bool, bool, float, int, Project, Result]] = []
    for project, result in state.results():
        if not text or text in result.name.lower() or text in project.name.lower():
            running, risky = runs(project, result), at_risk(project, result)
            counts[now := task_state(result, running)] += 1
            counts[AT_RISK] += risky
            if wanted.state in ("", now) or (risky and wanted.state == AT_RISK):
                found.append((not running, not risky, result.report_deadline, len(found), project, result))
    shown = heapq.nsmallest(wanted.offset + sights.PAGE, found)[wanted.offset :]
    rows = [show(project, result) for *_, project, result in shown]
    return sights.Jobs(rows=rows, counts=counts, total=len(found), offset=wanted.offset)


def shares(state: State, runs: Test, usage: Mapping[str, float]) -> list[sights.Share]:
    all_shares, all_usage = sum(p.facts.resource_share for p in state.projects.values()), sum(usage.values())

    def share(project: Project) -> sights.Share:
        view, facts = project_view(project, lambda result: runs(project, result)), project.facts
        return sights.Share(
            id=project.key,
            name=view.name,
            url=view.url,
            share=view.share,
            wanted=view.share / all_shares if all_shares else 0.0,
            received=usage[project.key] / all_usage if all_usage else None,
            tasks=asdict(view.tasks),
            done=view.done,
            failed=view.failed,
            state="paused" if facts.suspended_via_gui else "draining" if facts.dont_request_more_work else "active",
            fetch={},
        )

    return [share(project) for project in state.projects.values()]


def counts(projects: list[sights.Share]) -> dict[str, int]:
    return {state: sum(project.tasks[state] for project in projects) for state in STATES}


def detail(folder: DataDir, project: Project, result: Result, job: sights.Job) -> sights.JobDetail:
    """An app writes to its slot. Once that is cleared, there is the text that is to be reported."""
    if active := project.active.get(result.name):
        stderr = output.tail("stderr", folder.slot(active.slot) / "stderr.txt")
    else:
        stderr = output.reported("stderr", result.stderr_out)
    workunit = project.workunits.get(result.wu_name)
    command = f"{workunit.app_name} {workunit.command_line}".strip() if workunit else ""
    return sights.JobDetail(job=job, command=command, output=(stderr,))
