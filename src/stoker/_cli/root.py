"""`stoker` itself: lists the commands without loading them, loads the one that is named, and words its errors."""

import importlib
import os
import sys

import click

from stoker import __version__
from stoker._cli.examples import Command
from stoker._model.errors import InputError, StateError

# Each command is the function of its name in the module that is given here, with its line in the list.
_SECTIONS = {
    "Working": {
        "run": ("run", "Run a batch on this machine."),
        "client": ("client", "Work for BOINC projects, in place of the `boinc` program."),
        "handback": ("client", "Give a data directory back to the stock BOINC client."),
        "server": ("server", "Serve a BOINC project, and create it on first use."),
    },
    "Watching": {
        "status": ("status", "Show the progress of a batch, a server or a client."),
        "dashboard": ("dashboard", "Show a batch or a client in a browser."),
        "why": ("why", "Say why a job waits or failed, or why a card or host idles."),
        "logs": ("logs", "Print what a job wrote to stdout, and then to stderr."),
        "devices": ("devices", "List the cards, or pause, drain or resume one."),
    },
    "Checking": {
        "check": ("check", "Find what is wrong in batch files and BOINC's files."),
        "doctor": ("doctor", "Check the drivers, permissions, configuration and cards."),
        "simulate": ("simulate", "Run the client's scheduler on a simulated machine."),
        "plan": ("plan", "See which hosts get which versions of a batch."),
    },
    "Running a project": {
        "submit": ("submit", "Add a batch to a project."),
        "results": ("results", "Copy the outputs of finished jobs to FOLDER/<job>/<file>."),
        "cancel": ("orders", "Cancel a served batch, or some of its jobs."),
        "priority": ("orders", "Set a served batch's priority."),
        "account": ("account", "List, add, invite, reset and block a project's volunteers."),
        "token": ("token", "Make, list and revoke a project's access tokens."),
        "key": ("key", "Show or replace the key that signs a project's apps."),
        "backup": ("backup", "Copy a project to a folder, also while it is being served."),
        "move": ("backup", "Move a project to PostgreSQL, or its files to S3."),
        "repair": ("backup", "Rebuild a damaged project.db from all that can be read."),
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, (module, _) in section.items()}


class _Stoker(click.Group, Command):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in section.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:  # all, so that a near miss gets its hint
            self.add_command(getattr(importlib.import_module(f"{__package__}.{_MODULES[name]}"), name))
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        from stoker._cli.common import say

        try:
            return super().invoke(ctx)
        except (InputError, StateError) as error:
            say(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except OSError as error:
            say(f"Error: {error}", err=True)
            sys.exit(1)
        except KeyboardInterrupt:
            say("Interrupted.", err=True)
            sys.exit(130)


@click.group(
    cls=_Stoker,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="stoker run --gpus 0.5 --each lr=0.1,0.01 --each seed=1..3 -- python train.py {lr} {seed}",
)
@click.version_option(__version__, prog_name="stoker")
def root() -> None:
    """Keeps every GPU and core fed."""
