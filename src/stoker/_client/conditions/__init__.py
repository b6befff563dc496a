"""Whether tasks may run and the network be used just now, and within which limits."""

from typing import NamedTuple

from stoker._client.context import Context
from stoker._client.controls import Activities, ModeView
from stoker._model.events import Activity
from stoker._wire.records import RunMode


class Allowed(NamedTuple):
    activity: Activity
    max_cpus_pct: float  # above 0, and at most 100
    cpu_usage_limit: float  # likewise
    ram_fraction: float


class Conditions:
    def __init__(self, context: Context) -> None:
        self.benchmarking = False
        self.over_quota = False

    def mode(self, of: Activities) -> ModeView:
        raise NotImplementedError

    def set_mode(self, of: Activities, mode: RunMode | None, duration_s: float) -> None:
        raise NotImplementedError

    def read(self, ours_cpu_s: float) -> Allowed:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
