"""The client's store: records as JSON in SQLite, each under its owner, its kind and its key.

The one writer holds every record's row number in memory. An index on the keys would cost a page, far from the others,
for each record that comes or goes.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from stoker._model.errors import StateError
from stoker._store.migrating import migrate, version_of
from stoker._store.schema import CLIENT
from stoker._store.sqlite import Sqlite

_PAGE_BYTES = 512  # a commit writes a whole page for each of a few small records
_CACHE_KIB = 256  # the records are read once, and then held in memory
_PUT = "INSERT INTO record VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body"


class Journal:
    def __init__(self, path: Path, *, create: bool = True, remedy: str = "") -> None:
        """Unless `create`, it is only for reading, and keeps its format: an older client may be running on it."""
        self._rows: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)  # by owner and kind, then key
        self._last_row = 0
        self._changed: dict[int, tuple[str, str, str, msgspec.Struct] | None] = {}
        if create:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # it holds account keys
        elif not os.access(path, os.R_OK):
            raise StateError(f"Cannot read {path}. Run this as the user that the client runs as.")
        self._db = Sqlite(path, create=create, remedy=remedy, page_bytes=_PAGE_BYTES)
        try:
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if create:
                migrate(self._db, CLIENT)
            self._is_empty = not version_of(self._db, CLIENT)
        except StateError:
            self._db.close()
            raise

    def load(self, kinds: Mapping[str, type[msgspec.Struct]], hold: Callable[[str, msgspec.Struct], str]) -> None:
        """Before any change. `hold` gets each record and its owner, the oldest first, and returns its key."""
        decoders = {name: msgspec.json.Decoder(kind) for name, kind in kinds.items()}
        query = "SELECT rowid, owner, kind, body FROM record ORDER BY rowid"
        for row, owner, kind, body in () if self._is_empty else self._db.stream(query):
            try:
                record = decoders[kind].decode(body)
            except (msgspec.DecodeError, UnicodeError, TypeError) as error:
                raise self._db.damaged(error) from None
            except KeyError as error:
                raise self._db.damaged(f"it holds a record of the unknown kind {error}") from None
            if not isinstance(owner, str):
                raise self._db.damaged("it holds a record of no owner")
            self._rows[owner, kind][hold(owner, record)] = self._last_row = row

    def put(self, owner: str, kind: str, key: str, record: msgspec.Struct) -> None:
        rows = self._rows[owner, kind]
        if key not in rows:
            rows[key] = self._last_row = self._last_row + 1
        self._changed[rows[key]] = owner, kind, key, record

    def remove(self, owner: str, kind: str, key: str) -> None:
        if (row := self._rows[owner, kind].pop(key, None)) is not None:
            self._changed[row] = None

    def remove_owner(self, owner: str) -> None:
        for place in [place for place in self._rows if place[0] == owner]:
            self._changed |= dict.fromkeys(self._rows.pop(place).values())

    def commit(self) -> None:
        """If it fails, nothing is written and all is kept for the next."""
        if not self._changed:
            return
        changes, encode = self._changed.items(), msgspec.json.encode
        with self._db.transaction():
            self._db.executemany("DELETE FROM record WHERE id = ?", [(row,) for row, new in changes if not new])
            self._db.executemany(_PUT, ((row, *new[:3], encode(new[3]).decode()) for row, new in changes if new))
        self._changed = {}

    def close(self) -> None:
        self._db.close()
