"""What `status`, `why` and `logs` print about a client."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from stoker._cli import idle, rows
from stoker._cli.common import say, say_json
from stoker._client import inquiry
from stoker._client.views import ClientStatus, ProjectView
from stoker._wording import text
from stoker._wording.advice import unsaid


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
    named = [each for each in status.projects if name.casefold() in (each.name.casefold(), each.url.casefold())]
    if name and not named:
        _say_task(folder, name, status, as_json)
        return
    if not (name or status.devices):
        status = replace(status, devices=idle.look(folder).devices)
    if as_json:
        say_json(named[0] if named else status)
    elif named and status.active:
        _say_fetch(named[0], folder)
    else:
        _say_all(status, folder, cards_too=not named)


def _say_task(folder: Path, name: str, status: ClientStatus, as_json: bool) -> None:
    task = inquiry.task(folder, name)
    assert task.why
    if as_json:
        say_json(task)
        return
    words = f"Task {task.job} of {task.project}, due {_date(task.deadline)}. {text.sentence(task.why.text)}"
    advice = _addressed(task.why.advice, [project for project in status.projects if project.name == task.project])
    rows.say_answer(words, advice.replace(" TASK", f" {shlex.quote(task.job)}"), folder)


def _say_all(status: ClientStatus, folder: Path, *, cards_too: bool) -> None:
    """Advice that a card has been given is not repeated for the tasks."""
    _say_heading(status)
    cards = [
        replace(card, why=replace(card.why, advice=_addressed(card.why.advice, status.projects)))
        for card in status.devices
    ]
    if cards_too:
        idle.say_cards(cards, folder)
    said = " ".join(card.why.advice for card in cards)
    for waiting in status.waiting:
        advice = _addressed(waiting.why.advice, status.projects)
        rows.say_answer(text.waits(waiting.job, waiting.why.text), unsaid(advice, said), folder)
    for project in status.projects:
        _say_fetch(project, folder, said)
    if status.problems:
        say(f"{text.count(len(status.problems), 'notice')} may bear on this: `stoker status` lists them.")


def _addressed(advice: str, projects: Sequence[ProjectView]) -> str:
    """With the project's URL in its commands, if it can only be about one."""
    if len(projects) != 1:
        return advice
    url = shlex.quote(projects[0].url)
    return advice.replace("--project URL", f"--project {url}").replace("--task URL", f"--task {url}")


def _say_heading(status: ClientStatus) -> None:
    state = "is running" if status.active else "is not running"
    say(f"The client {state}, with {text.count(len(status.projects), 'project')}.")


def _say_fetch(project: ProjectView, folder: Path, said: str = "") -> None:
    for words, general in rows.fetch_sentences(project.name, project.fetch):
        advice = _addressed(general, [project])
        rows.say_answer(words, unsaid(advice, said), folder)


def _tally(project: ProjectView) -> str:
    counts = msgspec.structs.asdict(project.tasks) | {"done": project.done, "failed": project.failed}
    return ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in counts.items() if n) or "no tasks"


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(when, 0), 2**37)))
