"""Results over time, by when they were reported. Past steps are counted once for each new step, and not each time."""

import time
from typing import Literal

from msgspec import Struct

from stoker._server.board.reader import Reader
from stoker._store import Database

Span = Literal["hour", "day", "week"]

_STEPS: dict[Span, tuple[int, int]] = {"hour": (60, 60), "day": (1800, 48), "week": (3 * 3600, 56)}  # seconds, how many
_OPEN_STEPS = 2  # a check may yet fail a result of the one before the last
_COUNT = (
    "SELECT count(*) FILTER (WHERE outcome = 'succeeded'), count(*) FILTER (WHERE outcome IN ('failed', 'excused'))"
    " FROM attempt WHERE release IN (SELECT id FROM release {}) AND ended_at >= ? AND ended_at < ?"
)


class Throughput(Struct, frozen=True):
    start: int
    step_s: int
    steps: list[tuple[int, int]]  # how many succeeded, and how many failed; the last is still filling


async def throughput(reader: Reader, batch: int | None, span: Span) -> Throughput:
    step_s, steps = _STEPS[span]
    end = (int(time.time()) // step_s + 1) * step_s
    start, edge = end - steps * step_s, end - _OPEN_STEPS * step_s
    past = await reader.shared(_counts, batch, range(start, edge, step_s), least_s=step_s)
    return Throughput(start, step_s, past + await reader.shared(_counts, batch, range(edge, end, step_s)))


def _counts(db: Database, batch: int | None, starts: range) -> list[tuple[int, int]]:
    query, which = (_COUNT.format(""), ()) if batch is None else (_COUNT.format("WHERE batch = ?"), (batch,))
    return [db.execute(query, (*which, float(at), float(at + starts.step))).fetchone() for at in starts]
