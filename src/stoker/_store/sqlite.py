"""SQLite: a write-ahead log, one writer at a time, and a sync at every commit."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from stoker._model.errors import StateError
from stoker._store.database import ConstraintError, Database, Row, Rows, Values, storable

_PATIENCE_S = 30


class Sqlite(Database):
    _BEGIN_WRITING = "BEGIN IMMEDIATE"
    _BEGIN_READING = "BEGIN"

    def __init__(self, path: Path, *, create: bool = False) -> None:
        super().__init__(str(path))
        self.writable = create or (os.access(path.parent, os.W_OK) and os.access(path, os.W_OK))
        mode = "rwc" if create else "rw" if self.writable else "ro"
        if not self.writable and not os.path.exists(f"{path}-wal"):
            mode += "&immutable=1"  # even to read, SQLite would create its log files; with none, nobody is writing
        try:
            self._db = _connect(f"{path.absolute().as_uri()}?mode={mode}")
        except sqlite3.Error as error:
            raise self._clear(error) from error
        try:
            self.execute("PRAGMA synchronous = FULL")
            self.execute("PRAGMA foreign_keys = ON")
            if create and not self.tables() and self.read_format() == (0, 0):
                self.use_log()
        except StateError:
            self.close()
            raise

    def execute(self, sql: str, params: Values = ()) -> Rows:
        self._check_transaction()
        try:
            cursor = self._db.execute(sql, storable(params))
            return Rows(cursor.fetchall(), cursor.rowcount)
        except sqlite3.Error as error:
            raise self._clear(error) from error

    def executemany(self, sql: str, rows: Iterable[Values]) -> None:
        self._check_transaction()
        try:
            self._db.executemany(sql, map(storable, rows))
        except sqlite3.Error as error:
            raise self._clear(error) from error

    def stream(self, sql: str, params: Values = ()) -> Iterator[Row]:
        try:
            cursor = self._db.execute(sql, storable(params))
            while rows := cursor.fetchmany(256):
                yield from rows
        except sqlite3.Error as error:
            raise self._clear(error) from error

    def lock(self, name: str) -> None:
        """A transaction holds the whole database."""

    def tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
        return [name for (name,) in self.execute(query)]

    def columns(self, table: str) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM pragma_table_info(?) ORDER BY cid", (table,))]

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        self.execute("PRAGMA foreign_keys = OFF")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    def read_format(self) -> tuple[int, int]:
        query = "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version"
        application, version = self.execute(query).fetchone()
        return application, version

    def write_format(self, application: int, version: int) -> None:
        self.execute(f"PRAGMA application_id = {application}")
        self.execute(f"PRAGMA user_version = {version}")

    def use_log(self) -> None:
        """SQLite does not wait for another connection here, as it does elsewhere."""
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                    raise self._clear(error) from error
            time.sleep(0.01)

    @contextlib.contextmanager
    def in_private_copy(self) -> Iterator[None]:
        """From now on use a temporary copy, which can be changed only inside this block."""
        try:
            with contextlib.closing(self._db) as original:
                self._db = _connect("")
                original.backup(self._db)
        except sqlite3.Error as error:
            raise self._clear(error) from error
        yield
        self.execute("PRAGMA query_only = ON")

    def _disconnect(self) -> None:
        self._db.close()

    def _check_transaction(self) -> None:
        """On a full disk SQLite may roll back by itself, and would then commit each later statement alone."""
        if self._depth and not self._db.in_transaction:
            raise StateError(f"Cannot use {self.name}: an earlier error ended the transaction. Is the disk full?")

    def _clear(self, error: sqlite3.Error) -> StateError:
        kind = ConstraintError if isinstance(error, sqlite3.IntegrityError) else StateError
        kept = " Finished jobs are kept: make room and run the same command again." if "is full" in str(error) else ""
        return kind(f"Cannot use {self.name}: {error}.{kept}")


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False, uri=True)
