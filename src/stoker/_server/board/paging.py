"""Pages of rows that are found by key, so that the last is as quick as the first, and rows stay put as others change.

An offset of n asks for the rows after key n, and one of -n for those before it.
"""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from stoker._store.database import Row

T = TypeVar("T")

ROWS = 50

Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
Offset = Annotated[int, Meta(gt=-(1 << 62), lt=1 << 62)]
Text = Annotated[str, Meta(max_length=200)]


class Page(Struct, Generic[T], frozen=True):
    rows: list[T]
    earlier: int | None  # offsets
    later: int | None


def clause(key: str, offset: int) -> str:
    """It ends a query's WHERE. It asks for one row more than is shown, to learn whether there are more."""
    side, order = ("<", "DESC") if offset < 0 else (">", "ASC")
    return f"{key} {side} {abs(offset):d} ORDER BY {key} {order} LIMIT {ROWS + 1}"


def cut(rows: list[Row], offset: int) -> Page[Row]:
    """Each row begins with its key."""
    rows, has_more = sorted(rows), len(rows) > ROWS
    if offset < 0:
        return Page(rows[-ROWS:], -rows[-ROWS][0] if has_more else None, -offset - 1)
    return Page(rows[:ROWS], -offset - 1 if offset else None, rows[ROWS - 1][0] if has_more else None)
