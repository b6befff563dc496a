"""The submitter's private signing keys. Each lies in a file that is named after its public half.

One is kept in the project's folder only while that is at hand and the project is not public.
"""

import os
from pathlib import Path
from typing import NamedTuple

from stoker._input.text import read_text
from stoker._model.errors import InputError, StateError
from stoker._release.signing import fingerprint
from stoker._server.desk import Desk, keys
from stoker._server.desk.records import About, Rotation
from stoker._submit.place import Counter, UnreachableError
from stoker._system.files import write_whole
from stoker._wire import signatures as rsa


class Key(NamedTuple):
    private: rsa.PrivateKey
    path: Path

    @property
    def public(self) -> str:
        return rsa.public_text(self.private)


def read(path: Path) -> Key:
    try:
        return Key(rsa.read_private_key(read_text(path)), path)
    except ValueError as error:
        raise InputError(f"{path}: the key {error}. It must be a private key of 1024 bits, in BOINC's format") from None


def find(desk: Counter, public: str) -> Path | None:
    paths = (folder / f"{fingerprint(public)}.key" for folder in _folders(desk))
    return next(filter(os.path.exists, paths), None)


def existing(desk: Counter, public: str, named: Path | None) -> Key:
    """The private half of the project's key."""
    if not (path := named or find(desk, public)):
        name = f"{fingerprint(public)}.key"
        raise InputError(
            f"The project's hosts accept only files that are signed with its key, and that is not here. Copy {name}"
            f" into {_own_folder()} from the project's keys folder or from whoever has it, or name it with --key FILE."
            " If it is lost, see `stoker key rotate --help`."
        )
    if (key := read(path)).public != public:
        raise InputError(f"{path}: {keys.another_key(public, key.public)}")
    return key


def fresh(desk: Counter, about: About, named: Path | None) -> Key:
    """The one in the file that is named, if there is one. Otherwise a new one, which is on the disk on return."""
    if named and os.path.lexists(named):
        return read(named)
    private = rsa.new_key()
    folder = _folders(desk)[0 if about.public else -1]
    path = named or folder / f"{fingerprint(rsa.public_text(private))}.key"
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(path, rsa.private_text(private).encode(), 0o600)
    except OSError as error:
        raise InputError(f"Cannot keep a signing key in {path.parent}: {error.strerror}. Use --key FILE.") from None
    return Key(private, path)


def rotate(desk: Counter, old_file: Path | None, new_file: Path | None, lost: bool) -> Key:
    """Only what the old key has signed is signed again, so a server cannot have anything else signed."""
    about = desk.about()
    if about.key is None:
        raise InputError("The project has no key yet: the first `stoker submit` makes one.")
    if lost and not isinstance(desk, Desk):
        raise InputError("--lost works only on the project's own machine, with --dir.")
    old = None if lost else existing(desk, about.key, old_file)
    signed = desk.signatures().files
    keys.check_signed(about.key, signed)
    new = fresh(desk, about, new_file)
    succession = rsa.sign(old.private, rsa.key_md5(new.public)) if old else ""
    rotation = Rotation(new.public, succession, {md5: rsa.sign(new.private, md5) for md5 in signed})
    try:
        desk.rotate(rotation, lost=lost) if isinstance(desk, Desk) else desk.rotate(rotation)
    except UnreachableError:
        raise StateError(
            f"The project did not confirm the new key, which is in {new.path}. If `stoker key show` gives"
            f" {fingerprint(new.public)}, do not rotate again: a host that misses two rotations must attach anew."
        ) from None
    return new


def _folders(desk: Counter) -> list[Path]:
    return [_own_folder(), *([keys.folder(desk.layout)] if isinstance(desk, Desk) else [])]


def _own_folder() -> Path:
    config = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(config if os.path.isabs(config) else os.path.expanduser("~/.config"), "stoker", "keys")
