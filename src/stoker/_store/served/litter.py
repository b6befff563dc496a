"""Files that may no longer be needed. Each is listed in the transaction that lets go of it, and removed later.

Jobs and releases share files, so the test of whether one is still needed is made when it is removed. That happens under
a lock which a submitter also takes, and never while a submission is under way. One that is broken off
leaves files that nothing lists, so when its time is up, the whole store is looked through.
"""

from collections.abc import Callable, Iterable

from stoker._store.database import Database, Values
from stoker._store.served.records import OPEN

FILES_LOCK = "files"
BACKUP = "/backup"  # holds files as a submission does, and uploads too; it is no batch's name

_SUPERSEDED = (
    "SELECT DISTINCT release FROM release_file WHERE release NOT IN (SELECT release FROM batch WHERE release > 0)"
    f" AND NOT EXISTS (SELECT 1 FROM attempt WHERE release = release_file.release AND {OPEN})"
)
_USED = "SELECT 1 FROM input WHERE key = ? UNION ALL SELECT 1 FROM release_file WHERE key = ? LIMIT 1"
_SHARED, _OWN = "key < 'o'", "key >= 'o'"  # code/ and in/; out/ and up/


def add_litter(db: Database, keys: Iterable[str]) -> None:
    db.executemany("INSERT INTO litter VALUES (?) ON CONFLICT (key) DO NOTHING", [(key,) for key in sorted(keys)])


def release_inputs(db: Database, where: str, values: Values) -> None:
    add_litter(db, {key for (key,) in db.execute(f"DELETE FROM input WHERE {where} RETURNING key", values)})


def superseded_releases(db: Database) -> list[int]:
    """Those that still have files, though no task needs them."""
    return [release for (release,) in db.execute(_SUPERSEDED)]


def release_files(db: Database, releases: list[int]) -> None:
    query = "DELETE FROM release_file WHERE release = ? RETURNING key"
    add_litter(db, {key for release in sorted(releases) for (key,) in db.execute(query, (release,))})


def lapsed_submissions(db: Database, now: float) -> list[int]:
    return [each for (each,) in db.execute("SELECT id FROM submission WHERE ends_at <= ?", (now,))]


def forget_submissions(db: Database, submissions: list[int]) -> None:
    db.executemany("DELETE FROM submission WHERE id = ?", [(each,) for each in submissions])


def add_strays(db: Database, keys: Iterable[str]) -> None:
    """Those of these stored files that a submitter has brought, and nothing refers to."""
    brought = (key for key in keys if key.startswith(("in/", "code/")))
    add_litter(db, [key for key in brought if not db.execute(_USED, (key, key)).fetchone()])


def own_litter(db: Database, now: float, limit: int) -> list[str]:
    """Uploads and outputs. Each belongs to one task, so it can be removed with no lock, and then forgotten."""
    if db.execute("SELECT 1 FROM submission WHERE ends_at > ? AND batch = ? LIMIT 1", (now, BACKUP)).fetchone():
        return []
    return [key for (key,) in db.execute(f"SELECT key FROM litter WHERE {_OWN} LIMIT ?", (limit,))]


def forget_litter(db: Database, keys: Iterable[str]) -> None:
    db.executemany("DELETE FROM litter WHERE key = ?", [(key,) for key in sorted(keys)])


def shared_litter(db: Database, now: float, limit: int) -> list[str]:
    if db.execute("SELECT 1 FROM submission WHERE ends_at > ? LIMIT 1", (now,)).fetchone():
        return []
    return [key for (key,) in db.execute(f"SELECT key FROM litter WHERE {_SHARED} LIMIT ?", (limit,))]


def remove_shared_litter(db: Database, now: float, limit: int, delete: Callable[[str], None]) -> None:
    db.lock(FILES_LOCK)
    keys = shared_litter(db, now, limit)
    for key in keys:
        if not db.execute(_USED, (key, key)).fetchone():
            delete(key)
    forget_litter(db, keys)
