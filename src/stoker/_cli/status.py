"""`stoker status`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import batch_option, dir_option, is_client, json_option, say, say_json
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._local.views import Status


@click.command(cls=Command, epilog="stoker status --jobs")
@click.option("--jobs", "list_jobs", is_flag=True, help="List every job with its number and state.")
@batch_option
@dir_option
@json_option
def status(list_jobs: bool, batch: str | None, folder: Path, as_json: bool) -> None:
    """Show the progress of a batch, a server or a client, and what runs where."""
    if is_client(folder):
        from stoker._cli import volunteer

        (volunteer.say_tasks if list_jobs else volunteer.say_status)(folder, as_json)
        return
    from stoker._cli.rows import say_rows
    from stoker._local import history
    from stoker._store import Layout, Project

    with Project.open(Layout(folder)) as project:
        found = history.overview(project, batch)
        jobs = history.job_list(project, history.find_batch(project, batch)) if list_jobs and found.batch else []
    if as_json:
        say_json(jobs if list_jobs else found)
    elif list_jobs:
        rows = [(job.number, job.job, job.state, job.failure or job.line or "") for job in jobs]
        say_rows([("#", "JOB", "STATE", ""), *rows])
    else:
        _say_status(found)


def _say_status(found: Status) -> None:
    from stoker._cli import hosts, rows
    from stoker._wording import text

    ending = "" if found.eta_s is None else f"About {text.duration(round(found.eta_s))} left."
    if not found.active and not found.jobs.waiting and not found.jobs.running:
        ending = "It has ended."
    elif not found.active and found.jobs.waiting and not found.waiting:
        ending = "It is not running; the command that began it resumes it."
    say(f"Batch {found.batch}: {rows.tally(found.jobs)}. {ending}".rstrip() if found.batch else hosts.NO_BATCH)
    hosts.say_server(found)
    rows.say_machine(found.devices, found.running, found.waiting)
    if found.other_batches:
        say(f"\nAlso in this directory (--batch NAME): {text.listing(found.other_batches, most=10)}")
