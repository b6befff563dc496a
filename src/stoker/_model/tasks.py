"""A task as a server sees it: one copy of a job on one host. These values are part of the stored format."""

import math
from enum import StrEnum

_HALF_LIFE_S = 7 * 86400.0


class Stage(StrEnum):
    OUT = "out"
    LATE = "late"  # past its deadline, so it has been replaced; but its result is still taken
    RETURNED = "returned"  # reported with all its outputs, which have not been looked at
    CHECKED = "checked"  # its outputs are sound, and wait for others to agree
    VALID = "valid"
    INVALID = "invalid"
    FAILED = "failed"
    DROPPED = "dropped"  # it is not needed, or cannot be had; nobody is to blame

    @property
    def is_open(self) -> bool:
        return self in (Stage.OUT, Stage.LATE, Stage.RETURNED, Stage.CHECKED)


def recent_credit(before: float, since_s: float, granted: float = 0.0) -> float:
    """Credit a day, in an average that halves each week."""
    return before * math.pow(0.5, max(since_s, 0.0) / _HALF_LIFE_S) + granted * math.log(2) * 86400 / _HALF_LIFE_S
