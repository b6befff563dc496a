"""Tokens for the API and the dashboard. They are random, so a plain digest keeps the database from giving one away."""

import hashlib
import hmac
import secrets

from stoker._model.errors import InputError
from stoker._store import Database
from stoker._wording.text import listing


def create(db: Database, now: float, name: str) -> str:
    token = f"stoker_{secrets.token_hex(24)}"
    query = "INSERT INTO token (name, digest, created_at) VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING"
    if not db.execute(query, (name, _digest(token), now)).rowcount:
        raise InputError(f"There is a token called `{name}` already. Choose another name, or revoke that one.")
    return token


def created(db: Database) -> dict[str, float]:
    """When each was, by name."""
    return dict(db.execute("SELECT name, created_at FROM token ORDER BY created_at, name").fetchall())


def revoke(db: Database, name: str) -> None:
    if not db.execute("DELETE FROM token WHERE name = ?", (name,)).rowcount:
        raise InputError(f"There is no token called `{name}`. The project has {listing([*created(db)], 10) or 'none'}.")


def is_valid(db: Database, token: str) -> bool:
    digest = _digest(token)
    return sum(hmac.compare_digest(digest, known) for (known,) in db.execute("SELECT digest FROM token")) > 0


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
