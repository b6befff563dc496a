"""What hosts and accounts have earned."""

from collections import defaultdict
from typing import NamedTuple

from stoker._model.tasks import recent_credit
from stoker._store.database import Database
from stoker._store.served.records import marks
from stoker._store.served.tasks import Task


class Credit(NamedTuple):
    total: float = 0.0
    recent: float = 0.0


def account_credit(db: Database, now: float, account: int) -> Credit:
    row = db.execute(
        "SELECT credit, recent_credit, credit_at FROM account_credit WHERE account = ?", (account,)
    ).fetchone()
    return Credit(row[0], recent_credit(row[1], now - row[2])) if row else Credit()


def grant_credit(db: Database, now: float, earned: list[tuple[Task, float]]) -> None:
    """To each task's host and account."""
    by_host, by_account = defaultdict[int, float](float), defaultdict[int, float](float)
    for task, credit in earned:
        by_host[task.host] += credit
        by_account[task.account] += credit
    query = "INSERT INTO account_credit (account) VALUES (?) ON CONFLICT (account) DO NOTHING"
    db.executemany(query, [(account,) for account in sorted(by_account)])
    for table, key, gains in (("host", "id", by_host), ("account_credit", "account", by_account)):
        query = f"SELECT {key}, recent_credit, credit_at FROM {table} WHERE {key} IN {marks(gains)} ORDER BY {key}"
        rows = db.execute(query + db.for_update, tuple(gains))
        db.executemany(
            f"UPDATE {table} SET credit = credit + ?, recent_credit = ?, credit_at = ? WHERE {key} = ?",
            [(gains[row], recent_credit(recent, now - at, gains[row]), now, row) for row, recent, at in rows],
        )
