"""`stoker run`"""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker._batch.names import check_name
from stoker._batch.needs import READERS
from stoker._batch.quantities import whole
from stoker._cli.common import declare_option, dir_option, json_option, log_format_option, read_with, say_json
from stoker._cli.dashboard import dashboard_option, serving, spare_batch_file
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._batch.plan import Plan
    from stoker._local.door import Door

_EXAMPLES = """\
stoker run sweep.toml
stoker run --from commands.txt --vram 10G
stoker run --gpus 0.5 --each lr=0.1,0.01 --each seed=1..3 -- python train.py --lr {lr} --seed {seed}"""

_NEEDS = {
    "gpus": ("N", "Cards for each job: a part such as 0.5, or 1, 2, ...  [default: none]"),
    "vram": ("SIZE", "GPU memory for each job, such as 6G. Without --gpus, cards are packed by memory."),
    "min_capability": ("X.Y", "The lowest CUDA compute capability that will do."),
    "gpu_type": ("NAME", "Only nvidia, amd or intel cards, or a declared accelerator."),
    "api": ("NAME", "Only cards that cuda, opencl or rocm lists."),
    "cpus": ("N", "Cores for each job.  [default: 1]"),
    "mem": ("SIZE", "RAM for each job, such as 4G."),
    "timeout": ("TIME", "Stop a job that has run this long, such as 90m."),
}


def need_options(function: Callable[..., None]) -> Callable[..., None]:
    for key, (metavar, text) in reversed(_NEEDS.items()):
        function = click.option(
            f"--{key.replace('_', '-')}", metavar=metavar, callback=read_with(READERS[key]), help=text
        )(function)
    return function


class TakesCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_command"] = "--" in args
        try:
            return super().parse_args(ctx, spare_batch_file(args))
        except click.NoSuchOption as error:
            if not ctx.meta["has_command"]:
                ctx.fail(f"{error.format_message()} If it belongs to your command, put -- before the command.")
            raise


@click.command(cls=TakesCommand, epilog=_EXAMPLES, short_help="Run a batch on this machine.")
@click.argument("words", nargs=-1, metavar="[BATCH.toml | -- COMMAND...]")
@click.option("--from", "lines", metavar="FILE", help="Run each line as a shell command; - is standard input.")
@click.option("--each", metavar="NAME=VALUES", multiple=True, help="Values for {NAME}: a,b,c or 1..5. Repeatable.")
@need_options
@click.option("--retries", metavar="N", callback=read_with(whole), help="More tries for a failed job.  [default: 0]")
@click.option("--retry-failed", is_flag=True, help="Also run the jobs that failed in an earlier run.")
@click.option("--restart", is_flag=True, help="Run every job again, done or not.")
@click.option(
    "--max-cpus",
    metavar="N",
    callback=read_with(READERS["cpus"]),
    help="A hard limit on the cores of all jobs together.",
)
@click.option(
    "--max-temp", type=click.IntRange(20, 150), metavar="C", help="Rest a card that reaches this temperature."
)
@declare_option
@click.option(
    "--name",
    metavar="NAME",
    callback=read_with(check_name),
    help="The batch's name.  [default: its file's or script's]",
)
@click.option("--listen", is_flag=True, help="Let other machines join, with the key that it prints.")
@click.option("--host", metavar="ADDRESS", help="With --listen: where.  [default: all of this machine's addresses]")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="With --listen.  [default: any, kept on resuming]"
)
@click.option("--url", metavar="URL", help="With --listen: how the others reach it, if not by its first address.")
@dashboard_option
@dir_option
@click.option("-q", "--quiet", is_flag=True, help="Print no line for a job that starts or succeeds.")
@log_format_option
@json_option
@click.pass_context
def run(ctx: click.Context, /, folder: Path, quiet: bool, as_json: bool, **options: Any) -> None:  # noqa: ANN401
    """Run a batch on every GPU and core of this machine.

    The jobs come from a batch file, from a file of shell commands, or from one command and a grid of values. Running
    the same batch again resumes it: a job is new only if its command, parameters or files have changed.
    """
    for number in (signal.SIGINT, signal.SIGTERM):  # until the event loop takes them over
        signal.signal(number, signal.default_int_handler)
    plan = _plan(ctx, options)
    door = _door(ctx, options)

    from stoker._cli.progress import open_display, surviving
    from stoker._cli.summary import log_summary, say_summary
    from stoker._local.run import Settings
    from stoker._local.run import run as run_plan
    from stoker._local.views import Kind, News
    from stoker._model.events import Preferences
    from stoker._store import Layout

    settings = Settings(
        preferences=Preferences(options["max_cpus"], options["max_temp"]),
        declared=options["declared"],
        restart=options["restart"],
        retry_failed=options["retry_failed"],
        door=door,
        beside=lambda: serving(
            folder, options["dashboard"], lambda url: display.tell([News(Kind.NOTE, f"Dashboard: {url}")])
        ),
    )
    with open_display(sys.stderr if as_json else sys.stdout, quiet, options["log_format"]) as display:
        summary = run_plan(plan, Layout(folder), settings, display)
    if as_json:
        with surviving(sys.stdout):
            say_json(summary)
    elif options["log_format"] == "json":
        log_summary(summary)
    else:
        say_summary(summary, folder)
    ctx.exit(130 if summary.interrupted else 0 if summary.jobs.done == summary.jobs.total else 1)


def _door(ctx: click.Context, options: dict[str, Any]) -> Door | None:
    if not options["listen"]:
        if given := next((name for name in ("host", "port", "url") if options[name] is not None), None):
            ctx.fail(f"--{given} goes with --listen.")
        return None
    if options["lines"] is not None or options["each"] or ctx.meta["has_command"]:
        ctx.fail("--listen needs a batch file, which says what to send to the other machines.")
    from stoker._local.door import Door
    from stoker._server.settings import public_url

    try:
        url = public_url(options["url"]) if options["url"] else ""
    except ValueError as error:
        ctx.fail(f"--url `{options['url']}` will not do; {error}")
    return Door(_plan(ctx, options, served=True), options["host"] or "0.0.0.0", options["port"], url)


def _plan(ctx: click.Context, options: dict[str, Any], *, served: bool = False) -> Plan:
    from dataclasses import replace

    from stoker._batch.batch_file import from_file
    from stoker._batch.commands import from_grid, from_lines

    words, lines, each = options["words"], options["lines"], options["each"]
    if options["max_cpus"] == 0:
        ctx.fail("--max-cpus 0 would let nothing run. Leave it out for no limit.")
    flags = {key: options[key] for key in _NEEDS if options[key] is not None}
    is_command = bool(each) or ctx.meta["has_command"]
    if lines is not None:
        if words or each:
            ctx.fail("--from takes its commands from the file. Give no batch file, --each or command with it.")
        plan = from_lines(Path(lines), flags)
    elif len(words) == 1 and (words[0].lower().endswith(".toml") or not is_command):
        if each:
            ctx.fail("--each goes with a command. In a batch file, write grid = { ... } under [jobs].")
        plan = from_file(Path(words[0]), flags, served=served)
    elif words and is_command:
        plan = from_grid(each, words, flags)
    elif words:
        ctx.fail("Give one batch file, or put -- before a command.")
    else:
        ctx.fail("Say what to run: a batch file, --from FILE, or --each NAME=VALUES -- COMMAND.")
    return replace(plan, **{key: options[key] for key in ("name", "retries") if options[key] is not None})
