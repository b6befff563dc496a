"""Which of the stock client's three state files counts, and the copies that are kept before anything is replaced."""

import contextlib
import hashlib
import itertools
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from stoker._client.datadir import DataDir
from stoker._system.files import write_whole

NEXT, PREVIOUS = "client_state_next.xml", "client_state_prev.xml"


def state_files(folder: DataDir) -> dict[Path, bytes]:
    """Those that are there, in the order in which the stock client tries them."""
    found = {}
    for path in (folder.root / NEXT, folder.stock_state, folder.root / PREVIOUS):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.read_bytes()
    return found


def in_force(files: dict[Path, bytes]) -> Path | None:
    """The first that is whole, else a damaged one. A part of the next file is only a write that was cut short."""
    whole = next((path for path, data in files.items() if is_whole(data)), None)
    return whole or next((path for path in files if path.name != NEXT), None)


def is_whole(data: bytes) -> bool:
    return b"<client_state>" in data and b"</client_state>" in data


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def keep_state_file(folder: DataDir, data: bytes) -> Path:
    names = _numbered(folder, "client_state.before-stoker", "xml")
    path = next(path for path in names if not path.exists() or path.read_bytes() == data)
    write_whole(path, data, 0o600)
    return path


def keep_store(folder: DataDir) -> Path:
    path = next(path for path in _numbered(folder, "client.before-import", "db") if not path.exists())
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with contextlib.closing(sqlite3.connect(folder.database)) as store:
            store.execute("VACUUM INTO ?", (str(path),))
    except sqlite3.Error as error:
        path.unlink()
        raise OSError(f"{path}: {error}") from None
    return path


def _numbered(folder: DataDir, stem: str, suffix: str) -> Iterator[Path]:
    yield folder.root / f"{stem}.{suffix}"
    yield from (folder.root / f"{stem}.{number}.{suffix}" for number in itertools.count(2))
