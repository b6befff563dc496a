"""`stoker client` and `stoker handback`"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker import __version__
from stoker._cli.common import json_option, log_format_option, say, say_json, say_table
from stoker._cli.dashboard import dashboard_option, serving
from stoker._cli.examples import Command

if TYPE_CHECKING:
    from stoker._client.log import Message

# Each is an option of cc_config.xml as well.
_SWITCHES = {
    "exit_when_idle": "Exit when every task is reported and no project has more.",
    "exit_after_finish": "Exit when one task has ended.",
    "abort_jobs_on_exit": "Abort and report all tasks before exiting.",
    "fetch_minimal_work": "Fetch one task for each device, and no buffer.",
    "allow_remote_gui_rpc": "Take GUI RPC from any host that has the password.",
    "allow_multiple_clients": "Tell projects that other clients may run on this machine.",
    "no_gpus": "Use no GPU.",
    "no_priority_change": "Run apps at the client's own priority.",
    "skip_cpu_benchmarks": "Do not measure the processor's speed.",
    "suppress_net_info": "Do not tell projects this machine's name and address.",
    "unsigned_apps_ok": "Run programs that have no signature.",
}
_ALWAYS_SO = ("no_info_fetch", "check_all_logins", "insecure", "launched_by_manager")
_UNHEEDED = ("exit_before_start", "exit_before_upload", "saver", "run_by_updater", "detach_console")
_UNHEEDED_WITH_VALUE = ("exit_after_app_start", "file_xfer_giveup_period")

_dir_option = click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=Path(),
    help="The BOINC data directory.  [default: the current one]",
)


def _stock_flags(command: Callable[..., None]) -> Callable[..., None]:
    for name, words in reversed(_SWITCHES.items()):
        command = click.option(f"--{name}", is_flag=True, help=words)(command)
    for name in (*_ALWAYS_SO, *_UNHEEDED, *_UNHEEDED_WITH_VALUE):
        command = click.option(f"--{name}", is_flag=name not in _UNHEEDED_WITH_VALUE, hidden=True)(command)
    return command


@click.command(
    cls=Command,
    epilog="stoker client --dir /var/lib/boinc-client\nstoker client --attach_project https://example.org/ ACCOUNT_KEY",
)
@_dir_option
@click.option("--attach_project", nargs=2, metavar="URL KEY", multiple=True, help="Attach to a project.")
@click.option("--update_prefs", metavar="URL", multiple=True, help="Call a project at once.")
@click.option("--reset_project", metavar="URL", multiple=True, help="Drop a project's tasks and files.")
@click.option("--detach_project", metavar="URL", multiple=True, help="Detach from a project, and delete its folder.")
@click.option("--show_projects", is_flag=True, help="List the attached projects, and exit.")
@click.option("--gui_rpc_port", type=click.IntRange(1, 65535), default=31416, metavar="N", help="[default: 31416]")
@click.option("--gui_rpc_unix_domain", is_flag=True, help="Take GUI RPC on the Unix socket only.")
@click.option("--no_gui_rpc", is_flag=True, help="Take no GUI RPC.")
@_stock_flags
@click.option("--start_delay", type=click.FloatRange(0, 1e9), metavar="SECONDS", help="Wait before running tasks.")
@click.option("--run_cpu_benchmarks", is_flag=True, help="Measure the processor's speed again.")
@click.option("--redirectio", is_flag=True, help="Write the log to stdoutdae.txt, and errors to stderrdae.txt.")
@click.option("--daemon", is_flag=True, help="The same, and go into the background once started.")
@click.option("--abandon-unsupported", is_flag=True, help="Abort the stock client's VirtualBox and container tasks.")
@dashboard_option
@log_format_option
@click.option("--json", "as_json", is_flag=True, help="Report as JSON, and log with the fields of BOINC's messages.")
@click.version_option(__version__, prog_name="stoker")
def client(folder: Path, as_json: bool, **flags: Any) -> None:  # noqa: ANN401
    """Work for BOINC projects, in place of the `boinc` program.

    It carries on with the projects, tasks and checkpoints that are in the data directory. boinccmd, BOINC Manager and
    boinctui control it as before. It contacts no host but the attached projects, so --no_info_fetch is always so.
    """
    if flags["show_projects"]:
        _show_projects(folder, as_json)
        return
    from stoker._client import main
    from stoker._client.controls import ProjectOrder
    from stoker._client.log import Message, Priority
    from stoker._system import daemon

    orders = {"update_prefs": "update", "reset_project": "reset", "detach_project": "detach"}
    release = daemon.fork() if flags["daemon"] else None

    show = _show_json if as_json else _show_json_line if flags["log_format"] == "json" else _show

    def tell(url: str) -> None:
        """Past the event log, which any local user may read."""
        show(Message(0, time.time(), "", Priority.INFO, f"Dashboard: {url}"))

    def started() -> None:
        if flags["redirectio"] or flags["daemon"]:
            daemon.redirect(folder / "stdoutdae.txt", folder / "stderrdae.txt")
        if release:
            release()

    launch = main.Launch(
        options={name: flags[name] for name in (*_SWITCHES, "start_delay") if flags[name]},
        gui_rpc=not flags["no_gui_rpc"],
        port=None if flags["gui_rpc_unix_domain"] else flags["gui_rpc_port"],
        attach=flags["attach_project"],
        orders=[(url, ProjectOrder(order)) for name, order in orders.items() for url in flags[name]],
        benchmark=flags["run_cpu_benchmarks"],
        abandon_unsupported=flags["abandon_unsupported"],
        unheeded=[f"--{name}" for name in (*_UNHEEDED, *_UNHEEDED_WITH_VALUE) if flags[name]],
        started=started,
        beside=lambda: serving(folder, flags["dashboard"], tell),
    )
    if main.run(folder, launch, show):
        sys.exit(130)


@click.command(cls=Command, epilog="stoker handback --dir /var/lib/boinc-client")
@_dir_option
@json_option
def handback(folder: Path, as_json: bool) -> None:
    """Write a current client_state.xml, from which the stock BOINC client carries on.

    Stop `stoker client` first. It writes the file itself whenever it exits cleanly, so this is for after a crash.
    """
    from stoker._client import main
    from stoker._wording.text import count

    projects, tasks = main.hand_back(folder, lambda message: say(message.text, err=True))
    path = os.path.abspath(folder / "client_state.xml")
    if as_json:
        say_json({"path": path, "projects": projects, "tasks": tasks})
    else:
        say(f"Wrote {path} with {count(projects, 'project')} and {count(tasks, 'task')}. The stock client can start.")


def _show(message: Message) -> None:
    when = time.strftime("%d-%b-%Y %H:%M:%S", time.localtime(message.time))
    click.echo(f"{when} [{message.project or '---'}] {message.text}")


def _show_json(message: Message) -> None:
    click.echo(json.dumps(message._asdict() | {"priority": message.priority.name.lower()}))


def _show_json_line(message: Message) -> None:
    from stoker._cli.json_log import json_line

    click.echo(json_line(message.time, message.priority.level, "client", message.text, project=message.project or None))


def _show_projects(folder: Path, as_json: bool) -> None:
    from stoker._client.inquiry import accounts

    found = accounts(folder)
    if as_json:
        say_json([{"url": url, "name": name} for url, name in found])
    else:
        say_table(found or [("No project is attached.",)])
