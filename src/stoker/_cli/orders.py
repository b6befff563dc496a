"""`stoker cancel` and `stoker priority`"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker._batch import quantities
from stoker._cli.common import json_option, read_with, say, say_json
from stoker._cli.examples import Command
from stoker._cli.places import place_options
from stoker._wording.text import count

if TYPE_CHECKING:
    from stoker._submit.place import Place


@click.command(cls=Command, epilog="stoker cancel sweep --dir project\nstoker cancel sweep lr=0.1,seed=3 7")
@click.argument("batch")
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@json_option
@place_options
def cancel(batch: str, jobs: tuple[str, ...], place: Place, as_json: bool) -> None:
    """Cancel a served batch, or some of its jobs.

    A JOB is a whole name, or a number. Hosts drop the tasks when they next call, and jobs that are done stay done.
    """
    from stoker._server.desk.records import Cancellation
    from stoker._submit.following import batch_name

    batch = batch_name(batch)
    with place.open() as desk:
        cancelled = desk.cancel(batch, Cancellation(list(jobs) or None)).count
    if as_json:
        say_json({"batch": batch, "cancelled": cancelled})
    elif cancelled:
        say(f"Cancelled {count(cancelled, 'job')} of {batch}. `stoker submit --retry-failed` brings them back.")
    else:
        say(f"Nothing was cancelled: {'those jobs' if jobs else 'all jobs'} of {batch} had ended.")


@click.command(
    cls=Command, epilog="stoker priority sweep 10 --dir project", context_settings={"ignore_unknown_options": True}
)
@click.argument("batch")
@click.argument("number", callback=read_with(quantities.priority))
@json_option
@place_options
def priority(batch: str, number: int, place: Place, as_json: bool) -> None:
    """Set a served batch's priority. Higher goes first, and 0 is usual."""
    from stoker._server.desk.records import NewPriority
    from stoker._submit.following import batch_name

    with place.open() as desk:
        status = desk.set_priority(batch_name(batch), NewPriority(number))
    say_json(status) if as_json else say(f"Batch {status.batch} has priority {status.priority}.")
