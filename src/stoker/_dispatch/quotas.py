"""The daily quota of one version on one host, which keeps a broken host from burning a batch.

Only tasks that are in progress, or failed today, count against it, so good results are never limited however fast they
come. A failure lowers it by one for each device. A success doubles it, and forgives one failure.
"""

from msgspec import Struct

from stoker._model.units import DAY_S

MOST_PER_DEVICE = 128

_SKEW_S = 60.0  # between the clocks of a project's servers


class Quota(Struct, frozen=True, omit_defaults=True):
    per_device: int = 16
    failures: int = 0
    until: float = 0.0  # the end of the day that began with the first of those

    def failures_at(self, now: float) -> int:
        """A day that begins in the future was begun by a clock that has since been set back."""
        return self.failures if self.until - DAY_S - _SKEW_S <= now < self.until else 0

    def after_success(self) -> "Quota":
        return Quota(min(self.per_device * 2, MOST_PER_DEVICE), max(0, self.failures - 1), self.until)

    def after_failure(self, now: float) -> "Quota":
        """An error, a time-out or an invalid result."""
        failures = self.failures_at(now)
        return Quota(max(1, self.per_device - 1), failures + 1, self.until if failures else now + DAY_S)
