"""`stoker why`"""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from stoker._cli.common import batch_option, dir_option, is_client, json_option, say, say_json
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._local.views import HostView, JobView, Status
    from stoker._station.views import CardView
    from stoker._store import Project

# Jobs are numbered from 1, so a bare 0 is a card.
_CARD = re.compile(r"0|(card|gpu)[ :]?\d+|(GPU|MIG)-[0-9a-f-]+|[0-9a-f:]+:[0-9a-f]{2}\.\d|[\w-]+:\d+", re.IGNORECASE)
_HOST = re.compile(r"host (.+)", re.IGNORECASE)


@click.command(cls=Command, epilog="stoker why\nstoker why lr=0.1,seed=2\nstoker why card 1\nstoker why host 7")
@click.argument("subject", nargs=-1, metavar="[JOB | BATCH | PROJECT | card N | host N]")
@batch_option
@dir_option
@json_option
def why(subject: tuple[str, ...], batch: str | None, folder: Path, as_json: bool) -> None:
    """Say why a job waits or failed, why a card idles, or why a volunteer's host gets no work.

    A job is named by its name, a part of it, or its number. A card is named as `card 0`, or by UUID or PCI address.
    A host is named by its number or its name. Under a client, a project's name asks why it is or is not asked for work.
    With no subject, it says of each card why it idles. Each answer ends with what can be done about it.
    """
    from stoker._cli import hosts, idle
    from stoker._local.views import HostView, JobView
    from stoker._station import cards
    from stoker._station.views import CardView
    from stoker._store import Layout, Project

    name = " ".join(subject)
    found: CardView | HostView | JobView | Status
    if _CARD.fullmatch(name):
        found = cards.find_card(idle.look(folder), name)
    elif is_client(folder):
        from stoker._cli import volunteer

        volunteer.say_why(folder, name, as_json)
        return
    else:
        with Project.open(Layout(folder)) as project:
            if not batch and _names_a_batch(project, name):
                name, batch = "", name
            found = _find(project, name, batch)
    if as_json:
        say_json(found)
    elif isinstance(found, CardView):
        _say_card(found, folder)
    elif isinstance(found, HostView):
        hosts.say_host(found, folder)
    elif isinstance(found, JobView):
        _say_job(found, batch, folder)
    else:
        _say_all(found, batch, folder)


def _names_a_batch(project: Project, name: str) -> bool:
    """A job of the last batch comes first."""
    batches = project.batches()
    return any(each.spec.name == name for each in batches) and len(project.find_jobs(batches[0].id, name, 2)) != 1


def _find(project: Project, name: str, batch: str | None) -> HostView | JobView | Status:
    from stoker._cli import idle
    from stoker._local import history, remote

    if host := _HOST.fullmatch(name):
        return remote.host(project, host[1])
    if name:
        stored = history.find_batch(project, batch)
        return history.job_view(project, stored, history.find_job(project, stored, name))
    found = history.overview(project, batch)
    return found if found.devices or found.server else replace(found, devices=idle.look(project.layout.root).devices)


def _say_card(card: CardView, folder: Path) -> None:
    from stoker._cli import rows

    if " URL " in card.why.advice and is_client(folder):
        from stoker._client import inquiry
        from stoker._station.addressing import addressed

        card = replace(card, why=addressed(card.why, inquiry.status(folder).projects))
    rows.Answers(folder).cards([card])


def _batch_flag(batch: str | None) -> str:
    return f" --batch {shlex.quote(batch)}" if batch else ""


def _say_job(job: JobView, batch: str | None, folder: Path) -> None:
    from stoker._cli import rows
    from stoker._wording import text

    words = f"Job {job.number}, {job.job}: {job.state}. {text.sentence(job.why.text)}"
    rows.Answers(folder).say(words, job.why.advice.replace("logs JOB", f"logs {job.number}{_batch_flag(batch)}"))
    say(f"  $ {job.command}".replace("\n", "\n    "))
    rows.say_rows(
        (
            (
                f"attempt {attempt.number}",
                attempt.variant,
                f"on {attempt.place}",
                text.duration(attempt.ended_at - attempt.started_at) if attempt.ended_at else "",
                ": ".join(filter(None, (attempt.outcome, attempt.detail))),
            )
            for attempt in job.attempts
        ),
        indent="  ",
    )


def _say_all(status: Status, batch: str | None, folder: Path) -> None:
    from stoker._cli import hosts, rows
    from stoker._wording import text

    answers = rows.Answers(folder)
    if status.batch:
        say(f"Batch {status.batch}: {rows.tally(status.jobs)}.")
    else:
        answers.note(hosts.NO_BATCH)
    hosts.say_server(status)
    if status.devices or not status.server:
        answers.cards(status.devices)
    for waiting in status.waiting:
        answers.say(text.waits(waiting.job, waiting.why.text), waiting.why.advice)
    if not status.jobs.waiting:
        say("No job is waiting.")
    elif not status.active and not status.waiting:
        say("No `stoker run` is working on it. The command that began it resumes it.")
    if status.jobs.failed:
        answers.note(f"`stoker status --jobs{_batch_flag(batch)}` says why each job failed.")
    if status.server and status.other_batches:
        say(f"The other batches (--batch NAME): {text.listing(status.other_batches, most=10)}")
