"""Whether tasks may run and the network be used just now, and within which limits.

The mode NEVER stops an activity, and ALWAYS sets the preferences and exclusive apps aside. Whatever the mode, tasks
wait for the start delay, for the benchmarks and for a hot processor, and `unsigned_apps_ok` keeps the network off.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from stoker._client.conditions.availability import Availability
from stoker._client.conditions.hours import within_hours
from stoker._client.conditions.load import OthersLoad
from stoker._client.conditions.modes import Switch
from stoker._client.conditions.surroundings import Surroundings
from stoker._client.context import Context
from stoker._client.controls import Activities, ModeView
from stoker._model.events import Activity, Cause, Pause
from stoker._settings.records import Prefs, Reservation
from stoker._wire.records import RunMode


class Allowed(NamedTuple):
    activity: Activity
    max_cpus_pct: float  # above 0, and at most 100
    cpu_usage_limit: float  # likewise
    ram_fraction: float


class _Moment(NamedTuple):
    now: float  # by the calendar
    tick: float  # by a clock that is never set
    prefs: Prefs  # with the limits for a computer in use or not, as it is
    idle_s: float | None
    in_use: bool
    busy: bool


class Conditions:
    def __init__(self, context: Context) -> None:
        self.benchmarking = False
        self.over_quota = False
        self._context = context
        self._started = time.monotonic()
        self._switches = {of: Switch(context.state, of) for of in Activities}
        self._around = Surroundings(context)
        self._load = OthersLoad()
        self._availability = Availability(context.state, time.time())

    def mode(self, of: Activities) -> ModeView:
        return self._switches[of].view(time.monotonic())

    def set_mode(self, of: Activities, mode: RunMode | None, duration_s: float) -> None:
        self._switches[of].set(mode, duration_s, time.monotonic())

    def read(self, ours_cpu_s: float) -> Allowed:
        """About once a second, with the CPU time that all our tasks have used so far."""
        moment = self._moment(ours_cpu_s)
        unsigned = Cause.USER if self._context.options.unsigned_apps_ok else None
        activity = Activity(
            tasks=self._pause(Activities.TASKS, self._holds_tasks(moment.tick), self._stops_tasks, moment),
            gpu_tasks=self._pause(Activities.GPU_TASKS, None, self._stops_gpu_tasks, moment),
            network=self._pause(Activities.NETWORK, unsigned, self._stops_network, moment),
        )
        self._availability.note(activity, moment.now)
        prefs = moment.prefs
        usage_limit = prefs.cpu_usage_limit or 100.0
        cpu_fraction, gpu_fraction = self._availability.fractions(usage_limit)
        ram_pct = prefs.ram_max_used_busy_pct if moment.in_use else prefs.ram_max_used_idle_pct
        activity = replace(activity, cpu_fraction=cpu_fraction, gpu_fraction=gpu_fraction)
        return Allowed(activity, prefs.max_ncpus_pct or 100.0, usage_limit, (ram_pct or 100.0) / 100)

    def reservations(self) -> list[Reservation]:
        """Those whose program is running."""
        tick, rules = time.monotonic(), self._context.options.reservations
        if not rules or self.mode(Activities.GPU_TASKS).current is not RunMode.AUTO:
            return []
        return [rule for rule in rules if self._around.runs_any([rule.program], tick)]

    def close(self) -> None:
        self._availability.save()
        self._around.sensors.close()

    def _moment(self, ours_cpu_s: float) -> _Moment:
        now, tick, prefs = time.time(), time.monotonic(), self._context.prefs
        idle_s = self._around.idle_s(now, tick)
        in_use = idle_s is not None and idle_s < 60 * prefs.idle_time_to_run
        prefs = prefs if in_use else prefs.when_idle()
        busy = False
        if 0 < prefs.suspend_cpu_usage < 100 and not self.benchmarking:
            busy_s, total_s = self._around.sensors.cpu_seconds()
            others_s = busy_s - ours_cpu_s - time.process_time()
            busy = self._load.exceeds(prefs.suspend_cpu_usage, tick, others_s, total_s)
        else:
            self._load.forget()
        return _Moment(now, tick, prefs, idle_s, in_use, busy)

    def _pause(
        self, of: Activities, held_by: Cause | None, by_prefs: Callable[[_Moment], Cause | None], moment: _Moment
    ) -> Pause | None:
        mode = self._switches[of].view(moment.tick)
        if mode.current is RunMode.NEVER:
            return Pause(Cause.USER, endless=mode.permanent is RunMode.NEVER)
        cause = held_by or (by_prefs(moment) if mode.current is RunMode.AUTO else None)
        return Pause(cause) if cause else None

    def _holds_tasks(self, tick: float) -> Cause | None:
        if self._around.too_hot(tick):
            return Cause.CPU_HOT
        if self.benchmarking:
            return Cause.BENCHMARK
        return Cause.START_DELAY if tick - self._started < self._context.options.start_delay else None

    def _stops_tasks(self, moment: _Moment) -> Cause | None:
        prefs = moment.prefs
        if not prefs.run_on_batteries and self._around.on_battery(moment.tick):
            return Cause.BATTERY
        if moment.in_use and not prefs.run_if_user_active:
            return Cause.USER_ACTIVE
        if not within_hours(prefs, moment.now, network=False):
            return Cause.TIME_OF_DAY
        if 0 < 60 * prefs.suspend_if_no_recent_input < (moment.idle_s or 0):
            return Cause.NO_RECENT_INPUT
        if self._around.runs_any(self._context.options.exclusive_apps, moment.tick):
            return Cause.EXCLUSIVE_APP
        return Cause.CPU_BUSY if moment.busy else None

    def _stops_gpu_tasks(self, moment: _Moment) -> Cause | None:
        if self._around.runs_any(self._context.options.exclusive_gpu_apps, moment.tick):
            return Cause.EXCLUSIVE_APP
        return Cause.USER_ACTIVE if moment.in_use and not moment.prefs.run_gpu_if_user_active else None

    def _stops_network(self, moment: _Moment) -> Cause | None:
        if self._around.runs_any(self._context.options.exclusive_apps, moment.tick):
            return Cause.EXCLUSIVE_APP
        if not within_hours(moment.prefs, moment.now, network=True):
            return Cause.TIME_OF_DAY
        if moment.in_use and not moment.prefs.run_if_user_active:
            return Cause.USER_ACTIVE
        return Cause.QUOTA if self.over_quota else None
