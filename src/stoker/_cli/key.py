"""`stoker key`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import json_option, say, say_json
from stoker._cli.examples import Group
from stoker._cli.places import key_option, place_options

if TYPE_CHECKING:
    from stoker._submit.place import Place


@click.group(cls=Group, epilog="stoker key show --dir project")
def key() -> None:
    """Show or replace the key that signs a project's apps."""


@key.command(epilog="stoker key show --dir project")
@json_option
@place_options
def show(place: Place, as_json: bool) -> None:
    """Show the public key, and where the private one is."""
    from stoker._release.signing import fingerprint
    from stoker._submit import keyring

    with place.open() as desk:
        public = desk.about().key
        path = keyring.find(desk, public) if public else None
    if as_json:
        say_json({"fingerprint": public and fingerprint(public), "public_key": public, "file": path and str(path)})
    elif public:
        say(f"Key {fingerprint(public)}. Its private half is {path or 'in none of the usual places here'}.")
        say(public.rstrip())
    else:
        say("The project has no key yet: the first `stoker submit` makes one.")


@key.command(epilog="stoker key rotate --dir project")
@key_option
@click.option(
    "--new-key",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The new key's file. If it does not exist, it is made.  [default: a new one in the usual place]",
)
@click.option("--lost", is_flag=True, help="Do without the old key. Each attached host must then detach and attach.")
@json_option
@place_options
def rotate(key: Path | None, new_key: Path | None, lost: bool, place: Place, as_json: bool) -> None:
    """Replace the key, and sign every batch again.

    The old key vouches for the new one, so a host changes over at its next call. A host that misses two rotations
    must detach and attach again.
    """
    from stoker._release.signing import fingerprint
    from stoker._submit import keyring

    with place.open() as desk:
        new = keyring.rotate(desk, key, new_key, lost)
    if as_json:
        say_json({"fingerprint": fingerprint(new.public), "public_key": new.public, "file": str(new.path)})
        return
    say(f"The project's key is now {fingerprint(new.public)}, in {new.path}. Keep a copy.")
    say("Attached hosts get no work until they detach and attach again." if lost else "Hosts learn it when they call.")
