"""`stoker submit`"""

from __future__ import annotations

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker._batch.names import check_name
from stoker._batch.needs import READERS
from stoker._batch.quantities import priority, whole
from stoker._cli.common import dir_flag, json_option, read_with, say, say_json
from stoker._cli.places import key_option, place_options
from stoker._cli.run import TakesCommand, need_options
from stoker._wording.text import count

if TYPE_CHECKING:
    from collections.abc import Callable

    from stoker._batch.plan import Plan
    from stoker._server.desk.records import Receipt, Status
    from stoker._submit.place import Counter, Place

_EXAMPLES = """\
stoker submit sweep.toml --dir project
stoker submit sweep.toml --url https://example.org/ --wait
stoker submit --dir project --gpus 1 --api cuda --each seed=1..100 -- ./simulate --seed {seed}"""
_FAILURES_SHOWN = 10


@click.command(cls=TakesCommand, epilog=_EXAMPLES, short_help="Add a batch to a project.")
@click.argument("words", nargs=-1, metavar="[BATCH.toml | -- COMMAND...]")
@click.option("--each", metavar="NAME=VALUES", multiple=True, help="Values for {NAME}: a,b,c or 1..5. Repeatable.")
@need_options
@click.option("--retries", metavar="N", callback=read_with(whole), help="More tries for a failed job.  [default: 3]")
@click.option("--priority", metavar="N", callback=read_with(priority), help="Higher goes first.  [default: 0]")
@click.option("--retry-failed", is_flag=True, help="Also redo the jobs that failed or were cancelled.")
@click.option("--restart", is_flag=True, help="Redo every job that has ended, done or not.")
@click.option(
    "--name",
    metavar="NAME",
    callback=read_with(check_name),
    help="The batch's name.  [default: its file's or script's]",
)
@click.option("--wait", is_flag=True, help="Show progress until every job has ended. Exit 1 if any failed.")
@key_option
@json_option
@place_options
def submit(place: Place, wait: bool, as_json: bool, **options: Any) -> None:  # noqa: ANN401
    """Add a batch to a project, whether its server is running or not.

    The jobs come from the same batch file as for `stoker run`, or from one command, which is sent with the scripts and
    the program that it names. Submitting again changes the batch: jobs that are done stay done, and unfinished ones
    that are left out are withdrawn.
    """
    from msgspec.structs import asdict

    from stoker._server.desk import Desk
    from stoker._submit import sending

    def tell(text: str) -> None:
        say(text, err=as_json)

    wishes = sending.Wishes(**{field: options[field] for field in sending.Wishes._fields})
    voice = sending.Voice(tell, lambda text: say(f"Warning: {text}", err=True))
    receipt = sending.submit(place, _plan(click.get_current_context(), options), wishes, voice)
    _say_receipt(receipt, tell)
    with place.open() as desk:
        serving = not isinstance(desk, Desk) or desk.is_served()
        if not serving and receipt.jobs.waiting + receipt.jobs.running:
            tell(f"No server is running for this project. Start one with: stoker server{_flag(place)}")
        jobs = _wait(desk, receipt.batch, tell).jobs if wait else receipt.jobs
    tell(f"`stoker results {shlex.quote(receipt.batch)}{_flag(place)} --to FOLDER` copies the outputs.")
    if as_json:
        say_json(asdict(receipt) | {"jobs": jobs, "skipped": receipt.jobs.done, "serving": serving})
    click.get_current_context().exit(1 if wait and jobs.done < jobs.total else 0)


def _plan(ctx: click.Context, options: dict[str, Any]) -> Plan:
    from dataclasses import replace

    from stoker._batch.batch_file import from_file
    from stoker._batch.commands import from_command

    words, each = options["words"], options["each"]
    flags = {key: options[key] for key in READERS if options[key] is not None}
    is_command = bool(each) or ctx.meta["has_command"]
    if len(words) == 1 and (words[0].lower().endswith(".toml") or not is_command):
        if each:
            ctx.fail("--each goes with a command. In a batch file, write grid = { ... } under [jobs].")
        plan = from_file(Path(words[0]), flags, served=True)
    elif words and is_command:
        plan = from_command(each, words, flags)
    else:
        ctx.fail("Give one batch file, or -- and a command.")
    return replace(plan, **{key: options[key] for key in ("name", "retries") if options[key] is not None})


def _say_receipt(receipt: Receipt, tell: Callable[[str], None]) -> None:
    jobs = receipt.jobs
    words = f"Batch {receipt.batch}, version {receipt.version}{'' if receipt.new_version else ' (unchanged)'}: "
    words += f"{count(jobs.total, 'job')}, {receipt.new:,} new, {jobs.waiting + jobs.running:,} to run"
    words += f", {jobs.done:,} skipped as done{' (--restart redoes them)' if jobs.done else ''}"
    words += f", {jobs.failed:,} failed or cancelled (--retry-failed tries them again)" if jobs.failed else ""
    tell(f"{words}.")
    if receipt.withdrawn:
        why = "had another command, other parameters or other files"
        tell(f"Withdrew {count(receipt.withdrawn, 'unfinished job')} of this name that {why}.")


def _wait(desk: Counter, batch: str, tell: Callable[[str], None]) -> Status:
    from stoker._cli.rows import tally
    from stoker._model.batch import JobState
    from stoker._submit.following import watch

    try:
        for status in watch(desk, batch):
            tell(f"{time.strftime('%H:%M:%S')} {tally(status.jobs)}")
    except KeyboardInterrupt:
        say("The batch goes on. `stoker cancel` stops it.", err=True)
        raise
    for job in desk.jobs(batch, JobState.FAILED, limit=_FAILURES_SHOWN).jobs:
        tell(f"Failed: {job.name}: {job.failure}")
    if status.jobs.failed > _FAILURES_SHOWN:
        tell(f"... and {status.jobs.failed - _FAILURES_SHOWN:,} more.")
    return status


def _flag(place: Place) -> str:
    return dir_flag(place.where) if isinstance(place.where, Path) else f" --url {shlex.quote(place.where)}"
