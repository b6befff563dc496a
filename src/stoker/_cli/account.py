"""`stoker account`"""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import dir_option, json_option, read_with, say, say_json, say_table
from stoker._cli.examples import Group
from stoker._cli.places import project_database
from stoker._cli.server import read_name
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._store import Database
    from stoker._store.accounts import Member


@click.group(cls=Group, epilog="stoker account list --dir project")
def account() -> None:
    """List, add, invite, reset and block a project's volunteers."""


@account.command("list", epilog="stoker account list --dir project")
@dir_option
@json_option
def list_(folder: Path, as_json: bool) -> None:
    """List the accounts."""
    from stoker._store import accounts

    with project_database(folder) as db:
        members = accounts.members(db)
    if as_json:
        say_json([member._asdict() for member in members])
        return
    rows = [(m.id, m.name, m.email or "-", _day(m.created_at), "blocked" if m.blocked else "") for m in members]
    say_table([("#", "NAME", "E-MAIL", "JOINED", ""), *rows] if rows else [("There is no account yet.",)])


@account.command(epilog="stoker account add 'Lab cluster' --dir project")
@click.argument("name", callback=read_with(read_name))
@dir_option
@json_option
def add(name: str, folder: Path, as_json: bool) -> None:
    """Make an account that has no password, and print its key. The key cannot be shown again."""
    from stoker._server import joining
    from stoker._store import accounts, get_setting

    with project_database(folder) as db, db.transaction():
        number, url = accounts.create(db, name, key := accounts.new_key()), get_setting(db, "public_url")
    weak_key = accounts.weak_key(number, key)
    if as_json:
        say_json({"id": number, "name": name, "key": key, "weak_key": weak_key})
        return
    say(f"Account {number}, {name}, has the key {key}. Attach with one of:")
    say("\n".join(f"  {line}" for line in joining.attach_lines(url or "URL", key)))
    say(f"Its weak key, which can work but not change the account, is {weak_key}.")


@account.command(epilog="stoker account invite --dir project")
@click.option("--renew", is_flag=True, help="Replace the code that the server prints, which anyone may use.")
@dir_option
@json_option
def invite(renew: bool, folder: Path, as_json: bool) -> None:
    """Print an invitation code that is good for one account."""
    from stoker._store import Layout, Site, accounts, get_setting

    with project_database(folder) as db, db.transaction():
        if renew:  # that code is stored as it is
            Site.open(Layout(folder)).keep_secrets()
        code = accounts.standing_code(db, renew=True) if renew else accounts.invite(db)
        url = get_setting(db, "public_url")
    link = url and f"{url}?invite_code={code}"
    if as_json:
        say_json({"code": code, "link": link})
    else:
        use = "replaces the one that the server printed" if renew else "is good for one account"
        say(f"The code {code} {use}." + (f" Send this link:\n  {link}" if link else ""))


@account.command(epilog="stoker account reset 7 --dir project")
@click.argument("number", type=click.IntRange(1, 2**62))
@click.option("--keep-key", is_flag=True, help="Ask for the account's key, and keep it, so that its hosts work on.")
@dir_option
@json_option
def reset(number: int, keep_key: bool, folder: Path, as_json: bool) -> None:
    """Give an account a new password and a new key, and print them. Its hosts must then attach again."""
    import secrets

    from stoker._server import passwords
    from stoker._store import accounts
    from stoker._wire.accounts import password_hash

    with project_database(folder) as db:
        if (member := next((each for each in accounts.members(db) if each.id == number), None)) is None:
            raise InputError(f"There is no account {number}. See `stoker account list`.")
        key = _known_key(db, member) if keep_key else accounts.new_key()
        password = secrets.token_hex(10)
        sealed = member.email and passwords.seal(password_hash(member.email, password), key)
        with db.transaction():
            accounts.set_key(db, number, key, sealed)
    if as_json:
        say_json(
            {"id": number, "password": sealed and password, "key": key, "weak_key": accounts.weak_key(number, key)}
        )
        return
    if sealed:
        say(f"Account {number}, {member.name}, now logs in as {member.email} with the password {password}")
    if not keep_key:
        say(f"The key of account {number} is now {key}. Its hosts must detach, and attach with that.")


def _known_key(db: Database, member: Member) -> str:
    """The database does not hold it. The volunteer finds it in account_*.xml on any attached host."""
    from stoker._store import accounts

    if not member.email:
        raise InputError(f"Account {member.id} has no password. To give it a new key, leave out --keep-key.")
    key: str = click.prompt("The account's key", hide_input=True, err=True).strip()
    if (found := accounts.authenticate(db, key)) is None or found.weak or found.id != member.id:
        raise InputError(f"That is not the full key of account {member.id}, or the account is blocked.")
    return key


@account.command(epilog="stoker account block 7 --dir project")
@click.argument("number", type=click.IntRange(1, 2**62))
@click.option("--undo", is_flag=True, help="Let it in again.")
@dir_option
def block(number: int, undo: bool, folder: Path) -> None:
    """Refuse an account's keys and password. Its tasks, and its results that are not yet accepted, go to others."""
    from stoker._store import accounts, served

    with project_database(folder) as db, db.transaction():
        if not accounts.set_blocked(db, number, not undo):
            raise InputError(f"There is no account {number}. See `stoker account list`.")
        if not undo:
            served.dismiss_account(db, time.time(), number)
    say(f"Account {number} is {'no longer ' if undo else ''}blocked.")


def _day(when: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(when))
