"""What `status`, `why` and `logs` print about a client."""

import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from stoker._cli import idle, rows
from stoker._cli.common import say, say_json
from stoker._client import inquiry
from stoker._client.views import ClientStatus, ProjectView
from stoker._station.addressing import addressed
from stoker._wording import text


def say_status(folder: Path, as_json: bool) -> None:
    found = inquiry.status(folder)
    if as_json:
        say_json(found)
        return
    _say_heading(found)
    if found.projects:
        say()
        rows.say_rows((project.name, f"share {project.share:g}", _tally(project)) for project in found.projects)
    rows.say_machine(found.devices, found.running, found.waiting)
    if found.problems:
        say("\n" + "\n".join(map(text.one_line, found.problems)))


def say_tasks(folder: Path, as_json: bool) -> None:
    tasks = inquiry.task_list(folder)
    if as_json:
        say_json(tasks)
        return
    cells = [(t.job, t.project, t.state.replace("_", " "), f"{t.fraction_done:.0%}", _date(t.deadline)) for t in tasks]
    rows.say_rows([("TASK", "PROJECT", "STATE", "SAVED", "DEADLINE"), *cells])


def say_why(folder: Path, name: str, as_json: bool) -> None:
    status = inquiry.status(folder)
    named = [each for each in status.projects if _loosely(name) in (_loosely(each.name), _loosely(each.url))]
    if name and not named:
        _say_task(folder, name, status, as_json)
        return
    if not (name or status.devices):
        status = replace(status, devices=idle.look(folder).devices)
    if as_json:
        say_json(named[0] if named else status)
    elif named and status.active:
        _say_fetch(named[0], rows.Answers(folder))
    else:
        _say_all(status, rows.Answers(folder), cards_too=not named)


def _loosely(name: str) -> str:
    return name.casefold().rpartition("://")[2].removesuffix("/")


def _say_task(folder: Path, name: str, status: ClientStatus, as_json: bool) -> None:
    task = inquiry.task(folder, name)
    assert task.why
    if as_json:
        say_json(task)
        return
    words = f"Task {task.job} of {task.project}, due {_date(task.deadline)}. {text.sentence(task.why.text)}"
    projects = [project for project in status.projects if project.name == task.project]
    rows.Answers(folder).say(words, addressed(task.why, projects, task.job).advice)


def _say_all(status: ClientStatus, answers: rows.Answers, *, cards_too: bool) -> None:
    _say_heading(status)
    if cards_too:
        answers.cards([replace(card, why=addressed(card.why, status.projects)) for card in status.devices])
    for task in status.waiting:
        answers.say(text.waits(task.job, task.why.text), addressed(task.why, status.projects, task.job).advice)
    for project in status.projects:
        _say_fetch(project, answers)
    if status.problems:
        answers.note(f"{text.count(len(status.problems), 'notice')} may bear on this: `stoker status` lists them.")


def _say_heading(status: ClientStatus) -> None:
    state = "is running" if status.active else "is not running"
    say(f"The client {state}, with {text.count(len(status.projects), 'project')}.")


def _say_fetch(project: ProjectView, answers: rows.Answers) -> None:
    fetch = {resource: addressed(why, [project]) for resource, why in project.fetch.items()}
    for words, advice in rows.fetch_sentences(project.name, fetch):
        answers.say(words, advice)


def _tally(project: ProjectView) -> str:
    counts = msgspec.structs.asdict(project.tasks) | {"done": project.done, "failed": project.failed}
    return ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in counts.items() if n) or "no tasks"


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(when, 0), 2**37)))
