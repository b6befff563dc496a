"""Strikes against a card, or against a variant on one model.

Three strikes with no success between them earn a rest. After the rest one more strike earns another, twice as long.
"""

from dataclasses import dataclass

STRIKES = 3
FIRST_REST_S = 30.0
LONGEST_REST_S = 3600.0


@dataclass(slots=True)
class Bench:
    strikes: int = 0
    rest_s: float = 0.0
    until: float | None = None

    def strike(self, now: float) -> bool:
        """Count a strike, and say whether a rest begins."""
        if self.until is not None:
            return False
        self.strikes += 1
        if self.strikes < STRIKES:
            return False
        self.rest_s = min(2 * self.rest_s or FIRST_REST_S, LONGEST_REST_S)
        self.until = now + self.rest_s
        return True

    def release_if_due(self, now: float) -> bool:
        if self.until is None or now < self.until:
            return False
        self.until = None
        return True

    def clear(self) -> None:
        self.strikes, self.rest_s, self.until = 0, 0.0, None
