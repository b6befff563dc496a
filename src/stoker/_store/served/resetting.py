"""Sets stored times right after the server's clock has jumped, or hosts have been unable to report.

No time is left further away than it could have been set, so several servers may all do this for the same jump.
"""

from collections.abc import Callable

from stoker._store.database import Database
from stoker._store.served.records import OPEN

_LONGEST_GRACE_S = 3600.0
_OUT = "UPDATE attempt SET due_at = {} WHERE due_at IS NOT NULL AND stage = 'out' AND release = ?"


def reset_deadlines(db: Database, now: float, lost_s: float, deadline_of: Callable[[int], float]) -> int:
    """Each task that is out gets back the time that a jump has cost it. Returns how many were overdue even so.

    Those get an hour more, or their whole deadline if that is shorter.
    """
    overdue = 0
    for (release,) in db.execute(f"SELECT DISTINCT release FROM attempt WHERE {OPEN} ORDER BY release").fetchall():
        latest = now + (deadline_s := deadline_of(release))
        if lost_s > 0:
            db.execute(_OUT.format("due_at + ?"), (lost_s, release))
        db.execute(f"{_OUT.format('?')} AND due_at > ?", (latest, release, latest))
        soon = now + min(deadline_s, _LONGEST_GRACE_S)
        overdue += db.execute(f"{_OUT.format('?')} AND due_at <= ?", (soon, release, now)).rowcount
    return overdue


def reset_waits(db: Database, now: float, lost_s: float, lease_s: float) -> None:
    """No chore waits longer than a lease, and a jump ends neither a lease nor a submission's hold on its files."""
    db.execute("UPDATE chore SET due_at = ?1 WHERE due_at > ?1", (now + lease_s,))
    if lost_s > 0:
        db.execute("UPDATE chore SET due_at = ? WHERE lease IS NOT NULL", (now + lease_s,))
        db.execute("UPDATE submission SET ends_at = ?1 WHERE ends_at < ?1", (now + _LONGEST_GRACE_S,))
