"""A batch's jobs a page at a time, for a person who is looking through them."""

import msgspec

from stoker._store.database import Database

_ORDER = ("running", "waiting", "failed", "done")
_IN_BATCH = "FROM job WHERE batch = ? AND number IS NOT NULL"
# The name of the work's first field is skipped, or `line` would find every job.
_HAS_TEXT = " AND instr(lower(name || substr(work, instr(work, ':') + 1)), lower(?)) > 0"


def page(db: Database, batch: int, state: str, text: str, offset: int, limit: int) -> tuple[dict[str, int], list[int]]:
    """Of the jobs whose name, parameters or command line have the text: how many are in each state, and a page of ids.

    Counting reads the whole batch, and notes where the matches lie, so that finding the page need not.
    """
    where = _IN_BATCH + (_HAS_TEXT if text else "")
    values = (batch, msgspec.json.encode(text).decode()[1:-1]) if text else (batch,)
    query = f"SELECT state, count(*), min(number), max(number) {where} GROUP BY state"
    found, ids = {row[0]: row[1:] for row in db.execute(query, values)}, list[int]()
    query = f"SELECT id {where} AND state = ? AND number BETWEEN ? AND ? ORDER BY number LIMIT ? OFFSET ?"
    for each in (each for each in _ORDER if each in found and state in ("", each)):
        count, first, last = found[each]
        if offset < count and len(ids) < limit:
            ids += [job for (job,) in db.execute(query, (*values, each, first, last, limit - len(ids), offset))]
        offset = max(0, offset - count)
    counts = {each: found.get(each, [0])[0] for each in _ORDER}
    return counts, list(dict.fromkeys(ids))  # a job that moves on meanwhile is found in two states


def find(db: Database, batch: int, id: str) -> int | None:
    is_number = id.isascii() and id.isdecimal() and len(id) < 18
    return (
        int(id) if is_number and db.execute(f"SELECT 1 {_IN_BATCH} AND id = ?", (batch, int(id))).fetchone() else None
    )
