"""The public half of a project's code-signing key. The first batch sets it; only its private half can replace it."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from stoker._model.allowance import is_loopback
from stoker._model.errors import InputError
from stoker._model.release import Release
from stoker._release.signing import files_of, fingerprint, with_signatures
from stoker._server.desk.records import Rotation
from stoker._store import Database, Layout, ensure_setting, get_setting, served, set_setting
from stoker._wire import signatures as rsa

_KEY, _SUCCESSION = "code_sign_key", "code_sign_key_signature"


def public_key(db: Database) -> str | None:
    return get_setting(db, _KEY)


def is_public(url: str | None) -> bool:
    return url is not None and not is_loopback(urlsplit(url).hostname or "")


def folder(layout: Layout) -> Path:
    """Where the private half may lie while the project is not public."""
    return layout.root / "keys"


def exposed_key(layout: Layout, url: str | None) -> str | None:
    """A warning, if a public project holds its private key."""
    if not (is_public(url) and (found := sorted(folder(layout).glob("*.key")))):
        return None
    return (
        f"The project is public, but its private signing key is in {folder(layout)}. Whoever breaks into this server"
        " could then run code on every volunteer's machine. Copy it to ~/.config/stoker/keys/ on the machine that"
        f" you submit from, and then: rm {shlex.join(map(str, found))}"
    )


def check_signed(key: str, signed: dict[str, str]) -> None:
    """`signed` holds signatures by MD5."""
    if problem := rsa.key_problem(key) or (not rsa.is_exact(key) and "is not laid out as clients need it"):
        raise InputError(f"The signing key {problem}.")
    for md5, signature in signed.items():
        if not (rsa.is_exact(signature) and rsa.verify(key, md5, signature)):
            raise InputError(f"The file with the MD5 {md5} is not signed with the key {fingerprint(key)}.")


def adopt(db: Database, key: str) -> None:
    db.lock(_KEY)
    if (ours := ensure_setting(db, _KEY, key)) != key:
        raise InputError(another_key(ours, key))


def another_key(ours: str, theirs: str) -> str:
    return (
        f"The project's signing key is {fingerprint(ours)}, so its hosts would refuse files that are signed with"
        f" {fingerprint(theirs)}. Name the project's own with --key FILE, or change it with `stoker key rotate`."
    )


def signatures(db: Database) -> dict[str, str]:
    return {file.blob.md5: file.signature for _, release in releases(db) for file in files_of(release)}


def rotate(db: Database, now: float, rotation: Rotation, lost: bool) -> None:
    """Every batch gets a new version, so that its waiting jobs run under the new key."""
    db.lock(_KEY)
    if (old := public_key(db)) is None or old == rotation.key:
        raise InputError("The project has this key already." if old else "The project has no key to replace yet.")
    check_signed(rotation.key, rotation.files)
    vouched = rsa.is_exact(rotation.signature) and rsa.verify(old, rsa.key_md5(rotation.key), rotation.signature)
    if not (vouched or lost):
        raise InputError(f"The new key is not signed with the project's key, {fingerprint(old)}.")
    if signatures(db).keys() - rotation.files.keys():
        raise InputError("A batch has files that are not signed with the new key, as it came meanwhile. Try again.")
    for batch, release in list(releases(db)):
        served.add_release(db, now, batch, with_signatures(release, rotation.files))
    set_setting(db, _KEY, rotation.key)
    set_setting(db, _SUCCESSION, rotation.signature if vouched else "")


def releases(db: Database) -> Iterator[tuple[int, Release]]:
    """The newest of each batch."""
    for (batch,) in db.execute("SELECT id FROM batch ORDER BY id"):
        if newest := served.newest_release(db, batch):
            yield batch, newest[1]
