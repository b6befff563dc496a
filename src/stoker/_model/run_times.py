"""How long each variant has taken."""

from stoker._model.work import VariantId


class RunTimes:
    def __init__(self) -> None:
        self.means_s: dict[VariantId, float] = {}
        self._totals: dict[VariantId, tuple[float, int]] = {}

    def add(self, variant: VariantId, seconds: float) -> None:
        total, count = self._totals.get(variant, (0.0, 0))
        total, count = self._totals[variant] = total + seconds, count + 1
        self.means_s[variant] = total / count
