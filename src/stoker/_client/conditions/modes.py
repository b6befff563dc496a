"""One of the user's modes: the one that is set for good, which is stored, and one on top of it for a while."""

from stoker._client.controls import Activities, ModeView
from stoker._client.state import State
from stoker._wire.records import RunMode


class Switch:
    def __init__(self, state: State, of: Activities) -> None:
        self._state = state
        self._field = f"user_{of}_request"
        self._before: RunMode | None = None  # the permanent mode that the present one replaced
        self._temporary: tuple[RunMode, float] | None = None  # and when it ends

    def view(self, tick: float) -> ModeView:
        stored = getattr(self._state.modes, self._field)
        permanent = RunMode(stored) if RunMode.ALWAYS <= stored <= RunMode.NEVER else RunMode.AUTO
        if self._temporary and tick < self._temporary[1]:
            return ModeView(self._temporary[0], permanent, self._temporary[1] - tick)
        return ModeView(permanent, permanent, 0.0)

    def set(self, mode: RunMode | None, duration_s: float, tick: float) -> None:
        """None undoes the last change."""
        if mode is not None and duration_s > 0:
            self._temporary, self._before = (mode, tick + duration_s), None
            return
        permanent = self.view(tick).permanent
        chosen = mode or self._before or permanent
        self._temporary, self._before = None, permanent if mode else None
        setattr(self._state.modes, self._field, int(chosen))
        self._state.save(self._state.modes)
