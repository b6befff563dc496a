"""`stoker results`"""

from pathlib import Path

import click

from stoker._cli.common import Command, dir_option, json_option, say, say_json
from stoker._model.errors import InputError


@click.command(cls=Command, epilog="stoker results sweep --to results")
@click.argument("batch", required=False)
@click.option("--to", "target", type=click.Path(path_type=Path, file_okay=False), required=True, help="Where to.")
@click.option("--logs", "with_logs", is_flag=True, help="Add each job's stdout.txt and stderr.txt.")
@dir_option
@json_option
def results(batch: str | None, target: Path, with_logs: bool, folder: Path, as_json: bool) -> None:
    """Copy the outputs of finished jobs to FOLDER/<job>/<file>.

    BATCH is a batch's name or its file; the default is the one run last. The outputs of --from and --each jobs are
    what they printed.
    """
    from stoker._cli.rows import tally
    from stoker._local import history
    from stoker._store import Layout, Project
    from stoker._wording.text import count, listing

    if batch and batch.lower().endswith(".toml") and Path(batch).is_file():
        from stoker._batch.batch_file import name_in_file

        batch = name_in_file(Path(batch))
    layout = Layout(folder)
    with Project.open(layout) as project:
        stored = history.find_batch(project, batch)
        if target.resolve() == layout.results(stored.spec.name).resolve():
            raise InputError(f"{target} is where stoker keeps these outputs. Choose another folder for the copies.")
        jobs, files, stale = history.collect(project, stored, target, with_logs)
        counts = history.status(project, stored).jobs
    if as_json:
        say_json(
            {
                "batch": stored.spec.name,
                "to": str(target.absolute()),
                "collected": jobs,
                "files": files,
                "stale": stale,
                "jobs": counts,
            }
        )
    else:
        say(f"Copied {count(files, 'file')} of {count(jobs, 'job')} to {target}.")
        if stale:
            say(f"Warning: {target} also holds files that are not these results: {listing(stale)}.", err=True)
        say(f"Batch {stored.spec.name}: {tally(counts)}.")
