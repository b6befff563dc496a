"""Whether other programs are using more of the processors than the user allows beside our tasks.

The load is a mean over 10 seconds. Once over the limit, it must stay under it for 20 seconds before work goes on.
"""

from collections import deque
from typing import NamedTuple

_WINDOW_S = 10.0
_CALM_S = 20.0


class _Sample(NamedTuple):
    tick: float
    others_s: float
    total_s: float


class OthersLoad:
    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque()
        self._over_at: float | None = None

    def exceeds(self, limit_pct: float, tick: float, others_s: float, total_s: float) -> bool:
        """The seconds are running totals, summed over the processors."""
        self._samples.append(_Sample(tick, others_s, total_s))
        while len(self._samples) > 1 and tick - self._samples[1].tick >= _WINDOW_S:
            self._samples.popleft()
        first = self._samples[0]
        measured = tick - first.tick >= _WINDOW_S and total_s > first.total_s
        if measured and 100 * (others_s - first.others_s) > limit_pct * (total_s - first.total_s):
            self._over_at = tick
        return self._over_at is not None and tick - self._over_at < _CALM_S

    def forget(self) -> None:
        self._samples.clear()
        self._over_at = None
