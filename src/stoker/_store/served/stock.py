"""Jobs that wait for a host, and how a host takes them. Every query is a few steps in an index, whatever the backlog.

A job is on offer while it is waiting, or is running and wants more copies. An account gets one copy of a job. A host
that has failed a job gets it again after a pause, or at once if no other host that might take it has called lately.
An account that has failed it on two hosts is treated likewise, or by inventing hosts it could use up any job's retries.
"""

from typing import NamedTuple

from stoker._store.database import Database, Row
from stoker._store.served.records import as_json, marks
from stoker._store.served.standings import Speeds, speeds_from
from stoker._store.served.tasks import Parcel, Terms, read_work

RETRY_PAUSE_S = 120.0

_COUNTED = 32  # beyond these, the number of waiting jobs is reckoned from their places in the batch
# Each is in the order of its index, or PostgreSQL might read the table in the hope of an early match.
_WAITING = "SELECT number FROM job WHERE batch = batch.id AND state = 'waiting' AND number > 0 ORDER BY number"
_WANTED = "SELECT id FROM job WHERE batch = batch.id AND wanted > 0 ORDER BY holder, id"
_STOCK = f"""
    SELECT id, batch.release, priority, input_bytes, body,
        coalesce(
            {_COUNTED + 1} + ({_WAITING} DESC LIMIT 1) - ({_WAITING} LIMIT 1 OFFSET {_COUNTED}),
            (SELECT count(*) FROM ({_WAITING} LIMIT {_COUNTED}) AS few)
        ),
        (SELECT count(*) FROM ({_WANTED} LIMIT 256) AS copies)
    FROM batch LEFT JOIN speed ON speed.release = batch.release
    WHERE coalesce(({_WAITING} LIMIT 1), ({_WANTED} LIMIT 1)) IS NOT NULL AND served_spec = spec
"""
# The values are ?1 the batch, ?2 its release, ?3 the host, ?4 its account, ?5 when the pause began, ?6 the limit.
_FAILED_ON = "tried.job = job.id AND tried.outcome IN ('failed', 'excused')"
_PICK = f"""
    SELECT id, name, work, (SELECT md5 FROM input WHERE job = job.id),
        CASE state WHEN 'running' THEN wanted ELSE 0 END, EXISTS (SELECT 1 FROM attempt WHERE job = job.id)
    FROM job WHERE batch = ?1 AND {{offered}}
    AND EXISTS (SELECT 1 FROM batch WHERE id = ?1 AND release = ?2 AND served_spec = spec)
    AND NOT EXISTS (
        SELECT 1 FROM attempt AS mine WHERE mine.job = job.id AND (
            +mine.account = ?4 AND mine.stage IN ('out', 'returned', 'checked')
            OR +mine.host = ?3 AND mine.outcome IN ('failed', 'excused') AND mine.ended_at > ?5 AND EXISTS (
                SELECT 1 FROM host WHERE called_at > ?5
                AND NOT EXISTS (SELECT 1 FROM attempt AS tried WHERE {_FAILED_ON} AND +tried.host = host.id)
            )
            OR +mine.account = ?4 AND mine.outcome = 'failed' AND mine.ended_at > ?5 AND EXISTS (
                SELECT 1 FROM attempt AS tried WHERE {_FAILED_ON} AND +tried.account = ?4 AND +tried.host <> mine.host
            ) AND EXISTS (
                SELECT 1 FROM host WHERE called_at > ?5
                AND NOT EXISTS (SELECT 1 FROM attempt AS tried WHERE {_FAILED_ON} AND +tried.account = host.account)
            )
        )
    )
    ORDER BY {{order}} LIMIT ?6
"""
_MORE = "wanted > 0 AND state || '' = 'running'"  # spelt so that the index by state is not chosen
_PICK_COPIES = tuple(_PICK.format(offered=f"{_MORE} AND holder {side} ?4", order="holder, id") for side in "<>")
_PICK_WAITING = _PICK.format(offered="state = 'waiting' AND number > 0", order="number")


class Stock(NamedTuple):
    batch: int
    release: int
    priority: int
    input_bytes: int
    speeds: Speeds
    waiting: int  # at most
    copies: int  # running jobs that want another


class Taker(NamedTuple):
    host: int
    account: int
    place: str


class Pick(NamedTuple):
    job: Parcel
    wanted: int  # 0 if it is waiting
    tried: bool


def stocks(db: Database) -> list[Stock]:
    return [Stock._make((*row[:4], speeds_from(row[4]), *row[5:])) for row in db.execute(_STOCK)]


def pick(db: Database, now: float, stock: Stock, taker: Taker, limit: int) -> list[Pick]:
    """Jobs that the host may have, held until the transaction ends. Those that want another copy come first.

    Rows that others hold are passed over, unless there are no others: a job may be held only to be tidied.
    """
    picks: list[Pick] = []
    for locking in dict.fromkeys((db.skip_locked, db.for_update)):
        for query in (*(_PICK_COPIES if stock.copies else ()), _PICK_WAITING):
            if (room := limit - len(picks)) > 0:
                values = (stock.batch, stock.release, taker.host, taker.account, now - RETRY_PAUSE_S, room)
                picks += map(_pick, db.execute(query + locking, values))
        if picks:
            break
    return picks


def _pick(row: Row) -> Pick:
    job, name, work, md5, wanted, tried = row
    return Pick(Parcel(job, name, read_work(work), md5), wanted, bool(tried))


def claim(db: Database, jobs: list[int], taker: Taker, quorum: int | None) -> None:
    """Waiting jobs get their quorum. With None, they are running ones that want another copy."""
    if quorum is None:
        change = "wanted = wanted - 1"
    else:
        change = f"state = 'running', quorum = {quorum:d}, wanted = {quorum - 1:d}, accepted = NULL"
    db.execute(f"UPDATE job SET {change}, holder = ? WHERE id IN {marks(jobs)}", (taker.account, *jobs))


def add_tasks(
    db: Database, span: tuple[float, float], jobs: list[int], taker: Taker, release: int, variant: str, terms: Terms
) -> dict[int, int]:
    """`span` is now and their deadline. Returns each job's new task."""
    rows = db.execute(
        "INSERT INTO attempt (job, variant, cards, place, started_at, due_at, host, account, release, terms, stage,"
        f" resends) SELECT id, ?, '[]', ?, ?, ?, ?, ?, ?, ?, 'out', 0 FROM job WHERE id IN {marks(jobs)}"
        " RETURNING job, id",
        (variant, taker.place, *span, taker.host, taker.account, release, as_json(terms), *jobs),
    )
    return dict(rows.fetchall())
