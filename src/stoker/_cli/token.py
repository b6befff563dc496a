"""`stoker token`"""

import time
from pathlib import Path

import click

from stoker._cli.common import dir_option, json_option, read_with, say, say_json, say_table
from stoker._cli.examples import Group
from stoker._cli.places import project_database
from stoker._cli.server import read_name


@click.group(cls=Group, epilog="stoker token create laptop --dir project")
def token() -> None:
    """Make, list and revoke tokens for --url, the HTTP API, the dashboard and the metrics."""


@token.command(epilog="export STOKER_TOKEN=$(stoker token create laptop --dir project)")
@click.argument("name", required=False, callback=read_with(read_name))
@dir_option
@json_option
def create(name: str | None, folder: Path, as_json: bool) -> None:
    """Make a token, and print it. It cannot be shown again.

    Its holder can change every batch, and run Python code on the server.
    """
    from stoker._server.desk import tokens

    with project_database(folder) as db, db.transaction():
        taken = tokens.created(db)
        name = name or next(free for n in range(1, len(taken) + 2) if (free := f"token-{n}") not in taken)
        secret = tokens.create(db, time.time(), name)
    say_json({"name": name, "token": secret}) if as_json else say(secret)


@token.command("list", epilog="stoker token list --dir project")
@dir_option
@json_option
def list_(folder: Path, as_json: bool) -> None:
    """List the tokens' names."""
    from stoker._server.desk import tokens

    with project_database(folder) as db:
        created = tokens.created(db)
    if as_json:
        say_json([{"name": name, "created_at": at} for name, at in created.items()])
        return
    rows = [(name, time.strftime("%Y-%m-%d %H:%M", time.localtime(at))) for name, at in created.items()]
    say_table([("NAME", "CREATED"), *rows] if rows else [("There is no token yet.",)])


@token.command(epilog="stoker token revoke laptop --dir project")
@click.argument("name")
@dir_option
def revoke(name: str, folder: Path) -> None:
    """Revoke a token. A running server refuses it from its next request on."""
    from stoker._server.desk import tokens

    with project_database(folder) as db, db.transaction():
        tokens.revoke(db, name)
    say(f"Revoked the token {name}.")
