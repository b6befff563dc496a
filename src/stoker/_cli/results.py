"""`stoker results`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import json_option, say, say_json
from stoker._cli.examples import Command
from stoker._cli.places import place_options
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._submit.place import Place


@click.command(cls=Command, epilog="stoker results sweep --to results")
@click.argument("batch", required=False)
@click.option("--to", "target", type=click.Path(path_type=Path, file_okay=False), required=True, help="Where to.")
@click.option("--logs", "with_logs", is_flag=True, help="Add each job's stdout.txt and stderr.txt.")
@json_option
@place_options
def results(batch: str | None, target: Path, with_logs: bool, place: Place, as_json: bool) -> None:
    """Copy the outputs of finished jobs to FOLDER/<job>/<file>.

    BATCH is a batch's name or its file; the default is the one run or submitted last. The outputs of jobs that ran in
    the current directory, with --from or --each, are what they printed.
    """
    from stoker._cli.rows import tally
    from stoker._submit.following import batch_name, collect
    from stoker._wording.text import count, listing

    with place.open() as desk:
        if not (name := batch_name(batch) if batch else next((each.batch for each in desk.batches()), None)):
            raise InputError(f"No batch has been run in {place.where}.")
        found = collect(desk, name, target, with_logs)
    if as_json:
        say_json(found)
        return
    say(f"Copied {count(found.files, 'file')} of {count(found.collected, 'job')} to {target}.")
    if found.stale:
        say(f"Warning: {target} also holds files that are not these results: {listing(found.stale)}.", err=True)
    say(f"Batch {name}: {tally(found.jobs)}.")
