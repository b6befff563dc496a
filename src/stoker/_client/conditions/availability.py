"""Keeps the fractions of the time in which the client has been on, and been able to work.

Each is a mean in which the past fades over 10 days. A gap of more than two weeks is a holiday or a clock that was set,
and says nothing about the days to come.
"""

import math

from stoker._client.state import State
from stoker._model.events import Activity

_MEMORY_S = 10 * 86400
_LONGEST_GAP_S = 14 * 86400
_LONGEST_STEP_S = 30  # between two readings while the client is on
_SAVE_EVERY_S = 60


class Availability:
    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._saved_at = now
        self._last: Activity | None = None  # as it has been since the last update
        stats = state.time_stats
        if stats.client_start_time:
            stats.previous_uptime = max(0.0, stats.last_update - stats.client_start_time)
        stats.client_start_time = now
        stats.total_start_time = stats.total_start_time or now

    def note(self, activity: Activity, now: float) -> None:
        stats, last = self._state.time_stats, self._last
        gap = now - stats.last_update
        weight = -math.expm1(-gap / _MEMORY_S) if 0 < gap <= _LONGEST_GAP_S else 0.0
        if last is None or not 0 <= gap <= _LONGEST_STEP_S:
            stats.on_frac -= weight * stats.on_frac
        else:
            active, gpu_active = not last.tasks, not (last.tasks or last.gpu_tasks)
            connected = active and not last.network
            stats.on_frac += weight * (1 - stats.on_frac)
            stats.active_frac += weight * (active - stats.active_frac)
            stats.gpu_active_frac += weight * (gpu_active - stats.gpu_active_frac)
            stats.cpu_and_network_available_frac += weight * (connected - stats.cpu_and_network_available_frac)
            stats.total_duration += gap
            stats.total_active_duration += gap * active
            stats.total_gpu_active_duration += gap * gpu_active
        stats.last_update, self._last = now, activity
        if abs(now - self._saved_at) >= _SAVE_EVERY_S:
            self._saved_at = now
            self.save()

    def fractions(self, cpu_usage_limit: float) -> tuple[float, float]:
        """For CPU and GPU tasks. They are rounded, since each change makes the scheduler think again."""
        stats = self._state.time_stats
        cpu, gpu = stats.active_frac * cpu_usage_limit / 100, stats.gpu_active_frac
        return _rounded(stats.on_frac * cpu), _rounded(stats.on_frac * gpu)

    def save(self) -> None:
        self._state.save(self._state.time_stats)


def _rounded(fraction: float) -> float:
    return min(1.0, max(0.01, round(fraction, 2)))
