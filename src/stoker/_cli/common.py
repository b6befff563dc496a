"""Options and output that the commands share."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from stoker._wording.text import printable

DEFAULT_DIR = Path(".stoker")


def read_with(read: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """An option's callback, for a value that is read by the same function as in a batch file."""

    def callback(ctx: click.Context, param: click.Parameter, value: str | None) -> object:
        try:
            return None if value is None else read(value)
        except ValueError as error:
            raise click.BadParameter(f"`{value}` will not do; {error}") from None

    return callback


def _declarations(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, int]:
    from stoker._batch import needs, quantities
    from stoker._model.devices import APIS, VENDORS

    declared = {}
    for value in values:
        name, _, number = value.partition("=")
        try:
            kind, count = needs.kind(name), quantities.whole(number)
        except ValueError:
            kind, count = "", 0
        if not 0 < count <= 1024:
            raise click.BadParameter(f"`{value}` will not do; write a name and a count up to 1024, as in fpga=2")
        if kind in (*VENDORS, *APIS, "other", "pci"):
            raise click.BadParameter(f"`{kind}` is kept for cards that a driver reports; choose another name")
        declared[kind] = count
    return declared


def is_client(folder: Path) -> bool:
    from stoker._store import Layout

    return Layout(folder).client_database.exists()


def _state_folder(ctx: click.Context, param: click.Parameter, folder: Path) -> Path:
    """In a client's data directory, --dir can be left out."""
    if ctx.get_parameter_source("folder") is click.core.ParameterSource.DEFAULT and ctx.command.name != "run":
        return Path() if not folder.exists() and is_client(Path()) else folder
    return folder


dir_option = click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=DEFAULT_DIR,
    show_default=True,
    callback=_state_folder,
    help="Where the state lives.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
batch_option = click.option("--batch", metavar="NAME", help="Which batch.  [default: the one run last]")
log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="With json, the log is one JSON object a line.",
)
declare_option = click.option(
    "--declare",
    "declared",
    metavar="NAME=COUNT",
    multiple=True,
    callback=_declarations,
    help="Accelerators that no driver reports, such as fpga=2. Jobs ask for one with --gpu-type NAME.",
)


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def say_table(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def dir_flag(folder: Path) -> str:
    """What a suggested command needs in order to find this state."""
    return "" if folder == DEFAULT_DIR else f" --dir {shlex.quote(str(folder))}"
