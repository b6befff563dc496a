"""Rids a salvaged database of what stoker could not read: garbled values, and rows that refer to one that is gone."""

from collections.abc import Iterator
from enum import EnumMeta

import msgspec

from stoker._model.batch import Batch, JobState, Work
from stoker._model.hosts import HostFacts
from stoker._model.release import Release
from stoker._model.tasks import Stage
from stoker._model.work import Outcome
from stoker._store.database import Database
from stoker._store.served.callers import Refusals
from stoker._store.served.standings import Speeds, Standing
from stoker._store.served.tasks import Terms

_ESSENTIAL: dict[tuple[str, str], object] = {
    ("batch", "spec"): Batch,
    ("release", "body"): Release,
    ("job", "work"): Work,
    ("job", "state"): JobState,
    ("attempt", "outcome"): Outcome,
    ("attempt", "stage"): Stage,
    ("attempt", "terms"): Terms,
    ("standing", "body"): Standing,
    ("speed", "body"): Speeds,
}
# Their rows are worth keeping without them. Each has what takes its place.
_DISPENSABLE: dict[tuple[str, str], tuple[object, str]] = {
    ("attempt", "cards"): (list[str], "[]"),
    ("attempt", "agrees"): (list[int], "[]"),
    ("host", "facts"): (HostFacts, "{}"),
    ("host", "refusals"): (Refusals, "[]"),
}


def drop_misfits(db: Database) -> set[str]:
    """Returns the tables that have lost rows."""
    for (table, column), (kind, blank) in _DISPENSABLE.items():
        rows = [(blank, number) for _, number in _garbled(db, table, column, kind)]
        db.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", rows)
    misfits = [row for (table, column), kind in _ESSENTIAL.items() for row in _garbled(db, table, column, kind)]
    tables = set()
    while misfits := misfits or [row[:2] for row in db.execute("PRAGMA foreign_key_check")]:
        table, number = misfits.pop()
        db.execute(f'DELETE FROM "{table}" WHERE rowid = ?', (number,))
        tables.add(table)
    return tables


def _garbled(db: Database, table: str, column: str, kind: object) -> Iterator[tuple[str, int]]:
    read = kind if isinstance(kind, EnumMeta) else msgspec.json.Decoder(kind).decode
    for number, text in db.stream(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL"):
        try:
            read(text)
        except (msgspec.DecodeError, ValueError, TypeError):
            yield table, number
