"""The command line. Each command imports what it needs only when it runs, so that `--help` and `status` are quick."""

import importlib
import io
import os
import sys

import click

from stoker import __version__
from stoker._cli.common import Command, say
from stoker._model.errors import InputError, StateError

# Each command is the function of its name in this module.
_MODULES = {
    "run": "run",
    "client": "client",
    "handback": "client",
    "server": "server",
    "submit": "submit",
    "cancel": "orders",
    "priority": "orders",
    "key": "key",
    "token": "token",
    "account": "account",
    "plan": "plan",
    "backup": "backup",
    "move": "backup",
    "repair": "backup",
    "status": "status",
    "why": "why",
    "logs": "logs",
    "results": "results",
    "devices": "devices",
    "simulate": "simulate",
    "dashboard": "dashboard",
    "doctor": "doctor",
    "check": "check",
}


class _Stoker(click.Group, Command):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:  # all, so that a near miss gets its hint
            self.add_command(getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name))
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> object:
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
def _stoker() -> None:
    """Keeps every GPU and core fed."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _stoker(prog_name="stoker")
