"""The core's time. It starts as the calendar's and counts sleep, but does not follow when the calendar is set."""

import time

from msgspec.structs import replace

from stoker._model.projects import Standing

JUMP_S = 60.0  # a smaller change is not worth acting on


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - _since_boot()
        self.skew_s = 0.0  # how far the calendar is ahead, as of the last jump

    def __call__(self) -> float:
        return _since_boot() + self._offset

    def jumped_s(self) -> float:
        """How far the calendar has been set forward since this last said so, or 0."""
        jump_s = time.time() - self() - self.skew_s
        if abs(jump_s) < JUMP_S:
            return 0.0
        self.skew_s += jump_s
        return jump_s

    def by_calendar(self, standing: Standing) -> Standing:
        """As it is stored and shown."""
        return _moved(standing, self.skew_s)

    def for_core(self, standing: Standing) -> Standing:
        """One that was stored in the future is from before the calendar was set back."""
        ahead_s = standing.usage_at - self()
        return _moved(standing, -ahead_s if ahead_s > self.skew_s + JUMP_S else -self.skew_s)


def _since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _moved(standing: Standing, seconds: float) -> Standing:
    """A time of 0 stands for none."""
    return replace(
        standing,
        usage_at=standing.usage_at and standing.usage_at + seconds,
        not_before=standing.not_before and standing.not_before + seconds,
        call_at=standing.call_at and standing.call_at + seconds,
        backoffs={
            kind: replace(each, until=each.until and each.until + seconds) for kind, each in standing.backoffs.items()
        },
    )
