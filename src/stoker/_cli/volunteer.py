"""What `status`, `why` and `logs` print about a client."""

import time
from pathlib import Path

import msgspec

from stoker._cli import rows
from stoker._cli.common import say, say_json, say_table
from stoker._client import inquiry
from stoker._client.views import ClientStatus, ProjectView
from stoker._wire.records import name_of
from stoker._wording import text


def say_status(folder: Path, as_json: bool) -> None:
    found = inquiry.status(folder)
    if as_json:
        say_json(found)
        return
    _say_heading(found)
    if found.projects:
        say()
        say_table((project.name, f"share {project.share:g}", _tally(project)) for project in found.projects)
    rows.say_machine(found.devices, found.running, found.waiting)
    if found.problems:
        say("\n" + "\n".join(found.problems))


def say_tasks(folder: Path, as_json: bool) -> None:
    tasks = inquiry.task_list(folder)
    if as_json:
        say_json(tasks)
        return
    cells = [(t.job, t.project, t.state.replace("_", " "), f"{t.fraction_done:.0%}", _date(t.deadline)) for t in tasks]
    say_table([("TASK", "PROJECT", "STATE", "SAVED", "DEADLINE"), *cells])


def say_why(folder: Path, name: str, as_json: bool) -> None:
    status = inquiry.status(folder)
    named = [project for project in status.projects if name.casefold() in (project.name.casefold(), project.url)]
    if name and not named:
        task = inquiry.task(folder, name)
        assert task.why
        if as_json:
            say_json(task)
        else:
            say(f"Task {task.job} of {task.project}, due {_date(task.deadline)}. {text.sentence(task.why.text)}")
    elif as_json:
        say_json(named[0] if named else status)
    elif named and status.active:
        _say_fetch(named[0])
    else:
        _say_heading(status)
        for card in status.devices:
            say(rows.card_sentence(card))
        for waiting in status.waiting:
            say(text.waits(waiting.job, waiting.why.text))
        for project in status.projects:
            _say_fetch(project)


def _say_heading(status: ClientStatus) -> None:
    state = "is running" if status.active else "is not running"
    say(f"The client {state}, with {text.count(len(status.projects), 'project')}.")


def _say_fetch(project: ProjectView) -> None:
    resources: dict[str, list[str]] = {}
    for resource, why in project.fetch.items():
        resources.setdefault(why.text, []).append(name_of(resource))
    for words, names in resources.items():
        say(f"{project.name}, {text.listing(names)} work: {words}")


def _tally(project: ProjectView) -> str:
    counts = msgspec.structs.asdict(project.tasks) | {"done": project.done, "failed": project.failed}
    return ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in counts.items() if n) or "no tasks"


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(when, 0), 2**37)))
