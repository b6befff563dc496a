"""The client's store: records as JSON in SQLite, each under its owner, its kind and its key."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from stoker._model.errors import StateError
from stoker._store.migrating import migrate
from stoker._store.schema import CLIENT
from stoker._store.sqlite import Sqlite

_PAGE_BYTES = 1024  # a commit writes a whole page for each of a few small records
_CACHE_KIB = 256  # the records are read once, and then held in memory
_PUT = "INSERT INTO record VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body"


class Journal:
    def __init__(self, path: Path, *, create: bool = True, remedy: str = "") -> None:
        self._changed: dict[tuple[str, str, str], msgspec.Struct | None] = {}
        self._gone: set[str] = set()
        if create:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # it holds account keys
        elif not os.access(path, os.R_OK):
            raise StateError(f"Cannot read {path}. Run this as the user that the client runs as.")
        self._db = Sqlite(path, create=create, remedy=remedy, page_bytes=_PAGE_BYTES)
        try:
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            migrate(self._db, CLIENT)
        except StateError:
            self._db.close()
            raise

    def load(self, kinds: Mapping[str, type[msgspec.Struct]]) -> Iterator[tuple[str, msgspec.Struct]]:
        """Each record with its owner, in the order in which they were first put."""
        decoders = {name: msgspec.json.Decoder(kind) for name, kind in kinds.items()}
        try:
            for owner, kind, body in self._db.stream("SELECT owner, kind, body FROM record ORDER BY rowid"):
                yield owner, decoders[kind].decode(body)
        except (msgspec.DecodeError, UnicodeError, TypeError) as error:
            raise self._db.damaged(error) from None
        except KeyError as error:
            raise self._db.damaged(f"it holds a record of the unknown kind {error}") from None

    def put(self, owner: str, kind: str, key: str, record: msgspec.Struct) -> None:
        self._changed[owner, kind, key] = record

    def remove(self, owner: str, kind: str, key: str) -> None:
        self._changed[owner, kind, key] = None

    def remove_owner(self, owner: str) -> None:
        self._changed = {place: record for place, record in self._changed.items() if place[0] != owner}
        self._gone.add(owner)

    def commit(self) -> None:
        """If it fails, nothing is written and all is kept for the next."""
        if not (self._changed or self._gone):
            return
        changes = self._changed.items()
        with self._db.transaction():
            self._db.executemany("DELETE FROM record WHERE owner = ?", [(owner,) for owner in self._gone])
            self._db.executemany(
                "DELETE FROM record WHERE owner = ? AND kind = ? AND key = ?",
                [place for place, record in changes if record is None],
            )
            self._db.executemany(
                _PUT,
                [(*place, msgspec.json.encode(record).decode()) for place, record in changes if record is not None],
            )
        self._changed, self._gone = {}, set()

    def close(self) -> None:
        self._db.close()
