"""What all of a project's server processes must agree on: its name, its address, its keys."""

from stoker._store.database import Database


def get_setting(db: Database, name: str) -> str | None:
    row = db.execute("SELECT value FROM setting WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None


def set_setting(db: Database, name: str, value: str) -> None:
    db.execute(
        "INSERT INTO setting (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        (name, value),
    )


def ensure_setting(db: Database, name: str, value: str) -> str:
    """Set it unless it is set, and return what holds. Of processes that each made a secret, all get the same."""
    db.execute("INSERT INTO setting (name, value) VALUES (?, ?) ON CONFLICT (name) DO NOTHING", (name, value))
    return get_setting(db, name) or ""
