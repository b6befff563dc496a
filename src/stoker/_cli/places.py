"""How commands find a project."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker._cli.common import dir_option
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._store import Database

key_option = click.option(
    "--key",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file of the project's private signing key.  [default: found by itself]",
)


@contextlib.contextmanager
def project_database(folder: Path) -> Iterator[Database]:
    from stoker._store import Layout, Site

    if not (layout := Layout(folder)).has_project():
        raise InputError(f"There is no project in {layout.root}. Name its folder with --dir, or start `stoker server`.")
    with Site.open(layout).connect() as db:
        yield db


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
