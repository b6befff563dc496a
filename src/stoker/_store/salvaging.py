"""Copies the rows that can still be read from a damaged SQLite file to an empty database of the newest format."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from stoker._model.errors import StateError
from stoker._store.database import ConstraintError, Database, Row

_HEADER_BYTES, _PAGE_BYTES = 100, 4096
_SIZE_AND_FREE_PAGES = slice(28, 40)  # in the header
_WILDEST_FORMAT = 1000  # a higher number is damage
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


def salvage(damaged: Path, scratch: Path, template: Path, target: Database) -> list[str]:
    """Returns the tables that may have lost rows. `template` is a file with the tables of `target`."""
    with _opened(damaged, scratch, template) as source, target.loading():
        with contextlib.suppress(*_UNREADABLE):
            (version,) = source.execute("PRAGMA user_version").fetchone()
            if target.read_format()[1] < version < _WILDEST_FORMAT:
                raise StateError(f"{damaged} has the newer format {version}. Upgrade stoker to repair it.")
        return [table for table in target.tables() if not _copy_table(source, target, table)]


def fold_in_log(damaged: Path) -> None:
    """Leaves it one file. SQLite copies the log's pages as it closes, even if it could read nothing."""
    with contextlib.closing(sqlite3.connect(damaged)) as db:
        _shows_tables(db)
    for ending in ("-wal", "-shm"):
        Path(f"{damaged}{ending}").unlink(missing_ok=True)


@contextlib.contextmanager
def _opened(damaged: Path, scratch: Path, template: Path) -> Iterator[sqlite3.Connection]:
    """A copy of it. If that shows no tables, it gets the template's header, and then all of its first page."""
    with template.open("rb") as file:
        first_page = bytearray(file.read(_PAGE_BYTES))
    first_page[_SIZE_AND_FREE_PAGES] = bytes(12)  # SQLite then goes by the size of the file
    for graft in (0, _HEADER_BYTES, _PAGE_BYTES):
        copy = shutil.copyfile(damaged, scratch / f"{graft}.db")
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{damaged}-wal", f"{copy}-wal")
        with copy.open("r+b") as file:
            file.write(first_page[:graft])
        with contextlib.closing(sqlite3.connect(copy)) as source:
            if _shows_tables(source) or graft == _PAGE_BYTES:
                yield source
                return
        copy.unlink()


def _shows_tables(source: sqlite3.Connection) -> bool:
    try:
        source.execute("PRAGMA writable_schema = ON")  # which also lets it read a file that is cut short
        source.execute("SELECT * FROM job LIMIT 0")
    except _UNREADABLE:
        return False
    return True


def _copy_table(source: sqlite3.Connection, target: Database, table: str) -> bool:
    """Returns whether it is whole. One that its older format did not have is."""
    try:
        theirs = {row[1] for row in source.execute(f'PRAGMA table_info("{table}")')}
        if not theirs:
            return table not in {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
    except _UNREADABLE:
        return False
    columns = [f'"{column}"' for column in target.columns(table) if column in theirs]
    insert = f'INSERT INTO "{table}" ({", ".join(columns)}) VALUES ({", ".join("?" * len(columns))})'
    whole = True
    for row in _rows(source, f'SELECT rowid, {", ".join(columns)} FROM "{table}" NOT INDEXED WHERE rowid'):
        try:
            if row:
                target.execute(insert, row[1:])
                continue
        except ConstraintError:
            pass
        whole = False
    return whole


def _rows(source: sqlite3.Connection, select: str) -> Iterator[Row | None]:
    """With None for each gap. Beyond one it takes ever longer strides, and then goes back to where rows began again.

    It asks for one row at a time, since Python drops the last row before a bad page.
    """

    def first_after(number: int) -> Row | None:
        """Empty at the end."""
        try:
            row: Row = source.execute(f"{select} >= ? ORDER BY rowid LIMIT 1", (number + 1,)).fetchone() or ()
        except _UNREADABLE:
            return None
        return None if row and row[0] <= number else row

    last = 0
    while (row := first_after(last)) != ():
        if row is None:
            yield None
            bad, stride = last, 1
            while (row := first_after(good := bad + stride)) is None:
                if (bad := good) >> 40:
                    return
                stride += 1 + stride // 16
            while good - bad > 1:
                middle = (bad + good) // 2
                bad, good = (middle, good) if first_after(middle) is None else (bad, middle)
            if not (row := first_after(good)):
                return
        yield row
        last = row[0]
