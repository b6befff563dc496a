"""`stoker backup`, `stoker move` and `stoker repair`"""

from pathlib import Path

import click

from stoker._cli.common import dir_flag, dir_option, json_option, say, say_json
from stoker._cli.examples import Command


@click.command(cls=Command, epilog="stoker backup --dir project --to backups/monday")
@dir_option
@click.option("--to", "target", type=click.Path(path_type=Path, file_okay=False), required=True, help="A new folder.")
@json_option
def backup(folder: Path, target: Path, as_json: bool) -> None:
    """Copy a project to a folder, also while it is being served.

    The copy has SQLite and local files, wherever the project keeps its own. `stoker server --dir` serves it as it is.
    """
    from stoker._store import Layout, Site, backup
    from stoker._wording.text import count, listing

    made = backup.backup(Site.open(Layout(folder)), target)
    if as_json:
        say_json(made)
    else:
        say(f"Copied {count(made.jobs, 'job')} and {count(made.files, 'file')} to {target}.")
        if made.jobs_to_redo:
            say(f"{count(made.jobs_to_redo, 'job')} ended meanwhile, and would run again from this copy.")
        if made.private_keys:
            say(f"The project's private signing key is in this backup, in {target / 'keys'}. Keep it secret.")
        else:
            say("No private signing key is in this backup. If you submit with one, back it up yourself.")
        say(f"To serve it: stoker server{dir_flag(target)}")
    if made.missing:
        say(f"Error: the project has lost files, so the copy lacks them too: {listing(made.missing)}.", err=True)
        raise SystemExit(1)


@click.command(
    cls=Command,
    epilog="stoker move --dir project --db postgresql://stoker@db.example.org/search\n"
    "stoker move --dir project --files 's3://search/files?endpoint=https://s3.example.org'",
)
@dir_option
@click.option("--db", metavar="URL", help="An empty postgresql:// database.")
@click.option("--files", metavar="URL", help="An empty s3:// bucket, or a folder in one.")
@json_option
def move(folder: Path, db: str | None, files: str | None, as_json: bool) -> None:
    """Move a project from SQLite to PostgreSQL, its files to S3, or both.

    Stop its server first. Afterwards every command finds the new places through the same --dir. What is left behind
    is set aside there, not deleted.
    """
    from stoker._store import Layout, moving
    from stoker._wording.text import count

    if not db and not files:
        raise click.UsageError("Say where to, with --db, --files or both.")
    moved = moving.move(Layout(folder), db, files)
    if as_json:
        say_json(moved)
        return
    if db:
        say(f"Moved {count(sum(moved.rows.values()), 'row')} to {moved.database}. Each table has as many as before.")
    if files:
        say(f"Moved {count(moved.copied_files, 'file')} to {moved.files}.")
    for path in moved.set_aside:
        say(f"No longer used, and yours to delete: {path}")
    say(f"To serve it: stoker server{dir_flag(folder)}")


@click.command(cls=Command, epilog="stoker repair --dir project")
@dir_option
@json_option
def repair(folder: Path, as_json: bool) -> None:
    """Rebuild a damaged project.db from all that can still be read in it.

    Stop its server first. The damaged file is set aside, and so are the outputs of jobs that it no longer knows.
    """
    from stoker._store import Layout, repairing
    from stoker._wording.text import count, listing

    made = repairing.repair(Layout(folder))
    if as_json:
        say_json(made)
        return
    say(f"The database is sound now. It has {count(made.jobs, 'job')}, of which {made.done:,} are done.")
    if made.damaged_tables:
        say(f"Rows may have been lost from these tables: {listing(made.damaged_tables)}.")
    say(f"The old database, and what jobs made that it no longer knows as done, are in {made.set_aside}.")
    say("Now run or submit each unfinished batch again. Jobs that are done are skipped.")
