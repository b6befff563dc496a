"""A batch's jobs a page at a time, for a person who is looking through them."""

import msgspec

from stoker._store.database import Database

_IN_BATCH = "FROM job WHERE batch = ? AND number IS NOT NULL"
# The name of the work's first field is skipped, or `line` would find every job.
_HAS_TEXT = " AND instr(lower(name || substr(work, instr(work, ':') + 1)), lower(?)) > 0"


def count(db: Database, batch: int, text: str) -> dict[str, int]:
    """By state, the jobs whose name, parameters or command line have the text."""
    where, values = _matching(batch, "", text)
    return dict(db.execute(f"SELECT state, count(*) {where} GROUP BY state", values).fetchall())


def page(db: Database, batch: int, state: str, text: str, offset: int, limit: int) -> list[int]:
    where, values = _matching(batch, state, text)
    return [
        job for (job,) in db.execute(f"SELECT id {where} ORDER BY number LIMIT ? OFFSET ?", (*values, limit, offset))
    ]


def find(db: Database, batch: int, id: str) -> int | None:
    is_number = id.isascii() and id.isdecimal() and len(id) < 18
    return (
        int(id) if is_number and db.execute(f"SELECT 1 {_IN_BATCH} AND id = ?", (batch, int(id))).fetchone() else None
    )


def _matching(batch: int, state: str, text: str) -> tuple[str, tuple[object, ...]]:
    clauses = {" AND state = ?": state, _HAS_TEXT: msgspec.json.encode(text).decode()[1:-1]}
    given = {clause: value for clause, value in clauses.items() if value}
    return _IN_BATCH + "".join(given), (batch, *given.values())
