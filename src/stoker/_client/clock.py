"""The core's time: the calendar, except that it never runs backwards or stands still."""

import time


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def __call__(self) -> float:
        steady = time.monotonic()
        self._offset = max(self._offset, time.time() - steady)  # grows when the machine has slept
        return steady + self._offset
