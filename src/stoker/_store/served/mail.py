"""Trickle messages. Of a task's own, the newest are kept. One for a task is handed over once."""

from stoker._store.database import Database
from stoker._store.served.orders import LONGEST_TRICKLE

MOST_KEPT = 100  # of each task
_MOST_IN_A_REPLY = 20


def receive_trickle(db: Database, now: float, task: int, sent_at: float, variety: str, text: str) -> None:
    """A host repeats one until it has seen it acknowledged."""
    values = (task, sent_at, variety[:255], text[:LONGEST_TRICKLE])
    its_own = "FROM trickle WHERE task = ? AND recipient IS NULL"
    if db.execute(f"SELECT 1 {its_own} AND sent_at = ? AND variety = ? AND text = ?", values).fetchone():
        return
    db.execute("INSERT INTO trickle (task, sent_at, variety, text, at) VALUES (?, ?, ?, ?, ?)", (*values, now))
    oldest_kept = f"SELECT id {its_own} ORDER BY id DESC LIMIT 1 OFFSET {MOST_KEPT - 1}"
    db.execute(f"DELETE {its_own} AND id < ({oldest_kept})", (task, task))


def take_trickles(db: Database, host: int) -> list[tuple[int, str]]:
    """Each with its task, oldest first."""
    query = "SELECT id, task, text FROM trickle WHERE recipient = ? ORDER BY id LIMIT ?"
    if rows := db.execute(query, (host, _MOST_IN_A_REPLY)).fetchall():
        db.executemany("DELETE FROM trickle WHERE id = ?", [row[:1] for row in rows])
    return [(task, text) for _, task, text in rows]
