"""The options that say where a project is."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from stoker._cli.common import dir_option

key_option = click.option(
    "--key",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file of the project's private signing key.  [default: found by itself]",
)


def place_options(function: Callable[..., None]) -> Callable[..., None]:
    """The command gets a `place`."""

    @dir_option
    @click.option("--url", metavar="URL", help="A project on another machine, in place of --dir.")
    @click.option("--token", metavar="TOKEN", help="For --url.  [default: $STOKER_TOKEN]")
    @functools.wraps(function)
    def command(*args: object, folder: Path, url: str | None, token: str | None, **options: Any) -> None:  # noqa: ANN401
        from stoker._submit.place import Place

        ctx = click.get_current_context()
        if url is not None and ctx.get_parameter_source("folder") is not click.core.ParameterSource.DEFAULT:
            ctx.fail("Give --dir or --url, not both.")
        if url is None and token is not None:
            ctx.fail("--token goes with --url.")
        function(*args, place=Place(folder if url is None else url, token), **options)

    return command
