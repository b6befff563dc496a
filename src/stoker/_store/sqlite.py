"""SQLite: a write-ahead log, one writer at a time, and a sync at every commit that does not decline it."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from stoker._model.errors import StateError
from stoker._store.database import ConstraintError, Database, Row, Rows, Values, storable
from stoker._store.network_disks import one_machine
from stoker._wording.text import printable

_PATIENCE_S = 30
_OLDEST = (3, 35)  # for RETURNING
_KEPT_LOG_BYTES = 16 << 20  # or else the log would stay as large as a long reader or a large batch has once made it
_MAKE_ROOM = "What was stored before is kept: make room, and run the same command again if it has ended."
_ADVICE = {
    sqlite3.SQLITE_FULL: _MAKE_ROOM,
    sqlite3.SQLITE_IOERR: f"The disk is full, read-only or failing. {_MAKE_ROOM}",
    sqlite3.SQLITE_CANTOPEN: "Check that its folder is there, may be written, and has room.",
    sqlite3.SQLITE_READONLY: "Check that this user may write to it and to its folder, and that its disk is writable.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {_PATIENCE_S} s. Try again when that has ended.",
}


class Sqlite(Database):
    _BEGIN_WRITING = "BEGIN IMMEDIATE"
    _BEGIN_READING = "BEGIN"

    def __init__(self, path: Path, *, create: bool = False, remedy: str = "", page_bytes: int = 4096) -> None:
        """`remedy` tells a user what to do if it is damaged. `page_bytes` is for a new file."""
        super().__init__(str(path), remedy)
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StateError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and stoker needs {_OLDEST[0]}.{_OLDEST[1]} or later."
                " Install stoker in a Python that brings its own, such as uv's or conda-forge's."
            )
        self.writable = create or (os.access(path.parent, os.W_OK) and os.access(path, os.W_OK))
        mode = "rwc" if create else "rw" if self.writable else "ro"
        if not self.writable and not os.path.exists(f"{path}-wal"):
            mode += "&immutable=1"  # even to read, SQLite would create its log files; with none, nobody is writing
        with contextlib.ExitStack() as undo:
            undo.enter_context(self.on_close)
            if self.writable:
                self.on_close.enter_context(one_machine(path))
            try:
                self._db = _connect(f"{path.absolute().as_uri()}?mode={mode}")
            except sqlite3.Error as error:
                raise self._clear(error) from error
            undo.callback(self._disconnect)
            self.execute("PRAGMA synchronous = FULL")
            self.execute("PRAGMA foreign_keys = ON")
            self.execute(f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}")
            if create and not self.tables() and self.read_format() == (0, 0):
                self.execute(f"PRAGMA page_size = {page_bytes}")
                self.use_log()
            undo.pop_all()

    def execute(self, sql: str, params: Values = ()) -> Rows:
        self._check_transaction()
        try:
            cursor = self._db.execute(sql, storable(params))
            return Rows(cursor.fetchall(), cursor.rowcount)
        except (sqlite3.Error, UnicodeDecodeError) as error:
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
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._clear(error) from error

    @contextlib.contextmanager
    def unsynced_transaction(self) -> Iterator[None]:
        self.execute("PRAGMA synchronous = NORMAL")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA synchronous = FULL")

    def sync(self) -> None:
        """SQLite syncs its log only for a commit that has written something."""
        with self.transaction():
            self.write_format(*self.read_format())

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

    def _clear(self, error: Exception) -> StateError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "unsupported file format" in str(error):
            return self.damaged(printable(str(error)))
        if isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode"):
            return self.damaged("it holds text that is not UTF-8")
        kind = ConstraintError if isinstance(error, sqlite3.IntegrityError) else StateError
        return kind(f"Cannot use {self.name}: {error}. {_ADVICE.get(code, '')}".rstrip())


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False, uri=True)
