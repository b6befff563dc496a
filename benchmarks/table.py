"""One comparison with a peer, and how comparisons are printed."""

from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    unit: str  # of both figures
    ours: float | None  # None if it could not be measured
    peer: str = ""  # empty if the figure stands alone
    theirs: float | None = None
    recorded: bool = False  # the peer did not run here
    target: str = ""
    met: bool | None = None


def unmeasured(work: str, needs: str) -> Row:
    return Row(work, "", None, target=f"Needs {needs}", met=False)


def show(rows: Iterable[Row]) -> bool:
    """Prints a Markdown table, each row as it is measured. Returns whether every target was met."""
    print("| Work | stoker | Peer | Peer's figure | Ratio | Target |\n|---|---|---|---|---|---|")
    met = True
    for row in rows:
        theirs = "" if row.theirs is None else f"{_figure(row.theirs)} {row.unit}" + " (recorded)" * row.recorded
        ours = "" if row.ours is None else f"{_figure(row.ours)} {row.unit}"
        ratio = _figure(row.ours / row.theirs) if row.ours and row.theirs else ""
        target = row.target + {None: "", True: ": met", False: ": **missed**"}[row.met]
        print(f"| {row.work} | {ours} | {row.peer} | {theirs} | {ratio} | {target} |", flush=True)
        met = met and row.met is not False
    return met


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
