"""What the functions on served batches return."""

from collections.abc import Sized
from pathlib import Path

import msgspec
from msgspec import Struct

from stoker._store.records import Counts

OPEN = "stage IN ('out', 'late', 'returned', 'checked')"  # spelt as in the index of such tasks


class Receipt(Struct, frozen=True):
    batch: int
    version: int  # the number of its release
    new_version: bool
    counts: Counts


class Output(Struct, frozen=True):
    """One accepted file. It has a path if files are on this machine, and otherwise the key of a blob."""

    name: str  # relative, with `/` between folders
    size: int
    path: Path | None = None
    key: str | None = None


class Host(Struct, frozen=True):
    id: int
    name: str
    account: int
    account_name: str
    address: str
    created_at: float
    called_at: float
    tasks: int  # that it has yet to report
    credit: float
    blocked: bool  # its account is
    recent_credit: float  # a day


class Trickle(Struct, frozen=True):
    task: int
    host: int
    variety: str
    text: str
    at: float


def marks(values: Sized) -> str:
    """For `IN`: one statement for many rows costs much less than one for each."""
    return f"({','.join('?' * len(values)) or 'NULL'})"


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
