"""Copies every table, or stored files, from one place to another of any kind."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from stoker._model.errors import StateError
from stoker._store.blobs import Blobs, MissingBlobError
from stoker._store.database import Database


def copy_tables(source: Database, target: Database) -> dict[str, int]:
    """Into empty tables, all or nothing. Returns the number of rows in each table."""
    counts = {}
    with target.loading():
        for table in target.tables():
            columns = target.columns(table)
            names, marks = ", ".join(f'"{column}"' for column in columns), ", ".join("?" * len(columns))
            rows = source.stream(f'SELECT {names} FROM "{table}"')
            target.executemany(f'INSERT INTO "{table}" ({names}) VALUES ({marks})', rows)
            (had,), (has,) = (db.execute(f'SELECT count(*) FROM "{table}"').fetchone() for db in (source, target))
            if had != has:
                raise StateError(f"{target.name} took {has:,} of the {had:,} rows of the table {table}.")
            counts[table] = has
    return counts


def copy_blobs(source: Blobs, target: Blobs, keys: Iterable[str]) -> int:
    """Those that have not been removed meanwhile. Returns how many."""
    copied = 0
    with tempfile.TemporaryDirectory(prefix="stoker-") as folder:
        for key in keys:
            try:
                if (path := source.path(key)) is None:
                    source.fetch(key, path := Path(folder, "file"))
                target.put(key, path)
            except (MissingBlobError, FileNotFoundError):
                continue
            copied += 1
    return copied
