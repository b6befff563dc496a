"""Volunteers' accounts and invitations. The database alone gives away no account key.

A key is random, so a plain digest is enough to find it by. A look-up by password must return the key itself, so the
key is also kept sealed under the password; see `_server/accounts.py`.
"""

import hashlib
import hmac
import secrets
import time
from typing import NamedTuple

from stoker._store.database import Database
from stoker._store.settings import ensure_setting, get_setting, set_setting

_STANDING_CODE = "invitation_code"


class Account(NamedTuple):
    id: int
    name: str
    weak: bool  # the caller showed the weak key, which may fetch and report work and nothing else
    created_at: float
    cross_project_id: str
    email_hash: str
    global_preferences: str  # what stands between the tags, with its mod_time; empty if none were set
    project_preferences: str
    preferences_at: float  # the mod_time of the global ones


class Login(NamedTuple):
    password: str  # the slow hash and the sealed key
    blocked: bool


class Member(NamedTuple):
    id: int
    name: str
    email: str | None
    created_at: float
    blocked: bool


def new_key() -> str:
    return secrets.token_hex(16)


def weak_key(account: int, key: str) -> str:
    return f"{account}_{_digest(f'weak {key}')[:32]}"


def authenticate(db: Database, key: str) -> Account | None:
    """None for an unknown key, and for a blocked account."""
    weak = "_" in key
    row = db.execute(
        "SELECT id, name, created_at, cross_project_id, email, global_preferences, project_preferences, preferences_at"
        f" FROM account WHERE {'weak_key_digest' if weak else 'key_digest'} = ? AND blocked = 0",
        (_digest(key),),
    ).fetchone()
    if row is None:
        return None
    number, name, created_at, cross_project_id, email, *preferences = row
    email_hash = hashlib.md5(email.encode()).hexdigest() if email and not weak else ""
    return Account(number, name, weak, created_at, cross_project_id, email_hash, *preferences)


def create_guest(db: Database, name: str) -> str:
    """An account with no password. Its key is returned, and cannot be had again."""
    create(db, name, key := new_key())
    return key


def create(db: Database, name: str, key: str, email: str | None = None, password: str | None = None) -> int:
    [(number,)] = db.execute(
        "INSERT INTO account (name, email, password, key_digest, cross_project_id, created_at)"
        " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        (name, email, password, _digest(key), secrets.token_hex(16), time.time()),
    ).fetchall()
    db.execute("UPDATE account SET weak_key_digest = ? WHERE id = ?", (_digest(weak_key(number, key)), number))
    return int(number)


def login(db: Database, email: str) -> Login | None:
    row = db.execute("SELECT password, blocked FROM account WHERE email = ?", (email,)).fetchone()
    return None if row is None else Login(row[0], bool(row[1]))


def members(db: Database) -> list[Member]:
    rows = db.execute("SELECT id, name, email, created_at, blocked FROM account ORDER BY id").fetchall()
    return [Member(number, name, email, at, bool(blocked)) for number, name, email, at, blocked in rows]


def set_blocked(db: Database, account: int, blocked: bool) -> bool:
    """Whether there is such an account."""
    return bool(db.execute("UPDATE account SET blocked = ? WHERE id = ?", (int(blocked), account)).rowcount)


def set_key(db: Database, account: int, key: str, password: str | None) -> None:
    db.execute(
        "UPDATE account SET key_digest = ?, weak_key_digest = ?, password = ? WHERE id = ?",
        (_digest(key), _digest(weak_key(account, key)), password, account),
    )


def set_global_preferences(db: Database, account: int, markup: str, mod_time: float) -> None:
    db.execute(
        "UPDATE account SET global_preferences = ?, preferences_at = ? WHERE id = ?", (markup, mod_time, account)
    )


def set_project_preferences(db: Database, account: int, markup: str) -> None:
    db.execute("UPDATE account SET project_preferences = ? WHERE id = ?", (markup, account))


def standing_code(db: Database, *, renew: bool = False) -> str:
    """The invitation that anyone may use, any number of times, until it is renewed."""
    if renew:
        set_setting(db, _STANDING_CODE, _new_code())
    return ensure_setting(db, _STANDING_CODE, _new_code())


def invite(db: Database) -> str:
    """A code that is good for one account."""
    db.execute("INSERT INTO invitation (code_digest) VALUES (?)", (_digest(code := _new_code()),))
    return code


def take_invitation(db: Database, code: str) -> bool:
    standing = get_setting(db, _STANDING_CODE)
    if standing and hmac.compare_digest(_digest(standing), _digest(code)):
        return True
    return bool(db.execute("DELETE FROM invitation WHERE code_digest = ?", (_digest(code),)).rowcount)


def _new_code() -> str:
    return secrets.token_hex(8)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
